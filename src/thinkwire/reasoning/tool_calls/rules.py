"""The rules, from the model and the request, for which text may become a call."""

from collections.abc import Container, Iterable, Mapping
from typing import Any

from msgspec import Struct

from thinkwire.profiles.format import Format
from thinkwire.profiles.tool_syntax import ToolSyntax


class Rules(Struct, frozen=True):
    """The defaults describe an unknown model, and a request that allows every tool that it offers."""

    tools: Iterable[Any]
    # The user's own syntaxes, which are tried before the known ones.
    syntaxes: Mapping[str, ToolSyntax] | None = None
    format: Format | None = None
    # Other models' syntaxes, which count only as the whole answer.
    foreign: Container[ToolSyntax] = ()
    # The names of the tools that may be called, if not all may.
    allowed: Container[str] | None = None
    # The request asked for JSON, so JSON with no marker is the answer.
    wants_json: bool = False
    # The engine has split the output, so a header in this text was quoted and begins no message.
    engine_split: bool = False
