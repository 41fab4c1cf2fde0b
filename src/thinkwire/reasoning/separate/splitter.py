"""Split a model's output into thinking and answer, as it arrives."""

import re
from itertools import groupby

import msgspec

from thinkwire.profiles.format import Format
from thinkwire.reasoning.separate.prose import LOOKAHEAD, Prose, continues_sentence
from thinkwire.reasoning.separate.states import Action, Rule, State, compile_states


class Thinking(msgspec.Struct, frozen=True, gc=False):
    """A piece of the thinking. Never empty."""

    text: str


class Answer(msgspec.Struct, frozen=True, gc=False):
    """A piece of the answer. Never empty."""

    text: str


_ALWAYS = re.compile("").search


class Machine:
    """The splitter of one output. How the text is cut into chunks never changes the result.

    `spans` has the character offsets, into all the text fed, of each block that holds more than
    whitespace. `done` says that all further text is answer, as it is. Where no thinking is
    `expected`, an opener that is the first word of a sentence is part of the answer.
    """

    __slots__ = (
        "_event", "_expected", "_format", "_gap", "_needs_scan", "_offset", "_partial", "_pieces", "_prose",
        "_span_start", "_state", "_states", "done", "in_thinking", "saw_marker", "spans",
    )  # fmt: skip

    def __init__(self, format: Format, opened: bool, *, expected: bool = True) -> None:
        self.spans: list[tuple[int, int]] = []
        self.saw_marker = False
        self._format = format
        self._expected = expected
        self._prose = Prose()  # The text since the last marker that was meant.
        self._states = compile_states(format)
        self._offset = 0  # Of the first character that is not yet scanned.
        self._span_start = 0
        self._partial = ""  # What may be the start of a marker. It is short, and is scanned again.
        self._gap: list[str] = []  # Scanned text that is kept or dropped depending on what follows.
        self._pieces: list[Thinking | Answer] = []
        self._event: type[Thinking | Answer] = Answer
        self._enter(self._states.opened if opened else self._states.start)

    def feed(self, text: str) -> list[Thinking | Answer]:
        """Return the pieces that are now known to be thinking or answer."""
        if self._needs_scan(text) is None and text:
            self._offset += len(text)
            if not self.done:
                self._prose.add(text)
            return [self._event(text)]
        self._scan(self._partial + text, last=False)
        return self._take_events()

    def passes_thinking(self, text: str) -> bool:
        """Whether `feed` would return the text unchanged, as thinking."""
        return self._event is Thinking and not (
            self._partial or self._state.otherwise or self._state.search(text)
        )

    def finish(self) -> list[Thinking | Answer]:
        """The events for whatever was held back. A partial marker is text after all."""
        self._scan(self._partial, last=True)
        state = self._state
        self._end_span(self._offset)
        if state.thinking or state is self._states.tail:
            self._drop("")
        else:
            self._release_gap()
        self._enter(self._states.verbatim)
        return self._take_events()

    def _scan(self, text: str, *, last: bool) -> None:
        position = 0
        while True:
            state = self._state
            found = (state.search_last if last else state.search)(text, position)
            stop = found.start() if found else len(text)
            if stop > position:
                if state.otherwise:
                    self._gap.append(text[position:stop])
                else:
                    self._add_text(text[position:stop])
            position = stop
            if found is None:
                break
            rule = state.rules[found.lastindex - 1] if found.lastindex else None
            is_text = not found[0]
            if rule and not self._expected and state is self._states.start and rule.target.thinking:
                after = text[found.end() : found.end() + LOOKAHEAD]
                if len(after) < LOOKAHEAD and not last:
                    break
                is_text = continues_sentence(after)
            if rule and rule.unless and not state.otherwise and rule.unless(self._prose):
                self._add_text(found[0])
                position = found.end()
            elif rule and not is_text:
                position += self._follow(rule, found[0], self._offset + stop)
            elif state.otherwise and is_text:
                self._restore_opener()
                self._enter(state.otherwise)
                self._release_gap()
            else:
                break
        self._offset += position
        self._partial = text[position:]
        self._needs_scan = _ALWAYS if self._partial else self._state.needs_scan

    def _add_text(self, text: str) -> None:
        self._prose.add(text)
        self._pieces.append(self._event(text))

    def _follow(self, rule: Rule, marker: str, offset: int) -> int:
        """Act on a marker. Returns how much of it is used up."""
        action, target, self.saw_marker = rule.action, rule.target, True
        self._prose = Prose()
        if action is Action.HEADER:
            target = self._states.after_header(marker)
            action = Action.KEEP if target is self._states.tool else Action.DROP
        if not target.thinking:
            self._restore_opener()
        self._end_span(offset)

        if action is Action.REREAD:
            marker = ""
        if action is Action.HOLD:
            if marker in self._gap:  # Of two equal closers, only the second can be the real one.
                self._release_gap()
            self._gap.append(marker)
        elif action is Action.KEEP:
            if self._state is self._states.start:
                self._release_gap()
            self._drop("")
            self._pieces.append(Answer(marker))
        else:
            self._drop(marker)
        self._span_start = offset + len(marker)
        self._enter(target)
        return len(marker)

    def _enter(self, state: State) -> None:
        self._state = state
        self._needs_scan = state.needs_scan
        self._event = Thinking if state.thinking and not self._format.inline else Answer
        self.in_thinking = state.thinking
        self.done = state.final

    def _end_span(self, offset: int) -> None:
        if self._state.thinking and not self._state.otherwise:
            self.spans.append((self._span_start, offset))

    def _restore_opener(self) -> None:
        """Inline thinking needs the opener that was in the prompt."""
        if self._format.inline and self._state is self._states.opened:
            self._pieces.append(Answer(self._format.openers[0]))

    def _release_gap(self) -> None:
        if text := "".join(self._gap):
            self._pieces.append(self._event(text))
        self._gap.clear()

    def _drop(self, marker: str) -> None:
        """Drop a marker and the gap before it, unless the format leaves all text in the answer."""
        if self._format.inline:
            self._gap.append(marker)
            self._release_gap()
        self._gap.clear()

    def _take_events(self) -> list[Thinking | Answer]:
        pieces, self._pieces = self._pieces, []
        if len(pieces) < 2:
            return pieces
        return [kind("".join(piece.text for piece in run)) for kind, run in groupby(pieces, type)]


def infer_opened(format: Format, raw: str) -> bool:
    """Whether the prompt opened the block, judged by the first marker of a complete output."""
    # A marker that also ends an answer proves nothing, unless it is the format's own closer.
    closers = format.closers[:1] + tuple(m for m in format.closers if m not in format.answer_closers)
    others = format.openers + (format.headers.ends if format.headers else ())
    unopened: tuple[str, ...] = ()
    if format.special_tokens and format.answer_openers:
        others, unopened = others + format.answer_openers, format.answer_closers
    first = re.search(f"({format.pattern(closers)})|{format.pattern(others + unopened)}", raw)
    if first and first[1]:
        return True
    if first and first[0] in unopened:  # The prompt opened the answer's wrapper instead.
        return False
    return format.default_opened()
