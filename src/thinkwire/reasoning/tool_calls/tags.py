"""Read arguments that are a series of tags around plain text, and write them as JSON while they arrive."""

import json
import re
from html import unescape

from thinkwire.core.jsontext import MAX_DEPTH
from thinkwire.profiles.tool_syntax import CDATA_END, CDATA_START
from thinkwire.profiles.tool_syntaxes import ARGUMENT_WRAPPERS
from thinkwire.reasoning.tool_calls.grammar import Grammar
from thinkwire.reasoning.tool_calls.literals import Literals, Write, as_json, escaped, typed
from thinkwire.reasoning.tool_calls.patterns import GAP, Pattern, either, finder, literal, run, sequence
from thinkwire.reasoning.tool_calls.schema import ANY, Schema, has_type
from thinkwire.reasoning.tool_calls.source import Malformed, Source, Wait

_CONTAINERS = {"array", "object"}
_CDATA = sequence(GAP, literal(CDATA_START))
_CDATA_END_FINDER = finder([CDATA_END])
_NUMBER = sequence(GAP, run("[0-9-]", 1))
# How a value of each type starts. One that starts otherwise is a string, and need not wait for its end.
_STARTS = {"integer": _NUMBER, "number": _NUMBER} | {
    type: sequence(GAP, either(map(literal, words.split())))
    for type, words in {
        "null": "null None",
        "boolean": "true false True False",
        "array": "[",
        "object": "{",
    }.items()
}


class Tags:
    """Reads one call's parameters, up to its closer."""

    def __init__(self, source: Source, write: Write, grammar: Grammar) -> None:
        self._source = source
        self._write = write
        self._grammar = grammar

    def arguments(self, schema: Schema) -> Wait[None]:
        source, grammar = self._source, self._grammar
        yield from source.skip_space()
        first = yield from self._peek_any(grammar.parameters)
        key = first["key"] if first else ""
        if key in ARGUMENT_WRAPPERS and not schema.has(key) and schema.member(key) is ANY:
            pieces: list[str] = []
            yield from Tags(source, pieces.append, grammar)._members(schema, 1, is_list=False)
            self._write(_unwrapped("".join(pieces), key, schema))
        else:
            yield from self._members(schema, 1, is_list=False)
        # Nothing else shows that the last parameter has come.
        if not (yield from source.peek(grammar.closer)):
            raise Malformed

    def _members(self, schema: Schema, depth: int, *, is_list: bool) -> Wait[None]:
        source, write, grammar = self._source, self._write, self._grammar
        if depth > MAX_DEPTH:
            raise Malformed
        write("[" if is_list else "{")
        given: set[str] = set()
        while True:
            yield from source.skip_space()
            if not (found := (yield from self._peek_any(grammar.parameters))):
                break
            source.at = found.end()
            key = found["key"].strip()
            key = unescape(key) if not schema.has(key) and schema.has(unescape(key)) else key
            write(", " * bool(given) + ("" if is_list else f"{as_json(key)}: "))
            given.add(key)
            yield from source.match(grammar.before_value)
            member = schema.item if is_list else schema.member(key)
            if grammar.syntax.item_key and (inner := (yield from self._peek_any(grammar.parameters))):
                has_items = inner["key"] == grammar.syntax.item_key and "array" in member.types
                yield from self._members(member, depth + 1, is_list=has_items)
                if not (yield from source.match(grammar.parameter_closer)):
                    raise Malformed
            elif grammar.syntax.cdata and (yield from source.match(_CDATA)):
                yield from self._cdata(member.types, depth)
            else:
                types = _narrowed(member.types, found)
                if "string" not in types and (yield from self._peek_any(_starts(types & _CONTAINERS))):
                    yield from Literals(source, write, python=True).value(depth, member)
                    yield from source.skip_space()
                    yield from source.match(grammar.parameter_closer)
                else:
                    yield from self._value(types, depth, schema, given, "value" in found.re.groupindex)
        write("]" if is_list else "}")

    def _value(
        self, types: frozenset[str], depth: int, schema: Schema, given: set[str], needs_closer: bool
    ) -> Wait[None]:
        """Read a value. One whose opening tag was left out needs its closer, or any text would be a value."""
        write = self._write
        if "string" not in types or (yield from self._peek_any(_starts(types))):
            pieces: list[str] = []
            yield from self._text(pieces.append, schema, given, needs_closer)
            text = "".join(pieces)
            is_empty = types & _CONTAINERS and "string" not in types and not text.strip()
            write(("[]" if "array" in types else "{}") if is_empty else typed(text, types, depth))
        else:
            write('"')
            yield from self._text(lambda text: write(escaped(text)), schema, given, needs_closer)
            write('"')

    def _cdata(self, types: frozenset[str], depth: int) -> Wait[None]:
        """Read a CDATA section. Markup in it is text, and so is a `]]>` that does not end the parameter."""
        source, is_string = self._source, "string" in types
        pieces: list[str] = []
        write: Write = (lambda text: self._write(escaped(text))) if is_string else pieces.append
        self._write('"' if is_string else "")
        while True:
            write(source.read_to(_CDATA_END_FINDER))
            if not source.next:
                yield from source.more()
            elif (yield from source.match(self._grammar.cdata_end)):
                return self._write('"' if is_string else typed("".join(pieces), types, depth))
            else:
                write(source.read())

    def _text(self, write: Write, schema: Schema, given: set[str], needs_closer: bool) -> Wait[None]:
        """Nothing is escaped in a value, so a closer ends it only if the call goes on as it should."""
        source, grammar = self._source, self._grammar
        examples = 0  # Calls that have begun inside the value, as in a page about this syntax.
        is_one_line, last = True, ""

        def keep(text: str) -> None:
            nonlocal is_one_line, last
            is_one_line, last = is_one_line and "\n" not in text, text[-1:] or last
            write(text)

        while True:
            keep(source.read_to(grammar.value_finder))
            touches_word = is_one_line and last.isascii() and last.isalnum()
            if not source.next:
                yield from source.more()
            elif found := (yield from source.match(grammar.example)):
                examples += 1
                keep(found[0])
            elif examples:
                found = yield from source.match(grammar.example_end)
                examples -= bool(found)
                keep(found[0] if found else source.read())
            elif (yield from source.match(grammar.value_end)) or (
                not needs_closer and (yield from self._ends_unclosed(schema, given, touches_word))
            ):
                return
            else:
                needs_closer |= bool((yield from source.peek(grammar.parameter_closer)))
                keep(source.read())

    def _ends_unclosed(self, schema: Schema, given: set[str], touches_word: bool) -> Wait[bool]:
        """Whether a value's closer was left out: the call ends, or a parameter that it lacks starts.

        That parameter must start a line, or touch the last word of a one-line value, as a mention would not.
        """
        grammar = self._grammar
        if (yield from self._source.match(grammar.unclosed_end)):
            return True
        found = yield from self._peek_any(grammar.unclosed_before + grammar.parameters * touches_word)
        return bool(found and schema.has(found["key"]) and found["key"] not in given)

    def _peek_any(self, patterns: list[Pattern]) -> Wait[re.Match[str] | None]:
        for pattern in patterns:
            if found := (yield from self._source.peek(pattern)):
                return found
        return None


def _unwrapped(arguments: str, key: str, schema: Schema) -> str:
    """The object in the parameter `key`, if that is the only one and the schema has all the object's keys."""
    text = arguments.removeprefix(f"{{{as_json(key)}: ").removesuffix("}")
    if has_type(text, frozenset({"string"})):
        text = typed(json.loads(text), frozenset({"object"}), 0)
    keys = json.loads(text) if has_type(text, frozenset({"object"})) else {}
    if not keys or not all(map(schema.has, keys)):
        return arguments
    pieces: list[str] = []
    next(Literals(Source(text, ended=True), pieces.append).members("{}", 1, schema), None)
    return "".join(pieces)


def _starts(types: frozenset[str]) -> list[Pattern]:
    return [start for type, start in _STARTS.items() if type in types]


def _narrowed(types: frozenset[str], parameter: re.Match[str]) -> frozenset[str]:
    """Narrow the schema's types by a tag that says whether its value is a string."""
    fields = parameter.groupdict()
    if not (declared := fields.get("type") or fields.get("is_string")):
        return types
    if declared in ("string", "true"):
        return types & {"string"} or types
    return types - {"string"} or types | {"null"}
