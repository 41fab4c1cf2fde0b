"""Walk one output: pass its prose on, and read each run of calls in it."""

import json
import re
from collections.abc import Iterable
from functools import cached_property
from io import StringIO
from typing import Any

from thinkwire.profiles.format import Format
from thinkwire.profiles.tool_syntax import FIELD
from thinkwire.reasoning.repair.tool_calls.grammar import Grammar, Grammars, Head
from thinkwire.reasoning.repair.tool_calls.literals import Literals, Write
from thinkwire.reasoning.repair.tool_calls.patterns import END, GAP, MAX_NAME, Pattern, sequence
from thinkwire.reasoning.repair.tool_calls.quoting import Quoting, is_mid_sentence
from thinkwire.reasoning.repair.tool_calls.report import Report
from thinkwire.reasoning.repair.tool_calls.schema import ANY, Schema, offered_tools
from thinkwire.reasoning.repair.tool_calls.source import Malformed, Source, Wait
from thinkwire.reasoning.repair.tool_calls.tags import Tags

Start = tuple[Grammar, re.Match[str]]

_NAMESPACE = "functions."
_NOTHING_MORE = sequence(GAP, END)
# The next character on the line, unless it may start a marker.
_SAME_LINE = Pattern(r"( {0,8}+)([^\s<\[])", " {0,8}+")
_GOES_ON = ".,;:)`\"'”’»」，。"


class Reader:
    """`read` is the whole walk, as one generator."""

    def __init__(self, tools: Iterable[Any], grammars: Grammars, format: Format | None) -> None:
        self.source = Source()
        self.report = Report(self.source)
        # The prose since the last call. It is looked at only when another seems to start.
        self.prose = StringIO()
        # Whether all that came has been passed on, and ended in prose.
        self.idle = False
        self._tools = tools
        self._grammars = grammars
        self._headers = format.headers if format else None
        self._quoting = Quoting()
        self._in_arguments = False

    @cached_property
    def _offered(self) -> dict[str, Any]:
        return offered_tools(self._tools)

    def read(self) -> Wait[None]:
        source, grammars = self.source, self._grammars
        initial = yield from source.skip_space()
        self._pass_on()
        heads = grammars.bare.get(initial, []) if initial else []
        if initial and (yield from self._starts_with_name()):
            heads = heads + grammars.bare.get("", [])
        start = yield from self._find(heads)
        # Where a header says whom each message is for, one that names no tool is for the user.
        if start and self._headers and not re.search(self._headers.tool, start[1][0]):
            start = None
        while True:
            if start:
                yield from self._calls(start)
            source.read_to(grammars.finder)
            self._pass_on()
            if source.next:
                marker = yield from source.peek(grammars.marker)
                start = yield from self._find(grammars.by_marker[marker[0]] if marker else [])
                source.at += not start
            elif source.ended:
                return self.report.finish()
            else:
                start, self.idle = None, self.report.is_in_prose
                yield
                self.idle = False

    def _pass_on(self) -> None:
        if text := self.source.take():
            self.prose.write(text)
            self.report.prose(text)

    def _starts_with_name(self) -> Wait[bool]:
        """An answer's first word waits only while it can become a tool's name."""
        source = self.source
        while True:
            text = source.text[source.at : source.at + MAX_NAME]
            if text.startswith(tuple(self._offered)):
                return True
            if source.ended or len(text) == MAX_NAME or not any(n.startswith(text) for n in self._offered):
                return False
            yield

    def _find(self, heads: list[Head]) -> Wait[Start | None]:
        """The first head that matches here and does not name an unknown tool, or else any that matches."""
        other = None
        for pattern, grammar in heads:
            if found := (yield from self.source.peek(pattern)):
                if "name" not in found.re.groupindex or self._tool(found["name"]):
                    return grammar, found
                other = other or (grammar, found)
        return other

    def _tool(self, name: Any) -> str | None:
        names = (name, name.removeprefix(_NAMESPACE)) if isinstance(name, str) else ()
        return next((name for name in names if name in self._offered), None)

    def _calls(self, first: Start) -> Wait[None]:
        """Calls that follow one another. Those that are text are read too, so that none is found in them."""
        source, report, (grammar, _) = self.source, self.report, first
        prose, self.prose = self.prose.getvalue(), StringIO()
        quoted, mid_sentence = self._quoting.quotes_call_after(prose), is_mid_sentence(prose)
        bare = grammar.syntax.bare
        report.holds, report.muted = mid_sentence, quoted
        self._in_arguments = False
        start: Start | None = first
        try:
            while start:
                source.at += len(start[1][0])
                yield from self._call(*start)
                start = yield from self._next(grammar)
                report.end()
                # Where one call may show the others to be text, they share one verdict.
                if start and not (quoted or bare or mid_sentence):
                    report.keep()
        except Malformed:
            if not (quoted or bare):
                yield from self._skip_rest(grammar)
            return report.give_back()
        is_cut = source.ends_in(grammar.next_call) and not bare
        yield from source.close(grammar.section_closer)
        if bare:
            is_meant = bool((yield from source.peek(_NOTHING_MORE)))
        else:
            is_meant = is_cut or not (yield from self._sentence_goes_on(mid_sentence))
        return report.keep() if is_meant else report.give_back()

    def _next(self, grammar: Grammar) -> Wait[Start | None]:
        """Read a call's closer, and find the call after it."""
        syntax, heads = grammar.syntax, grammar.next_heads
        is_closed = not syntax.closers or (yield from self.source.close(grammar.closer))
        if not is_closed and syntax.arguments == "object":
            heads = [*heads, grammar.next_object]
        start = yield from self._find(heads)
        if not (is_closed or start):
            raise Malformed
        return start

    def _sentence_goes_on(self, mid_sentence: bool) -> Wait[bool]:
        if not (found := (yield from self.source.peek(_SAME_LINE))):
            return False
        space, character = found.groups()
        return mid_sentence or character in _GOES_ON or bool(space and character.islower())

    def _skip_rest(self, grammar: Grammar) -> Wait[None]:
        """After a fault in a call's arguments, the rest of them is still no place to find a call."""
        source = self.source
        if not (self._in_arguments and grammar.syntax.closers):
            return
        self.report.mute()
        while True:
            source.read_to(grammar.closer_finder)
            if source.next:
                if (yield from source.match(grammar.closer)):
                    return
                source.at += 1
            elif source.ended:
                return
            else:
                yield

    def _call(self, grammar: Grammar, head: re.Match[str]) -> Wait[None]:
        source, write, syntax = self.source, self.report.write, grammar.syntax
        if syntax.arguments == "object":
            return (yield from self._object(grammar))
        fields = head.groupdict()
        id = FIELD.sub(lambda field: fields.get(field[1], ""), syntax.id) if syntax.id else fields.get("id")
        schema = self._start(fields["name"], id)
        self._in_arguments = True
        if syntax.arguments == "tags":
            yield from Tags(source, write, grammar).arguments(schema)
        elif syntax.arguments == "python":
            yield from Literals(source, write, python=True).members("()", 1, schema)
        else:
            quote = syntax.quote if syntax.arguments == "unquoted" else None
            yield from Literals(source, write, quote=quote).members("{}", 1, schema)
        self._in_arguments = False

    def _start(self, name: Any, id: Any) -> Schema:
        if tool := self._tool(name):
            self.report.start(tool, id if isinstance(id, str) else None)
        else:
            self.report.mute()
        schema = self._offered.get(tool or "")
        return Schema([schema], schema)

    def _object(self, grammar: Grammar) -> Wait[None]:
        """A call that is one object. With any other key it is something else, such as a definition."""
        source, report = self.source, self.report
        yield from source.expect("{")
        name = id = None
        has_arguments = is_out = False
        held: list[str] = []  # Arguments that came before the name.
        while (yield from source.skip_space()) != "}":
            if not (found := (yield from source.match(grammar.key))):
                raise Malformed
            key = found["key"]
            if key in grammar.argument_keys and not has_arguments:
                has_arguments = True
                if name is None:
                    yield from self._arguments(source, held.append, ANY)
                else:
                    yield from self._arguments(source, report.write, self._start(name, id))
                    is_out = True
            elif key in grammar.name_keys and name is None:
                name = (yield from self._small_value()) or ""
            elif key in grammar.id_keys:
                # Some models count their calls from 0 in each turn, which makes no id.
                value = yield from self._small_value()
                id = None if key == grammar.syntax.id_key and str(value).isdigit() else value
            elif key != "type" or (yield from self._small_value()) != "function":
                raise Malformed
            if (yield from source.skip_space()) != "}":
                yield from source.expect(",")
        source.at += 1
        if name is None or (grammar.syntax.bare and not has_arguments):
            raise Malformed
        if not is_out:
            arguments = Source("".join(held) or "{}", ended=True)
            yield from self._arguments(arguments, report.write, self._start(name, id))

    def _arguments(self, source: Source, write: Write, schema: Schema) -> Wait[None]:
        """An object, or null, or a string that holds an object, as the chat API has them."""
        self._in_arguments = True
        if (yield from source.skip_space()) != "{":
            if not isinstance(text := (yield from self._small_value()), str | None):
                raise Malformed
            source = Source(text or "{}", ended=True)
        yield from Literals(source, write).members("{}", 1, schema)
        if source is not self.source and (yield from source.skip_space()):
            raise Malformed
        self._in_arguments = False

    def _small_value(self) -> Wait[Any]:
        """A string, a number or a constant."""
        if (yield from self.source.skip_space()) in ("{", "["):
            raise Malformed
        pieces: list[str] = []
        yield from Literals(self.source, pieces.append).value(1)
        return json.loads("".join(pieces))
