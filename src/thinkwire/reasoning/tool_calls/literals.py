"""Read values written in JSON or a notation near it, and write them as JSON while they arrive."""

import json
import re
from ast import literal_eval
from collections.abc import Callable
from functools import lru_cache

from thinkwire.core.jsontext import MAX_DEPTH
from thinkwire.reasoning.tool_calls.patterns import Pattern, finder, literal
from thinkwire.reasoning.tool_calls.schema import ALL_TYPES, ANY, Schema, has_type
from thinkwire.reasoning.tool_calls.source import Malformed, Source, Wait

Write = Callable[[str], None]

as_json = json.JSONEncoder(ensure_ascii=False).encode

_CONSTANTS = {"true": "true", "false": "false", "null": "null", "none": "null"}
_SCALARS = ALL_TYPES - {"string", "array", "object"}
_QUOTES = ('"', "'")
_WORD = re.compile(r"[\w.+-]*+")
_UNQUOTED_KEY = re.compile(r"[^:,{}\[\]\n<]*+")
_UNQUOTED_VALUE = re.compile(r"[^,}\]]*+")
# Text that can be copied into a JSON string unchanged. Lone surrogates are left out, since strict parsers
# refuse them.
_PLAIN = {
    quote: re.compile(
        rf"""(?:[^"{quote}\\\x00-\x1f]++|\\["\\/bfnrt]|\\u(?![Dd][89A-Fa-f])[0-9A-Fa-f]{{4}}"""
        r"|\\u[Dd][89ABab][0-9A-Fa-f]{2}\\u[Dd][C-Fc-f][0-9A-Fa-f]{2})*+"
    )
    for quote in _QUOTES
}
_LONGEST_ESCAPE = 12
_PYTHON_ESCAPE = re.compile(
    r"\\(?:['\nav]|[0-3][0-7]{2}|[0-7]{1,2}|x[0-9A-Fa-f]{2}|U(?!0000[Dd][89A-Fa-f])00(?:0[0-9A-Fa-f]|10)[0-9A-Fa-f]{4})"
)


def escaped(text: str) -> str:
    """`text` as it stands inside a JSON string."""
    return as_json(text)[1:-1]


def typed(text: str, types: frozenset[str], depth: int) -> str:
    """The JSON for a value that was written as plain text. It is a string unless it reads as another type."""
    if types != {"string"}:
        source, pieces = Source(text, ended=True), list[str]()
        try:
            next(Literals(source, pieces.append, python=True).value(depth), None)
        except Malformed:
            return as_json(text)
        # Where no string is allowed, a value of the wrong type is still nearer to what was meant.
        wanted = types - {"string"} if "string" in types else ALL_TYPES
        if not text[source.at :].strip() and has_type(value := "".join(pieces), wanted):
            return value
    return as_json(text)


class Literals:
    """Reads JSON, with the single quotes, constants, raw newlines and last commas that models add to it.

    `python` adds Python's strings. With a `quote`, keys are bare and that stands around a string; if it is
    empty, strings are bare too.
    """

    def __init__(
        self, source: Source, write: Write, *, python: bool = False, quote: str | None = None
    ) -> None:
        self._source = source
        self._write = write
        self._python = python
        self._quote = quote

    def members(self, brackets: str, depth: int, schema: Schema) -> Wait[None]:
        """An object in braces, or keyword arguments in parentheses."""
        source, write = self._source, self._write
        yield from source.expect(brackets[0])
        write("{")
        first = True
        while (yield from self._has_next(brackets[1], first)):
            key = yield from self._key(keyword=brackets == "()")
            # Without quotes, only the schema tells the next key from a comma and a colon in a string.
            if self._quote == "" and depth == 1 and not schema.has(key):
                raise Malformed
            write(f"{as_json(key)}: ")
            yield from self.value(depth, schema.member(key))
            first = False
        write("}")

    def value(self, depth: int, schema: Schema = ANY) -> Wait[None]:
        source, write = self._source, self._write
        character = yield from source.skip_space()
        if self._quote == "" and schema.types == {"string"}:
            yield from self._bare_string()
        elif character in ("{", "[") and depth >= MAX_DEPTH:
            raise Malformed
        elif character == "{":
            yield from self.members("{}", depth + 1, schema)
        elif character == "[":
            source.at += 1
            write("[")
            first = True
            while (yield from self._has_next("]", first)):
                yield from self.value(depth + 1, schema.item)
                first = False
            write("]")
        else:
            yield from self._scalar(depth, schema.types)

    def _scalar(self, depth: int, types: frozenset[str]) -> Wait[None]:
        """Quotes are added or taken away where only that gives a type that the schema allows."""
        pieces: list[str] = []
        if (yield from self._string(self._write if "string" in types else pieces.append)):
            if string := "".join(pieces):
                value = typed(json.loads(string), types, depth)
                self._write(value if has_type(value, types) else string)
        elif self._quote == "":
            self._write(typed((yield from self._run(_UNQUOTED_VALUE)).strip(), types, depth))
        else:
            word = yield from self._run(_WORD)
            word = _CONSTANTS.get(word.lower(), word)
            if not has_type(word, types & _SCALARS | {"null"}):
                if not has_type(word, _SCALARS):
                    raise Malformed
                word = as_json(word) if "string" in types else word
            self._write(word)

    def _has_next(self, closer: str, first: bool) -> Wait[bool]:
        source = self._source
        character = yield from source.skip_space()
        if character != closer and not first:
            yield from source.expect(",")
            character = yield from source.skip_space()
        if not character:
            raise Malformed
        if character == closer:
            source.at += 1
        elif not first:
            self._write(", ")
        return character != closer

    def _key(self, *, keyword: bool) -> Wait[str]:
        pieces: list[str] = []
        if (yield from self._string(pieces.append)):
            key: str = json.loads("".join(pieces))
        elif keyword or self._quote is not None:
            if not (key := (yield from self._run(_WORD if keyword else _UNQUOTED_KEY)).strip()):
                raise Malformed
        else:
            raise Malformed
        yield from self._source.expect("=" if keyword else ":")
        return key

    def _run(self, run: re.Pattern[str]) -> Wait[str]:
        source = self._source
        pieces = [source.read_run(run)]
        while not (source.next or source.ended):
            yield
            pieces.append(source.read_run(run))
        return "".join(pieces)

    def _bare_string(self) -> Wait[None]:
        self._write('"')
        while True:
            self._write(escaped(self._source.read_run(_UNQUOTED_VALUE)))
            if self._source.next:
                return self._write('"')
            yield from self._source.more()

    def _string(self, write: Write) -> Wait[bool]:
        """False if no string starts here."""
        source = self._source
        if source.next in _QUOTES:
            quote = source.next
            if self._python:
                yield from source.wait_for(3)
                quote *= 3 if source.text.startswith(quote * 3, source.at) else 1
            source.at += len(quote)
            write('"')
            yield from self._escaped_string(write, quote)
        elif self._quote and (yield from source.match(_marker(self._quote)[0])):
            write('"')
            yield from self._raw_string(write, *_marker(self._quote))
        else:
            return False
        write('"')
        return True

    def _raw_string(self, write: Write, quote: Pattern, find: re.Pattern[str]) -> Wait[None]:
        source = self._source
        while True:
            write(escaped(source.read_to(find)))
            if not source.next:
                yield from source.more()
            elif (yield from source.match(quote)):
                return
            else:
                write(escaped(source.read()))

    def _escaped_string(self, write: Write, quote: str) -> Wait[None]:
        source, plain = self._source, _PLAIN[quote[0]]
        while True:
            write(source.read_run(plain))
            if not (character := source.next):
                yield from source.more()
            elif character == "\\":
                yield from source.wait_for(_LONGEST_ESCAPE)
                write(source.read_run(plain) or self._other_escape(quote))
            else:
                yield from source.wait_for(len(quote))
                if source.text.startswith(quote, source.at):
                    source.at += len(quote)
                    return
                write(escaped(source.read()))

    def _other_escape(self, quote: str) -> str:
        source = self._source
        is_python = self._python or quote == "'"
        if (is_python or source.text.startswith("\\'", source.at)) and (
            escape := source.read_run(_PYTHON_ESCAPE)
        ):
            return escaped(literal_eval(f'"{escape}"'))
        # In JSON, "C:\Users\new" has no safe reading.
        if not is_python or source.text.startswith(("\\u", "\\U", "\\x"), source.at):
            raise Malformed
        return escaped(source.read())


@lru_cache(maxsize=16)
def _marker(text: str) -> tuple[Pattern, re.Pattern[str]]:
    return literal(text), finder([text])
