"""Read and write one line of JSON Lines."""

import json
import re
from codecs import BOM_UTF8
from typing import Any

from thinkwire.core.errors import ThinkwireError

# JSON lets these control characters stand unescaped, and some readers end a line at the last two.
_UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u2028\u2029]")


def is_blank(line: bytes) -> bool:
    return not line.removeprefix(BOM_UTF8).strip()


def parse_line(line: bytes) -> Any:
    # Unlike msgspec, `json` accepts what Python programs write: NaN, -Infinity and lone surrogates.
    try:
        return json.loads(line.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ThinkwireError("It is not UTF-8 text.") from None
    except json.JSONDecodeError as error:
        raise ThinkwireError(f"It is not JSON ({error.msg}: column {error.pos + 1}).") from None
    except (ValueError, RecursionError):
        raise ThinkwireError("It is nested too deeply, or has a number of thousands of digits.") from None


def as_line(value: Any) -> bytes:
    text = _UNSAFE_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value, ensure_ascii=False))
    return text.encode(errors="backslashreplace") + b"\n"
