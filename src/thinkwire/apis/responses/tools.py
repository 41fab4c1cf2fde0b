"""Convert each kind of client-run tool to a chat function, and map function names back to tools."""

import hashlib
from typing import NamedTuple

from thinkwire.apis.fields import objects, one_of, optional, required
from thinkwire.core.errors import bad_field
from thinkwire.core.events import Json
from thinkwire.core.jsontext import pluck
from thinkwire.core.request import Notes

TOOL_SEARCH = "tool_search"
# OpenAI's limit on a function's name, which other providers share.
_NAME_LENGTH = 64
# Tools that no upstream gets. Codex lists `web_search` unasked, and each search would be charged. The client
# runs the others, whose calls come in items that thinkwire does not relay.
_NEVER_OFFERED = ("web_search", "local_shell", "shell", "apply_patch", "computer", "computer_use_preview")
_MODES = ("none", "auto", "required")
_NAMED = (None, "function", "custom")
_TEXT_INPUT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


class Origin(NamedTuple):
    """A tool as the client declared it."""

    kind: str
    name: str
    namespace: str | None = None

    @property
    def function(self) -> str:
        if not self.namespace:
            return self.name
        name = f"{self.namespace}__{self.name}"
        if len(name) <= _NAME_LENGTH:
            return name
        return f"{name[: _NAME_LENGTH - 9]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


class Tools:
    """One request's tools, as chat functions."""

    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self._functions: dict[str, Json] = {}
        self._origins: dict[str, Origin] = {}
        # The tools that only a Responses upstream could know, as they were sent.
        self.native: list[Json] = []
        # Where the client wrote each strict tool's schema.
        self.schema_fields: dict[str, str] = {}

    def origin(self, function: str) -> Origin:
        """The tool behind a function name. An unknown name is a plain function, for the client to reject."""
        return self._origins.get(function) or Origin("function", function)

    def add(self, tools: list[Json], path: str, namespace: str | None = None) -> list[str]:
        """Add the tools, and return their function names."""
        names = []
        for index, tool in enumerate(objects(tools, path)):
            at = f"{path}[{index}]."
            kind = required(tool, "type", str, at)
            if kind == "namespace" and namespace is None:
                inner = required(tool, "tools", list, at)
                names += self.add(inner, f"{at}tools", required(tool, "name", str, at))
            elif kind in ("function", "custom"):
                names.append(self._offer(Origin(kind, required(tool, "name", str, at), namespace), tool, at))
            elif kind == TOOL_SEARCH and tool.get("execution") == "client":
                names.append(self._offer(Origin(kind, kind), tool, at))
            elif kind in (TOOL_SEARCH, *_NEVER_OFFERED):
                # Deferred tools are all offered at once, so there is nothing to search for.
                self._notes.adapted.add(f"tools.{kind}")
            elif kind == "namespace":
                raise bad_field(f"{at}type", "is a namespace within a namespace")
            else:
                self.native.append(tool)
        return names

    def _offer(self, origin: Origin, tool: Json, at: str) -> str:
        name = origin.function
        if self._origins.setdefault(name, origin) != origin:
            raise bad_field(f"{at}name", "is also the name of another tool")
        description = optional(tool, "description", str, at) or ""
        parameters = optional(tool, "parameters", dict, at) or {"type": "object", "properties": {}}
        if origin.kind == "custom":
            parameters = _TEXT_INPUT
            description += "\n\nPut the tool's whole raw text in `input`."
            if grammar := optional(tool, "format.definition", str, at):
                description += f" It must match this grammar:\n{grammar}"
                self._notes.adapted.add("tools.format")
        function: Json = {"name": name, "description": description.strip(), "parameters": parameters}
        if optional(tool, "strict", bool, at):
            function["strict"], self.schema_fields[name] = True, f"{at}parameters"
        self._functions[name] = {"type": "function", "function": function}
        return name

    def fields(self, body: Json) -> Json:
        """The chat fields for tools. There are none without a tool, as providers reject a lone choice."""
        choice, offered = body.get("tool_choice"), self._functions
        if isinstance(choice, dict) and choice.get("type") == "allowed_tools":
            at = "tool_choice.tools"
            allowed = objects(required(body, at, list), at)
            kinds = pluck(allowed, "type")
            names = (self._named(one, f"{at}[{i}].") for i, one in enumerate(allowed) if kinds[i] in _NAMED)
            offered = {name: offered[name] for name in names}
            self.native = [tool for tool in self.native if tool["type"] in kinds]
            choice = one_of(body, "tool_choice.mode", _MODES)
        elif isinstance(choice, dict):
            if choice.get("type") not in pluck(self.native, "type"):
                choice = {"type": "function", "function": {"name": self._named(choice, "tool_choice.")}}
        else:
            choice = one_of(body, "tool_choice", _MODES)
        if choice == "required" and not (offered or self.native):
            raise bad_field("tool_choice", "requires a call, but there is no tool to call")
        fields: Json = {"tools": list(offered.values())}
        if choice not in (None, "auto"):
            fields["tool_choice"] = choice
        if optional(body, "parallel_tool_calls", bool) is False:
            fields["parallel_tool_calls"] = False
        return fields if offered or self.native else {}

    def _named(self, choice: Json, at: str) -> str:
        kind = one_of(choice, "type", ("function", "custom"), at) or "function"
        name = Origin(
            kind, required(choice, "name", str, at), optional(choice, "namespace", str, at)
        ).function
        if name not in self._functions:
            raise bad_field(f"{at}name", "is not among the tools")
        return name
