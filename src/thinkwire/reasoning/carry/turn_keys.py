"""Derive the keys under which a turn's thinking is stored from what the client sends back with that turn."""

import hashlib
import re
from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec

from thinkwire.core.events import Json
from thinkwire.core.jsontext import decode_json, dig
from thinkwire.core.request import Request
from thinkwire.reasoning.carry.history import calls_of, text_of

# Ids such as call_0 and functions.search:2 are only a counter, and come again in every conversation.
_RANDOM_PART = re.compile(r"(?=[a-zA-Z]*\d)[a-zA-Z0-9]{12}|[a-zA-Z]{20}")
_COUNTER = re.compile(r".*:\d+", re.DOTALL)
_encode = msgspec.json.Encoder(order="sorted").encode


class TurnKeys:
    """The keys of one request's turns. A turn is given as its place and its message without thinking."""

    def __init__(self, request: Request, owner: bytes, bare_turns: dict[int, Json]) -> None:
        self._request = request
        self._owner = owner
        self._bare_turns = bare_turns

    def primary(self, at: int, turn: Json) -> bytes:
        """A random call id names the turn even after the client has edited its history.

        Any other turn can occur in many conversations, so everything before it is part of its key.
        """
        identity = self._identity(turn)
        if len(identity) == 1:
            return _digest(self._owner, identity)
        return _digest(self._prefixes[at], identity)

    def exact(self, at: int, turn: Json) -> bytes:
        """This key adds the tools, and is read when two conversations have written to one primary key."""
        return _digest(self._prefixes[at] + self._tools, self._identity(turn))

    def legacy(self, turns: dict[int, Json]) -> dict[int, bytes]:
        """Return the keys under which releases before 0.2.0 stored these turns. Nothing is written there."""
        messages, keys, seen, question = self._request.messages, {}, dict[bytes, int](), b""
        for at, message in enumerate(messages):
            if self._request.drops_call_ids and message.get("role") == "user":
                question = hashlib.sha256(text_of(message.get("content")).encode()).digest()
            elif at in turns:
                if len(identity := self._identity(turns[at])) > 1:
                    identity.append(text_of(messages[at - 1].get("content")) if at else "")
                key = _digest(self._owner + question, identity)
                seen[key] = seen.get(key, 0) + 1
                keys[at] = key if seen[key] == 1 else b"%b%d" % (key, seen[key])
        return keys

    def _identity(self, turn: Json) -> list[Any]:
        """Return what every client keeps of a turn. It is the call's id alone if that is random."""
        if not (calls := calls_of(turn)):
            return ["", text_of(turn.get("content")).strip()]
        call_id = "0" if self._request.drops_call_ids else str(calls[0].get("id"))[:256]
        if _RANDOM_PART.search(call_id) and not _COUNTER.fullmatch(call_id):
            return [call_id]
        return [call_id, dig(calls[0], "function.name"), _arguments(calls[0])]

    @cached_property
    def _prefixes(self) -> list[bytes]:
        """For each place, and for the end, a digest of the caller and of all the messages before it."""
        request = self._request
        fields = request.fields | request.account_fields
        digests = [_digest(self._owner, [fields.get("user"), fields.get("safety_identifier")])]
        for at, message in enumerate(request.messages):
            digests.append(_digest(digests[-1], self._essence(self._bare_turns.get(at, message))))
        return digests

    @cached_property
    def _tools(self) -> bytes:
        return _digest(b"", self._request.fields.get("tools"))

    def _essence(self, message: Json) -> list[Any]:
        """Leave out what a client may change between requests: thinking, cache marks, and text's form."""
        content, has_ids = message.get("content"), not self._request.drops_call_ids
        attachments = [
            {key: value for key, value in part.items() if key != "cache_control"}
            for part in (content if isinstance(content, list) else ())
            if isinstance(part, dict) and "text" not in part
        ]
        calls = [[has_ids and call.get("id"), call.get("function")] for call in calls_of(message)]
        return [message.get("role"), message.get("name"), text_of(content).strip(), attachments, calls]


def _digest(prefix: bytes, value: object) -> bytes:
    return hashlib.sha256(prefix + _encode(value)).digest()


def _arguments(call: Json) -> object:
    """They are parsed, because clients write them out again with other spacing."""
    arguments = dig(call, "function.arguments") or "{}"
    if isinstance(arguments, str):
        with suppress(ValueError):
            return decode_json(arguments.encode())
    return arguments
