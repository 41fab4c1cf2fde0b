"""Read arguments that are a series of tags around plain text, and write them as JSON while they arrive."""

import re
from html import unescape

from thinkwire.core.jsontext import MAX_DEPTH
from thinkwire.reasoning.tool_calls.grammar import Grammar
from thinkwire.reasoning.tool_calls.literals import Literals, Write, as_json, escaped, typed
from thinkwire.reasoning.tool_calls.patterns import GAP, Pattern, either, literal, run, sequence
from thinkwire.reasoning.tool_calls.schema import Schema
from thinkwire.reasoning.tool_calls.source import Malformed, Source, Wait

_CONTAINERS = {"array", "object"}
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
        yield from self._members(schema, 1, is_list=False)
        # Nothing else shows that the last parameter has come.
        if not (yield from self._source.peek(self._grammar.closer)):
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
            else:
                types = _narrowed(member.types, found)
                if "string" not in types and (yield from self._peek_any(_starts(types & _CONTAINERS))):
                    yield from Literals(source, write, python=True).value(depth, member)
                    yield from source.skip_space()
                    yield from source.match(grammar.parameter_closer)
                else:
                    yield from self._value(types, depth, schema, given)
        write("]" if is_list else "}")

    def _value(self, types: frozenset[str], depth: int, schema: Schema, given: set[str]) -> Wait[None]:
        write = self._write
        if "string" not in types or (yield from self._peek_any(_starts(types))):
            pieces: list[str] = []
            yield from self._text(pieces.append, schema, given)
            text = "".join(pieces)
            is_empty = types & _CONTAINERS and "string" not in types and not text.strip()
            write(("[]" if "array" in types else "{}") if is_empty else typed(text, types, depth))
        else:
            write('"')
            yield from self._text(lambda text: write(escaped(text)), schema, given)
            write('"')

    def _text(self, write: Write, schema: Schema, given: set[str]) -> Wait[None]:
        """Nothing is escaped in a value, so a closer ends it only if the call goes on as it should."""
        source, grammar = self._source, self._grammar
        examples = 0  # Calls that have begun inside the value, as in a page about this syntax.
        seen_closer = False
        while True:
            write(source.read_to(grammar.value_finder))
            if not source.next:
                yield from source.more()
            elif found := (yield from source.match(grammar.example)):
                examples += 1
                write(found[0])
            elif examples:
                found = yield from source.match(grammar.example_end)
                examples -= bool(found)
                write(found[0] if found else source.read())
            elif (yield from source.match(grammar.value_end)) or (
                not seen_closer and (yield from self._ends_unclosed(schema, given))
            ):
                return
            else:
                seen_closer |= bool((yield from source.peek(grammar.parameter_closer)))
                write(source.read())

    def _ends_unclosed(self, schema: Schema, given: set[str]) -> Wait[bool]:
        """Whether a value's closer was left out: the call ends, or a line starts a missing parameter."""
        if (yield from self._source.match(self._grammar.unclosed_end)):
            return True
        found = yield from self._peek_any(self._grammar.unclosed_before)
        return bool(found and schema.has(found["key"]) and found["key"] not in given)

    def _peek_any(self, patterns: list[Pattern]) -> Wait[re.Match[str] | None]:
        for pattern in patterns:
            if found := (yield from self._source.peek(pattern)):
                return found
        return None


def _starts(types: frozenset[str]) -> list[Pattern]:
    return [start for type, start in _STARTS.items() if type in types]


def _narrowed(types: frozenset[str], parameter: re.Match[str]) -> frozenset[str]:
    """Where the schema leaves a choice, a tag that says whether its value is a string makes it."""
    fields = parameter.groupdict()
    if not (said := fields.get("type") or fields.get("is_string")):
        return types
    if said in ("string", "true"):
        return types & {"string"} or types
    return types - {"string"} or types | {"null"}
