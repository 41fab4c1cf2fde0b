"""Read one output: pass its prose on, and parse each run of calls in it."""

import json
import re
from functools import cached_property
from io import StringIO
from typing import Any

from thinkwire.profiles.tool_syntax import FIELD, ToolSyntax
from thinkwire.profiles.tool_syntaxes import TOOL_RESULT, TURN_ENDS
from thinkwire.reasoning.tool_calls.broken import is_all_markup, is_example
from thinkwire.reasoning.tool_calls.grammar import Grammar, Grammars, Head
from thinkwire.reasoning.tool_calls.literals import Literals, Write
from thinkwire.reasoning.tool_calls.patterns import (
    END,
    GAP,
    MAX_NAME,
    Pattern,
    either,
    literal,
    optional,
    run,
    sequence,
)
from thinkwire.reasoning.tool_calls.quoting import Quoting, is_mid_sentence
from thinkwire.reasoning.tool_calls.report import Report
from thinkwire.reasoning.tool_calls.rules import Rules
from thinkwire.reasoning.tool_calls.schema import ANY, Schema, offered_tools
from thinkwire.reasoning.tool_calls.source import Malformed, Source, Wait
from thinkwire.reasoning.tool_calls.tags import Tags

Start = tuple[Grammar, re.Match[str]]

_NAMESPACE = "functions."
_TURN_END = optional(sequence(GAP, either(map(literal, TURN_ENDS))))
_NOTHING_MORE = sequence(_TURN_END, _TURN_END, GAP, END)
# The line goes on, and not with a marker or with JSON.
_SAME_LINE = Pattern(r" {0,8}+[^\s<\[{]", " {0,8}+")
_WORD = run(r"\w", 1)
_LINE_START = re.compile(r"\n {0,3}\Z")


class Reader:
    """`read` is one generator for the whole output, which yields when it needs more text."""

    def __init__(self, rules: Rules, grammars: Grammars) -> None:
        self.source = Source()
        self.report = Report(self.source)
        # The prose since the last call. It is looked at only when another seems to start.
        self.prose = StringIO()
        # Whether all that came has been passed on, and ended in prose.
        self.idle = False
        # The model may have made up a tool's result, so no later call counts.
        self.ignores_calls = False
        # There has been a call that was neither quoted nor part of a sentence.
        self.after_call = False
        self._rules = rules
        self._grammars = grammars
        self._headers = rules.format.headers if rules.format else None
        self._quoting = Quoting()
        self._in_arguments = False
        self._after_text = False
        # Of the latest call: whether its run of calls starts a line, and whether it names an offered tool.
        self._starts_line = True
        self._is_offered = False
        # Set only if the model meant that call: its syntax if it is malformed, and whether it ends the text.
        self.malformed: ToolSyntax | None = None
        self._is_last = False

    @cached_property
    def _offered(self) -> dict[str, Any]:
        return offered_tools(self._rules.tools)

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
        if start and self._rules.wants_json and start[0].syntax.arguments == "object":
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

    def ends_in_broken_call(self) -> bool:
        """Whether the text ends in a malformed call, or one to an unknown tool. Ask once, at its end."""
        call, prose = "".join(self.report.markup), self.prose.getvalue()
        if self._is_last:
            return not (self._is_offered or is_example(call))
        if self.malformed and is_all_markup(call + prose, self.malformed):
            return not is_example(call + prose)
        return prose.rstrip().endswith((">", "}", "]")) and self._ends_in_unread_call(prose)

    def _ends_in_unread_call(self, prose: str) -> bool:
        """Whether the prose ends in a call so malformed that the reader did not find its start."""
        if not (found := self._grammars.last_line_with_marker.match("\n" + prose)):
            return False
        at = found.start("marker") - 1
        call, self.prose = prose[at:], StringIO(prose[:at])
        if self._quoting.quotes_call_after(self._take_prose()) or self.ignores_calls or not self._starts_line:
            return False
        # With no readable start, only an offered tool's name shows that the markers are not just described.
        if is_example(call) or self._offered.keys().isdisjoint(re.findall(r"[\w.-]+", call)):
            return False
        syntaxes = {head.grammar.syntax for head in self._grammars.by_marker[found["marker"]]}
        return any(self._is_own(syntax) and is_all_markup(call, syntax) for syntax in syntaxes)

    def _is_own(self, syntax: ToolSyntax) -> bool:
        """An unknown model has no foreign syntaxes, and any that has a marker counts as its own."""
        foreign = self._rules.foreign
        return syntax not in foreign if foreign else not syntax.bare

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

    def _take_prose(self) -> str:
        """The prose since the last call. Any text after a call may be its result, in whatever form."""
        prose, self.prose = self.prose.getvalue(), StringIO()
        if prose.strip():
            self._after_text = True
            self.ignores_calls |= self.after_call or TOOL_RESULT.search(prose) is not None
        if self._after_text and (prose.strip() or "\n" in prose):
            self._starts_line = _LINE_START.search(prose) is not None
        return prose

    def _calls(self, first: Start) -> Wait[None]:
        """Read a run of calls. Quoted ones are parsed too, so that none is found in their arguments."""
        source, report, (grammar, _) = self.source, self.report, first
        prose, bare = self._take_prose(), grammar.syntax.bare
        quoted, mid_sentence = self._quoting.quotes_call_after(prose), is_mid_sentence(prose)
        is_text = quoted or self.ignores_calls or (self._after_text and grammar.syntax in self._rules.foreign)
        if is_text:
            self._give_up()
        is_meant = not is_text and self._starts_line and self._is_own(grammar.syntax)
        self._in_arguments, self.malformed = False, None
        # Text with no marker is taken for a call only once a complete one has been read.
        is_call = not bare
        start: Start | None = first
        try:
            while start:
                report.muted, report.markup, self._is_offered = is_text, [], False
                source.at += len(start[1][0])
                yield from self._call(*start)
                report.end_arguments()
                is_call = True
                start = yield from self._next(grammar)
                # With no marker, one call that does not count shows the others to be text.
                if bare and report.muted:
                    is_text = True
                    self._give_up()
                report.end()
        except Malformed:
            # With no marker, the text may be ordinary JSON unless it got as far as a tool's arguments.
            if is_meant and (not bare or (self._is_offered and self._in_arguments)):
                self.malformed = grammar.syntax
            report.abandon()
            if source.ended and report.calls and not bare:
                yield from self._leave_rest()
            else:
                self._give_up()
                if not (quoted or bare):
                    yield from self._skip_rest(grammar)
                report.end()
                self.after_call |= is_call and not quoted
        else:
            self._is_last = (yield from self._end_calls(grammar)) and is_meant and not bare
            is_mention = quoted or (mid_sentence and (yield from source.peek(_SAME_LINE)))
            self.after_call |= not is_mention
        report.muted = False

    def _end_calls(self, grammar: Grammar) -> Wait[bool]:
        """Read what may stand between the last complete call and the end of the turn."""
        source, report, bare = self.source, self.report, grammar.syntax.bare
        is_cut = source.ends_in(grammar.next_call) and not bare
        yield from source.close(grammar.section_closer)
        is_last = yield from source.match(_NOTHING_MORE)
        report.end()
        if is_last or not report.calls:
            return is_last is not None
        if is_cut or (self._is_message(grammar) and (yield from source.peek(_WORD))):
            yield from self._leave_rest()
        elif bare:
            self._give_up()
        return False

    def _give_up(self) -> None:
        """Treat this call and those before it as text. If there were any, no later call counts either."""
        self._after_text = True
        self.ignores_calls |= bool(self.report.calls)
        self.report.release()

    def _is_message(self, grammar: Grammar) -> bool:
        """Whether the call is a message of its own, whose closer is a token that ends the model's turn."""
        format = self._rules.format
        if not (format and format.headers) or self._after_text or self._rules.engine_split:
            return False
        return any(closer in format.answer_closers for closer in grammar.syntax.closers)

    def _leave_rest(self) -> Wait[None]:
        """The calls so far count, and all that follows them stays text."""
        source, self.report.muted = self.source, True
        source.at = len(source.text)
        while not source.ended:
            yield
            source.at = len(source.text)
        self.report.end()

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

    def _skip_rest(self, grammar: Grammar) -> Wait[None]:
        """Skip to the closer of a malformed call, so that no call is found inside its arguments."""
        source = self.source
        if not (self._in_arguments and grammar.syntax.closers):
            return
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
        tool, rules, report = self._tool(name), self._rules, self.report
        self._is_offered = tool is not None
        is_allowed = tool and (rules.allowed is None or tool in rules.allowed)
        if tool and is_allowed and not report.muted:
            report.start(tool, id if isinstance(id, str) else None)
        else:
            report.muted = True
        schema = self._offered.get(tool or "")
        return Schema([schema], schema)

    def _object(self, grammar: Grammar) -> Wait[None]:
        """Read a call that is one JSON object. One with an unknown key, such as a definition, is no call."""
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
