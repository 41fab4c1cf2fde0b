"""Stream a call's arguments as a `tool_use` input, for as long as they are a valid JSON prefix.

SDKs parse the input at every delta, and raise on invalid JSON.
"""

import re
from contextlib import suppress
from io import StringIO

from msgspec.json import encode

from thinkwire.core.events import Json
from thinkwire.core.jsontext import MAX_DEPTH, decode_json

_INVALID = "INVALID_JSON"
_SPACE = re.compile(r"[ \t\r\n]*+")
_WORD = re.compile(r"[-+.\w]*+")
_LITERAL = re.compile(r"true|false|null|-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")
_CHARACTERS = re.compile(
    r'(?:[^"\\\x00-\x1f]++|\\["\\/bfnrt]|\\u(?i:d[89ab]HH(?-i:\\u)d[c-f]HH|(?!d[89a-f])HHHH))*+'.replace(
        "H", "[0-9a-f]"
    )
)
# A surrogate pair is the longest escape. A literal longer than its limit is treated as invalid.
_LONGEST_ESCAPE, _LONGEST_LITERAL = 12, 400
# Transitions by state and character. `_step` handles values and brackets itself.
_TRANSITIONS = {("first key", '"'): "in key", ("key", '"'): "in key", ("colon", ":"): "value"}
_CLOSERS = {"{": "}", "[": "]"}


class ToolInput:
    """An incremental JSON validator whose output can always be completed to a valid object.

    To that end, a key is held until its value starts, and the last brace until `end`.
    """

    def __init__(self) -> None:
        self._text = StringIO()
        self._state = "start"
        # The brackets that would close what is open, and the keys of the outermost object.
        self._open: list[str] = []
        self._keys: list[str] = []
        # Text that is validated but not sent, and text that cannot be validated until more arrives.
        self._held: list[str] = []
        self._unread = ""
        self._key_at = 0
        # How many characters have been sent, and whether they end inside a string.
        self._sent, self._in_string = 0, False

    @property
    def is_complete(self) -> bool:
        return self._state == "complete"

    @property
    def is_empty(self) -> bool:
        return self._state == "start"

    @property
    def is_open(self) -> bool:
        return self._state not in ("start", "complete", "invalid")

    @property
    def value(self) -> Json:
        """The parsed input. Invalid arguments are wrapped, so that the client reports them to the model."""
        parsed = self._parsed()
        return {_INVALID: self._text.getvalue()} if parsed is None else parsed

    def feed(self, piece: str) -> str:
        """Add a piece of the arguments, and return the text that can be sent now."""
        self._text.write(piece)
        text, at, out = self._unread + piece, 0, list[str]()
        while self._state != "invalid" and (end := self._step(text, at)) > at:
            self._held.append(text[at:end])
            at = end
            if self._state in ("first key", "first value", "in string", "after value"):
                out += self._held
                self._held.clear()
        self._unread = "" if self._state == "invalid" else text[at:]
        self._sent += len(sent := "".join(out))
        return sent

    def end(self, *, cut: bool) -> str:
        """The remaining text. A call `cut` by a limit stays unfinished, as in Anthropic's API."""
        text = self._text.getvalue()
        if self._parsed() is not None:
            return text[self._sent :].rstrip()
        if cut and self._state != "invalid":
            return "".join(self._held)
        # Sent text cannot be retracted. The last duplicate of a key wins, so each key is repeated as null.
        sent = text[: self._sent]
        closing = '"' * self._in_string + "".join(reversed(self._open[1:]))
        members = [f"{key}:null" for key in dict.fromkeys(self._keys)]
        members.append(f'"{_INVALID}":{encode(text).decode()}')
        return closing + ("" if sent.strip() == "{" else ",") + ",".join(members) + "}"

    def _parsed(self) -> Json | None:
        with suppress(ValueError):
            value = decode_json(self._text.getvalue().strip().encode() or b"{}")
            return value if isinstance(value, dict) else None
        return None

    def _step(self, text: str, at: int) -> int:
        """Read one token or a run of string characters, and return its end, or `at` if none can be read."""
        if self._state in ("in key", "in string"):
            return self._in_quotes(text, at)
        if (end := _end(_SPACE, text, at)) > at or at == len(text):
            return end
        state, char = self._state, text[at]
        wants_value = state in ("value", "first value")
        if (state, char) in _TRANSITIONS:
            self._state, self._key_at = _TRANSITIONS[state, char], len(self._held)
        elif (wants_value and char in _CLOSERS) or (state, char) == ("start", "{"):
            if len(self._open) == MAX_DEPTH:
                return self._invalid(at)
            self._open.append(_CLOSERS[char])
            self._state = "first key" if char == "{" else "first value"
        elif state in ("first key", "first value", "after value") and char == self._open[-1]:
            self._open.pop()
            self._state = "after value" if self._open else "complete"
        elif (state, char) == ("after value", ","):
            self._state = "key" if self._open[-1] == "}" else "value"
        elif wants_value and char == '"':
            self._state, self._in_string = "in string", True
        elif wants_value:
            return self._literal(text, at)
        else:
            return self._invalid(at)
        return at + 1

    def _in_quotes(self, text: str, at: int) -> int:
        if (end := _end(_CHARACTERS, text, at)) > at or at == len(text):
            return end
        if text[at] != '"':
            return at if text[at] == "\\" and len(text) - at < _LONGEST_ESCAPE else self._invalid(at)
        if self._state == "in key" and len(self._open) == 1:
            self._keys.append("".join(self._held[self._key_at :]) + '"')
        self._state, self._in_string = "colon" if self._state == "in key" else "after value", False
        return at + 1

    def _literal(self, text: str, at: int) -> int:
        end = _end(_WORD, text, at)
        if end == len(text) and end - at < _LONGEST_LITERAL:
            return at
        if end == len(text) or not _LITERAL.fullmatch(text, at, end):
            return self._invalid(at)
        self._state = "after value"
        return end

    def _invalid(self, at: int) -> int:
        self._state = "invalid"
        return at


def _end(pattern: re.Pattern[str], text: str, at: int) -> int:
    found = pattern.match(text, at)
    return found.end() if found else at
