"""Repair the tool calls that the engine parsed, and the finish reason that goes with them."""

import re

import msgspec

from thinkwire.core.events import Delta, Json, ReplyRepair, Usage
from thinkwire.core.jsontext import decode_json, dig
from thinkwire.core.request import Request
from thinkwire.reasoning.stage import Stage
from thinkwire.reasoning.tool_calls.schema import offered_tools

# Debris in a tool's name: a control token and all after it, or the namespace that the prompt added.
_NAME_DEBRIS = re.compile(r"\Afunctions\.|\s*[<\[{(\n].*|\A\s+|\s+\Z", re.DOTALL)
_SEPARATORS = re.compile(r"[-_.\s]")
# As in `mcp__files__read` and `files.read`.
_NAMESPACE = re.compile(r"\A.*(?:__|[.:/])")


class ParsedCalls(Stage):
    """If the last call's arguments are invalid, holds the finish until the usage shows if they were cut."""

    def __init__(self, repaired: set[ReplyRepair], request: Request) -> None:
        super().__init__(repaired)
        self._request = request
        # For each call, whether it has had any arguments.
        self._called: dict[int, bool] = {}
        self._last: object = None
        self._arguments: list[str] = []
        self._finish: Delta | None = None

    def feed(self, delta: Delta, out: list[Delta]) -> None:
        for call in delta.calls or ():
            self._repair(call)
        if delta.finish == "tool_calls" and not self._called:
            delta.finish = "stop"
            self.repaired.add("finish_reason")
        elif self._called and delta.finish in ("stop", "tool_calls"):
            if bare := [index for index, has_arguments in self._called.items() if not has_arguments]:
                empty = ({"index": index, "function": {"arguments": "{}"}} for index in bare)
                delta.calls = [*(delta.calls or ()), *empty]
                self.repaired.add("tool_arguments")
            # OpenAI too says "stop" after the call of a tool that was named.
            if delta.finish == "stop" and dig(self._request.fields, "tool_choice.function") is None:
                delta.finish = "tool_calls"
                self.repaired.add("finish_reason")
            if not self._has_valid_arguments():
                self._finish = Delta(delta.choice, finish=delta.finish, details=delta.details)
                delta.finish = delta.details = None
        out.append(delta)

    def flush(self, out: list[Delta], usage: Usage | None) -> None:
        if finish := self._finish:
            most = self._request.max_tokens
            # With no limit of the request's own, the context or the server's default has run out.
            if usage.completion >= most if usage and most else self._is_cut():
                finish.finish = "length"
                self.repaired.add("finish_reason")
            out.append(finish)
        self._finish = None

    def _repair(self, call: Json) -> None:
        if (index := call["index"]) != self._last:
            self._last, self._arguments = index, []
        if not isinstance(function := call.get("function"), dict):
            self._called[index] = True
            return
        if isinstance(name := function.get("name"), str) and (meant := self._meant_name(name)):
            function["name"] = meant
            self.repaired.add("tool_name")
        if not isinstance(function.get("arguments", ""), str):
            function["arguments"] = msgspec.json.encode(function["arguments"]).decode()
            self.repaired.add("tool_arguments")
        self._arguments.append(function.get("arguments", ""))
        self._called[index] = self._called.get(index) or bool(self._arguments[-1])

    def _meant_name(self, name: str) -> str | None:
        """The one offered tool that a name is, but for debris, case, separators or a namespace."""
        offered = offered_tools(self._request.fields.get("tools") or ())
        if name in offered:
            return None
        if (bare := _NAME_DEBRIS.sub("", name)) in offered:
            return bare
        if self._may_be_another_tool(name):
            return None
        key = _SEPARATORS.sub("", bare).casefold()
        for form in (lambda one: one, lambda one: _NAMESPACE.sub("", one)):
            if key and (
                alike := [one for one in offered if _SEPARATORS.sub("", form(one)).casefold() == key]
            ):
                return alike[0] if len(alike) == 1 else None
        return None

    def _may_be_another_tool(self, name: str) -> bool:
        """It may be a provider's own tool, or one that an earlier turn had and this one is not to use."""
        request = self._request
        tools = request.fields.get("tools") or ()
        if request.only_offered_tools or not all(dig(tool, "function") for tool in tools):
            return True
        earlier = (message.get("tool_calls") for message in request.messages)
        calls = (call for listed in earlier if isinstance(listed, list) for call in listed)
        return any(dig(call, "function.name") == name for call in calls)

    def _has_valid_arguments(self) -> bool:
        return self._json_error() is None

    def _is_cut(self) -> bool:
        return "truncated" in (self._json_error() or "")

    def _json_error(self) -> str | None:
        try:
            decode_json("".join(self._arguments).encode().strip() or b"{}")
        except ValueError as error:
            return str(error)
        return None
