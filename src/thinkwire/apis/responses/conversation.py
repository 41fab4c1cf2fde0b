"""Input items as chat messages, in an order that strict templates accept.

That is one system message at the start, no two messages in a row from the user or the assistant, and tool
results straight after their calls.
"""

import re
from collections.abc import Callable
from itertools import groupby
from typing import Any, NamedTuple

from msgspec.json import encode

from thinkwire.apis.fields import objects, one_of, optional, required
from thinkwire.apis.responses.tools import TOOL_SEARCH, Origin, Tools
from thinkwire.core.errors import bad_field
from thinkwire.core.events import PART_GAP, Json
from thinkwire.core.jsontext import pluck
from thinkwire.core.request import Notes
from thinkwire.reasoning.carry.history import Carried, text_of
from thinkwire.reasoning.request.attachments import ITEM, note_for
from thinkwire.reasoning.request.turns import one_system

Unseal = Callable[[str], Carried | None]

_ROLES = ("user", "assistant", "system", "developer")
_ENCRYPTED = "encrypted_content"
# A Fernet token, or any other long run of base64.
_CIPHERTEXT = re.compile(r"gAAAA[\w=-]+|[\w+/=-]{200,}", re.ASCII)
_TEXT_AT = dict.fromkeys(("input_text", "output_text", "text", "summary_text", "reasoning_text"), "text") | {
    "refusal": "refusal"
}
_SUMMARY = "[The conversation so far was replaced by this summary. Go on from where it ends.]\n"


class _AssistantMessage(NamedTuple):
    """An assistant `message` item, and the chat turn that it was merged into."""

    turn: Json
    parts: list[Json]
    phase: str | None


class Conversation:
    """Converts input items to chat messages. Items of previous responses in the chain are added first."""

    def __init__(self, instructions: str | None, tools: Tools, unseal: Unseal, notes: Notes) -> None:
        self._tools = tools
        self._unseal = unseal
        self._notes = notes
        # Until `messages` is called, a turn's content and reasoning are lists of parts.
        self._turns: list[Json] = (
            [{"role": "system", "content": [_text(instructions)]}] if instructions else []
        )
        self._assistant_messages: list[_AssistantMessage] = []
        # Filled by `messages`.
        self.phases: dict[str, list[tuple[str, str | None]]] = {}
        # Where the next result goes, if the assistant's last turn has calls.
        self._results_at: int | None = None
        # Whether there is an item or a part of an unknown kind, and the ids of the calls among those items.
        self.has_unknown = False
        self._unknown_calls: set[str | None] = set()

    def add(self, items: list[Json], path: str) -> None:
        for index, item in enumerate(items):
            at = f"{path}[{index}]."
            if "id" in item:
                optional(item, "id", str, at)
            kind = optional(item, "type", str, at) if "type" in item else None
            match kind or "message":
                case "message":
                    self._message(item, at)
                case "reasoning":
                    self._reasoning(item, at)
                case "function_call":
                    self._call(item, at, _function(item, at), required(item, "arguments", str, at) or "{}")
                case "custom_tool_call":
                    arguments = {"input": required(item, "input", str, at)}
                    self._call(item, at, _function(item, at), encode(arguments).decode())
                case "tool_search_call" | "tool_search_output" if item.get("execution") == "server":
                    if kind == "tool_search_output":
                        self._more_tools(item, at)
                    self._notes.adapted.add("tools.tool_search")
                case "tool_search_call":
                    self._call(item, at, TOOL_SEARCH, encode(item.get("arguments") or {}).decode())
                case "function_call_output" if self._answers_no_function(item, at):
                    self._unknown(item, at)
                case "function_call_output" | "custom_tool_call_output":
                    self._result(item, at, self._parts(item, "output", at))
                case "agent_message":
                    self._agent_message(item, at)
                case "tool_search_output":
                    found = ", ".join(self._more_tools(item, at)) or "none"
                    self._result(item, at, [_text(f"Tools found: {found}")])
                case "compaction":
                    self._compaction(item, at)
                case "additional_tools":
                    self._more_tools(item, at)
                case "web_search_call":
                    self._notes.adapted.add("input.web_search_call")
                case _:
                    self._unknown(item, at)

    def messages(self) -> list[Json]:
        turns = self._turns
        if "system" in pluck(turns[1:], "role"):
            turns = one_system(turns)
            self._notes.adapted.add("input.role=user")
        if any(one.phase for one in self._assistant_messages):
            self._note_phases()
        return list(map(_finished, turns))

    def _note_phases(self) -> None:
        for _, group in groupby(self._assistant_messages, lambda one: id(one.turn)):
            messages = list(group)
            turn = messages[0].turn
            if any(one.phase for one in messages) and _only_text(turn["content"]):
                pieces = [(text_of(one.parts), one.phase) for one in messages]
                text = PART_GAP.join(piece for piece, _ in pieces)
                turn["content"], self.phases[text] = [_text(text)], pieces

    def _turn(self, role: str) -> Json:
        if not (turns := self._turns) or (turn := turns[-1])["role"] != role:
            turns.append(turn := {"role": role, "content": []})
            if role == "assistant":
                self._results_at = None
        return turn

    def _message(self, item: Json, at: str) -> None:
        if (role := item.get("role")) not in _ROLES:
            role = one_of(item, "role", _ROLES, at) or required(item, "role", str, at)
        parts = self._parts(item, "content", at)
        if role == "user":
            self._turn(role)["content"] += parts
        elif role == "assistant":
            (turn := self._turn(role))["content"] += parts
            phase = optional(item, "phase", str, at)
            self._assistant_messages.append(_AssistantMessage(turn, parts, phase))
        elif not _only_text(parts):
            # A system message holds only text.
            self._turn("user")["content"] += parts
            self._notes.adapted.add("input.role=user")
        elif parts:
            self._turn("system")["content"] += parts

    def _agent_message(self, item: Json, at: str) -> None:
        """One of Codex's agents writes to another. Only OpenAI's models encrypt the `encrypted_content`."""
        parts = self._parts(item, "content", at)
        if any(part["type"] == _ENCRYPTED for part in parts):
            self._unknown(item, at)
            return
        author = optional(item, "author", str, at)
        self._turn("user")["content"] += (
            [_text(f"Message from the agent {author}:"), *parts] if author else parts
        )

    def _unknown(self, item: Json, at: str) -> None:
        """Keep the item whole, for an upstream that may know it. Any other gets a note in its place."""
        self.has_unknown, is_call = True, item["type"].endswith("_call")
        if is_call and (call_id := optional(item, "call_id", str, at)):
            self._unknown_calls.add(call_id)
        self._turn("assistant" if is_call else "user")["content"].append({"type": ITEM, "item": item})

    def _answers_no_function(self, item: Json, at: str) -> bool:
        """Codex answers a `local_shell_call` with such an output. One that names its tool needs no call."""
        call_id = optional(item, "call_id", str, at)
        return call_id in self._unknown_calls or (call_id is None and "name" in item)

    def _reasoning(self, item: Json, at: str) -> None:
        content, summary = (
            self._parts(item, key, at) if item.get(key) else [] for key in ("content", "summary")
        )
        sealed = optional(item, "encrypted_content", str, at)
        carried = self._unseal(sealed) if sealed else Carried(text_of(content or summary))
        if carried is None:
            self._notes.adapted.add("input.encrypted_content")
            return
        if carried.text:
            self._turn("assistant").setdefault("reasoning", []).append(carried.text)
        if carried.details:
            self._turn("assistant").setdefault("reasoning_details", []).extend(carried.details)

    def _compaction(self, item: Json, at: str) -> None:
        if carried := self._unseal(required(item, _ENCRYPTED, str, at)):
            self._turn("user")["content"].append(_text(_SUMMARY + carried.text))
        else:
            self._unknown(item, at)

    def _call(self, item: Json, at: str, name: str, arguments: str) -> None:
        function = {"name": name, "arguments": arguments}
        call = {"id": required(item, "call_id", str, at), "type": "function", "function": function}
        self._turn("assistant").setdefault("tool_calls", []).append(call)
        self._results_at = len(self._turns)

    def _result(self, item: Json, at: str, parts: list[Json]) -> None:
        turns, texts = self._turns, [part for part in parts if part["type"] == "text"]
        result = {"role": "tool", "tool_call_id": required(item, "call_id", str, at), "content": texts}
        place = len(turns) if self._results_at is None else self._results_at
        turns.insert(place, result)
        self._results_at = place + 1
        # A chat tool message holds only text.
        if attached := [part for part in parts if part["type"] != "text"]:
            texts.append(_text("The tool's attachments are in the next user message."))
            self._turn("user")["content"] += attached

    def _more_tools(self, item: Json, at: str) -> list[str]:
        return self._tools.add(required(item, "tools", list, at), f"{at}tools")

    def _parts(self, item: Json, key: str, at: str) -> list[Json]:
        content: Any = item.get(key)
        if isinstance(content, str):
            return [_text(content)]
        if not isinstance(content, list):
            raise bad_field(at + key, "must be a string or a list")
        return [
            self._part(part, f"{at}{key}[{index}].") for index, part in enumerate(objects(content, at + key))
        ]

    def _part(self, part: Json, at: str) -> Json:
        kind = required(part, "type", str, at)
        if kind in _TEXT_AT:
            return _text(required(part, _TEXT_AT[kind], str, at))
        if part.get("file_id"):
            # An uploaded file belongs to the client's account with its provider, and not to the gateway's.
            self._notes.adapted.add("files")
            return note_for({"type": "file", "title": part.get("filename")})
        if kind == "input_image":
            image = {"url": required(part, "image_url", str, at)}
            if (detail := optional(part, "detail", str, at)) in ("low", "high"):
                image["detail"] = detail
            return {"type": "image_url", "image_url": image}
        if kind == "input_file" and not part.get("file_url"):
            name = optional(part, "filename", str, at) or "file"
            return {
                "type": "file",
                "file": {"filename": name, "file_data": required(part, "file_data", str, at)},
            }
        if kind == "input_audio":
            return {"type": kind, kind: _audio(part, at)}
        if kind == _ENCRYPTED and not _CIPHERTEXT.fullmatch(text := required(part, kind, str, at)):
            return _text(text)
        self.has_unknown = True
        return part


def _function(item: Json, at: str) -> str:
    return Origin("function", required(item, "name", str, at), optional(item, "namespace", str, at)).function


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _only_text(parts: list[Json]) -> bool:
    return all(part["type"] == "text" for part in parts)


def _audio(part: Json, at: str) -> Json:
    """The audio is a data URL, or nested as in chat."""
    if url := optional(part, "audio_url", str, at):
        head, _, data = url.partition(";base64,")
        return {"data": data or url, "format": head.removeprefix("data:audio/").replace("mpeg", "mp3")}
    return required(part, "input_audio", dict, at)


def _finished(turn: Json) -> Json:
    parts = turn["content"]
    if len(parts) == 1 and parts[0]["type"] == "text" and (text := parts[0]["text"]):
        turn["content"] = text
    elif _only_text(parts):
        # The assistant's parts are pieces of one output, with their own whitespace.
        text = ("" if turn["role"] == "assistant" else "\n\n").join([part["text"] for part in parts])
        turn["content"] = text or (None if "tool_calls" in turn else "")
    if "reasoning" in turn:
        turn["reasoning"] = "".join(turn["reasoning"])
    return turn
