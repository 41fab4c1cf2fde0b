"""Describe how one family of models writes its tool calls as text."""

import re
from typing import Literal

import msgspec

# In a template, these stand for a part of the call. All other text, braces included, stands for itself.
FIELD = re.compile(r"\{(name|id|index|number|key|type|is_string|value|any)\}")
_CALL_FIELDS = {"name", "id", "index", "number", "any"}
_PARAMETER_FIELDS = {"key", "type", "is_string", "value", "any"}
CDATA_START, CDATA_END = "<![CDATA[", "]]>"


class ToolSyntax(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One row of the table of syntaxes. docs/reference/tool-calls.md explains each field.

    If a field has several templates, the parser accepts all of them and thinkwire writes the first.
    """

    # Around all the calls of a turn.
    section_openers: tuple[str, ...] = ()
    section_closers: tuple[str, ...] = ()
    # The calls are the items of a list in square brackets.
    listed: bool = False
    separator: str = ""
    # Around each call's arguments.
    openers: tuple[str, ...] = ("",)
    closers: tuple[str, ...] = ()
    arguments: Literal["json", "object", "tags", "python", "unquoted"] = "json"
    # It has no marker, and so counts only as the whole answer.
    bare: bool = False
    # For a model whose calls' ids are made of their other fields.
    id: str | None = None

    # For "object".
    name_key: str = "name"
    arguments_key: str = "arguments"
    id_key: str | None = None
    # For "tags".
    parameter_openers: tuple[str, ...] = ()
    parameter_closer: str = ""
    # The tag of a list's items, where lists and objects are tags too.
    item_key: str | None = None
    # A value that has markup or several lines is written in an XML CDATA section.
    cdata: bool = False
    # For "unquoted": what stands on both sides of a string.
    quote: str = ""

    def __post_init__(self) -> None:
        if not self.openers:
            raise ValueError("`openers` needs at least one template")
        _check_fields("openers", self.openers, _CALL_FIELDS, None if self.arguments == "object" else "name")
        _check_fields("id", (self.id or "",), _CALL_FIELDS - {"any"})
        _check_fields("section_openers", self.section_openers, {"name", "any"})
        _check_fields("section_closers", self.section_closers, set())
        _check_fields("closers", self.closers, set())
        _check_fields("separator", (self.separator,), set())
        _check_fields("parameter_openers", self.parameter_openers, _PARAMETER_FIELDS, "key")
        _check_fields("parameter_closer", (self.parameter_closer,), {"key"})
        for name in ("section_openers", "section_closers", "closers", "parameter_openers"):
            _check_markers(name, getattr(self, name))
        if not (self.bare or self.section_openers):
            _check_markers("openers", self.openers, ". For a syntax without one, set `bare`")
        if self.arguments == "tags":
            if not (self.parameter_openers and self.closers):
                raise ValueError('`arguments = "tags"` needs `parameter_openers` and `closers`')
            _check_markers("parameter_closer", (self.parameter_closer,))


def marker_of(template: str) -> str:
    """The text that a template starts with, up to its first whitespace, field or second tag."""
    return re.split(r"\s|(?<=>)(?=<)", FIELD.split(template.lstrip())[0])[0]


def _check_markers(name: str, templates: tuple[str, ...], advice: str = "") -> None:
    if not all(map(marker_of, templates)):
        raise ValueError(f"Each template of `{name}` must start with a marker{advice}")


def _check_fields(name: str, templates: tuple[str, ...], known: set[str], needed: str | None = None) -> None:
    for template in templates:
        fields = FIELD.findall(template)
        if needed and needed not in fields:
            raise ValueError(f"Each template of `{name}` needs {{{needed}}}")
        for field in fields:
            if field not in known:
                raise ValueError(f"`{name}` cannot have {{{field}}}")
            if field != "any" and fields.count(field) > 1:
                raise ValueError(f"A template of `{name}` has {{{field}}} twice")
        if re.search(r"\{any\}\s*(\Z|\{any\})", template):
            raise ValueError(f"In `{name}`, {{any}} needs a text after it, where it ends")
        if "value" in fields and not template.endswith("{value}"):
            raise ValueError(f"In `{name}`, {{value}} must end its template")
