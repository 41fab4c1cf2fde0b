"""Read the file of the tools that were on offer."""

from pathlib import Path
from typing import Any

from thinkwire.core.errors import ThinkwireError
from thinkwire.core.jsontext import decode_json
from thinkwire.reasoning.tool_calls.schema import check_tools, offered_tools


def load_tools(path: Path) -> list[Any]:
    """From an array of tools, from one tool, or from anything with `tools`, such as a saved request."""
    try:
        value = decode_json(path.expanduser().read_text(encoding="utf-8-sig").encode())
    except OSError as error:
        raise ThinkwireError(f"Cannot read the tools in {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ThinkwireError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise ThinkwireError(f"{path} must be one JSON array of tools, and is not: {error}.") from None
    tools: list[Any] = value.get("tools", [value]) if isinstance(value, dict) else value
    check_tools(tools, str(path))
    if not offered_tools(tools):
        raise ThinkwireError(f"{path} has no tool with a name.")
    return tools
