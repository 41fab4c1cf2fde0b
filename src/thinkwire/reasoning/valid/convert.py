"""Convert, as JSON text streams, the values whose type is wrong and that have exactly one other reading."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from msgspec.json import encode

from thinkwire.core.jsontext import decode_json
from thinkwire.reasoning.tool_calls.schema import type_of
from thinkwire.reasoning.valid.places import ANYWHERE, Place

_BLANKS, _LITERAL = re.compile(r"\s*"), re.compile(r'[^\s{}\[\],:"]*')
_PLAIN_BODY = re.compile(r'(?:[^"\\\x00-\x1f]+|\\.)*+')
_STRING_BODY = re.compile(r'(?:[^"\\]+|\\.)*+', re.DOTALL)
_CONTROL, _ESCAPE_OR_CONTROL = re.compile(r"[\x00-\x1f]"), re.compile(r"\\.|[\x00-\x1f]", re.DOTALL)
# The exponent is bounded, so that no text can stand for a huge integer.
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,29})(?:\.\d{1,30})?(?:[eE][+-]?\d{1,2})?", re.ASCII)
_PYTHON_WORDS = {"True": "true", "False": "false"}


@dataclass(slots=True)
class _Container:
    place: Place
    is_object: bool
    # The place of the next value. In an object it is None while a key is due.
    next: Place | None
    index: int = 0


class JsonStream:
    """Gives JSON text back as it is settled. All that needs no conversion stays byte for byte.

    The bracket that ends the value comes only from `finish`, so that no client has whole JSON to act on
    before it has been checked. So does all of a text that starts with no bracket or quote.
    """

    def __init__(self, place: Place) -> None:
        self._root = place
        self._open: list[_Container] = []
        # The token that is being read, what it is, and a backslash that ended the last piece.
        self._token: list[str] = []
        self._reading: str | None = None
        self._backslash = ""
        self._end: str | None = None
        self._trailing: list[str] = []
        self.converted = False
        self.longest_string = self._string_chars = 0

    @property
    def is_open(self) -> bool:
        """Whether a bracket or a quote has begun the value, and none has ended it."""
        return self._end is None and bool(self._open or self._reading == "string")

    @property
    def has_ended(self) -> bool:
        return self._end is not None

    @property
    def trailing(self) -> str:
        """What came after the value."""
        return "".join(self._trailing)

    def passes(self, text: str) -> bool:
        """The fast path. If true, the text goes on a string as it is, and need not be fed."""
        return self._reading == "string" and not self._backslash and _PLAIN_BODY.fullmatch(text) is not None

    def feed(self, text: str) -> str:
        text, self._backslash, at, out = self._backslash + text, "", 0, list[str]()
        while at < len(text) and self._end is None and self._reading != "whole":
            if self._reading == "literal":
                at = self._read_literal(text, at, out)
            elif self._reading:
                at = self._read_string(text, at, out)
            else:
                at = self._read_between(text, at, out)
        if at < len(text):
            (self._token if self._end is None else self._trailing).append(text[at:])
        return "".join(out)

    def finish(self) -> str:
        """The rest of the value, without what trails it."""
        token = "".join(self._token) if self._reading != "key" else ""
        if self._reading == "whole":
            token = self._as_expected(bare := token.rstrip()) + token[len(bare) :]
        return token + self._backslash + (self._end or "")

    @property
    def _place(self) -> Place:
        return (self._open[-1].next or ANYWHERE) if self._open else self._root

    def _read_between(self, text: str, start: int, out: list[str]) -> int:
        at = _end_of(_BLANKS, text, start)
        out.append(text[start:at])
        mark, within = text[at : at + 1], self._open[-1] if self._open else None
        if not mark:
            return at
        if not (within or mark in "{[" or (mark == '"' and "string" in self._root.types)):
            self._reading = "whole"
            return at
        if mark == '"':
            is_key = within and within.next is None
            self._reading = "key" if is_key else "string" if "string" in self._place.types else "held"
            self._string_chars = 0
            (self._token if self._reading == "held" else out).append(mark)
            return at + 1
        if mark in "{[":
            place = self._place
            self._open.append(_Container(place, mark == "{", None if mark == "{" else place.item(0)))
        elif mark in "}]":
            self._open.pop()
            if not self._open:
                self._end = mark
                return at + 1
        elif mark == "," and within:
            within.index += 1
            within.next = None if within.is_object else within.place.item(within.index)
        elif mark != ":":
            self._reading = "literal"
            return at
        out.append(mark)
        return at + 1

    def _read_string(self, text: str, start: int, out: list[str]) -> int:
        at = _end_of(_STRING_BODY, text, start)
        if _CONTROL.search(body := text[start:at]):
            body = _ESCAPE_OR_CONTROL.sub(_escaped, body)
            self.converted |= len(body) > at - start
        if self._reading != "held":
            out.append(body)
        if self._reading == "string":
            self._string_chars += len(body)
            self.longest_string = max(self.longest_string, self._string_chars)
        else:
            self._token.append(body)
        if text[at : at + 1] != '"':
            self._backslash = text[at:]
            return len(text)
        if not self._open:
            self._end, self._reading = '"', None
            return at + 1
        token, self._token = "".join(self._token), []
        out.append(self._as_expected(token + '"') if self._reading == "held" else '"')
        if self._reading == "key":
            self._open[-1].next = self._open[-1].place.member(str(_parsed(f'"{token}"')))
        self._reading = None
        return at + 1

    def _read_literal(self, text: str, start: int, out: list[str]) -> int:
        at = _end_of(_LITERAL, text, start)
        self._token.append(text[start:at])
        if at < len(text):
            out.append(self._as_expected("".join(self._token)))
            self._token, self._reading = [], None
        return at

    def _as_expected(self, token: str) -> str:
        reading = _other_reading(token, self._place)
        self.converted |= reading is not None
        return token if reading is None else reading


def converted(text: str, place: Place) -> str:
    stream = JsonStream(place)
    return stream.feed(text) + stream.finish() + stream.trailing


def _escaped(found: re.Match[str]) -> str:
    """A raw line break or tab in a string can only mean itself, unless a backslash stands before it."""
    return found[0] if len(found[0]) > 1 else encode(found[0]).decode()[1:-1]


def _other_reading(token: str, place: Place) -> str | None:
    """For a number, a word, or a string where no string is allowed. None leaves it as it is."""
    types = place.types
    if token.startswith('"'):
        text = inner.strip() if isinstance(inner := _parsed(token), str) else ""
        text = _PYTHON_WORDS.get(text, text)
        if _NUMBER.fullmatch(text):
            return text if "number" in types else _as_integer(text) if "integer" in types else None
        value = _parsed(text)
        fits = (value is not None or text == "null") and type_of(value) in types - {"integer", "number"}
        return converted(text, place) if fits else None
    if not _NUMBER.fullmatch(token) or "number" in types:
        return _PYTHON_WORDS.get(token) if "boolean" in types else None
    if "integer" in types:
        return None if token.lstrip("-").isdigit() else _as_integer(token)
    return f'"{token}"' if "string" in types and types <= {"string", "null"} else None


def _as_integer(number: str) -> str | None:
    value = Decimal(number)
    return str(int(value)) if value == int(value) else None


def _parsed(text: str) -> Any:
    try:
        return decode_json(text.encode())
    except ValueError:
        return None


def _end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    found = pattern.match(text, start)
    return found.end() if found else start
