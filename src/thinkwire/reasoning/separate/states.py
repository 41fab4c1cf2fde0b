"""Compile a format into the states and transitions that the splitter walks."""

import re
from collections.abc import Callable, Iterable
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from thinkwire.profiles.format import MAX_SUFFIX, SUFFIX_CHARACTER, Format, Headers
from thinkwire.reasoning.separate.prose import Prose

# Text that runs longer than this without ending a header was no header.
MAX_HEADER = 256


class Action(Enum):
    """What becomes of a marker."""

    DROP = auto()
    KEEP = auto()  # It is part of the answer.
    REREAD = auto()  # It is left for the next state.
    HOLD = auto()  # It is dropped, unless more of the answer follows and shows it to be a quote.
    HEADER = auto()  # Its text picks the next state.


class Rule(NamedTuple):
    """A marker that leads out of a state."""

    action: Action
    target: "State"
    pattern: str
    partial: str  # A pattern for a text that ends in what may yet become the marker.
    initials: str
    # The marker is only text where this holds of what came before it.
    unless: Callable[[Prose], bool] | None = None


class State:
    """A place in the output, and the markers that lead out of it.

    A state with an `otherwise` is a gap: it takes only whitespace and markers, and other text leads there.
    """

    def __init__(self, *, thinking: bool = False, otherwise: "State | None" = None) -> None:
        self.thinking = thinking
        self.otherwise = otherwise
        self.set_rules([])

    def set_rules(self, rules: list[Rule]) -> None:
        self.rules = rules
        self.final = not rules and self.otherwise is None
        # An empty group ends each rule's branches, so `lastindex` names the rule. A group around them
        # would cost `re` its fast scan for a first character.
        complete = [f"{rule.pattern}()" for rule in rules]
        other = [r"(?=\S)"] if self.otherwise else []
        # A partial marker goes first: until more text comes, a shorter marker inside it cannot be trusted.
        self.search = _any_of([*(rule.partial for rule in rules), *complete, *other]).search
        self.search_last = _any_of([*complete, *other]).search
        initials = re.escape("".join(sorted({c for rule in rules for c in rule.initials})))
        self.needs_scan = _any_of([""] if self.otherwise else [f"[{initials}]"] if rules else []).search


class States:
    """All the states of one format."""

    def __init__(self, format: Format) -> None:
        self._format = format
        self.verbatim = State()
        # `wrapped` is an answer that a closer may end, and `tail` is the gap after that closer.
        self.wrapped = State()
        self.tail = State(otherwise=self.wrapped)
        self.tool = State()
        # A wrapper of special tokens may have been opened by the prompt, so its closer is always sought.
        unwrapped = self.wrapped if format.special_tokens and format.answer_closers else self.verbatim
        answer = State() if format.reopens else unwrapped
        self._after = State(otherwise=answer) if format.answer_openers or format.headers else answer

        self.blank = self._block(format.closers)
        blocks = [self._block((closer,)) for closer in format.closers] if format.paired else None
        opening = [
            rule
            for index, opener in enumerate(format.openers)
            for rule in self._on([opener], Action.DROP, blocks[index] if blocks else self.blank)
        ]
        header = self._on_header(format.headers) if format.headers else []
        wrapping = header + self._on(format.answer_openers, Action.DROP, self.wrapped)
        unwrapping = self._on(format.answer_closers, Action.HOLD, self.tail)
        special_wrapping = wrapping + unwrapping if format.special_tokens else header
        stray = self._on(format.closers if format.drops_stray_closer else (), Action.DROP, self._after)

        self.start = State(otherwise=unwrapped)
        self.start.set_rules(opening + stray + special_wrapping)
        self.opened = State(thinking=True, otherwise=self.blank.otherwise)
        self.opened.set_rules(opening + header + self.blank.rules)
        # Where messages have headers, a quoted closer and header would move the rest of the answer.
        named = Prose.is_naming if format.headers else None
        self.wrapped.set_rules([rule._replace(unless=named) for rule in unwrapping])
        self.tail.set_rules(header + unwrapping + self._on(format.tool_markers, Action.KEEP, self.wrapped))
        self.tool.set_rules(self._on(format.answer_closers, Action.KEEP, self.tail))
        if format.reopens:
            answer.set_rules([rule._replace(unless=Prose.is_mentioning) for rule in opening])
        if self._after is not answer:
            self._after.set_rules(special_wrapping if format.special_tokens else wrapping)

    def after_header(self, header: str) -> State:
        headers = self._format.headers
        assert headers is not None
        if re.search(headers.tool, header):
            return self.tool
        return self.blank if re.search(headers.thinking, header) else self.wrapped

    def _block(self, closers: tuple[str, ...]) -> State:
        """The states inside a block. Returns the first, where it holds only whitespace so far."""
        format = self._format
        thinking = State(thinking=True)
        blank = State(thinking=True, otherwise=thinking)
        # A code fence does not hide a closer, because models leave fences open in their thinking.
        rules = self._on(closers, Action.DROP, self._after, Prose.is_quoting)
        rules += self._on(format.tool_markers + format.enders, Action.REREAD, self._after, Prose.is_naming)
        if format.pause:
            paused = State()
            paused.set_rules(self._on(format.pause[1:], Action.KEEP, blank))
            rules += self._on(format.pause[:1], Action.KEEP, paused, Prose.is_naming)
        thinking.set_rules(rules)
        blank.set_rules(rules)
        return blank

    def _on(
        self,
        markers: Iterable[str],
        action: Action,
        target: State,
        unless: Callable[[Prose], bool] | None = None,
    ) -> list[Rule]:
        rules = []
        for marker in sorted(markers, key=len, reverse=True):
            partial = _partial(marker)
            if self._format.takes_suffix(marker):
                partial += rf"|{re.escape(marker[:-1])}:{SUFFIX_CHARACTER}{{0,{MAX_SUFFIX}}}\Z"
            rules.append(Rule(action, target, self._format.pattern((marker,)), partial, marker[0], unless))
        return rules

    def _on_header(self, headers: Headers) -> list[Rule]:
        start, end = (f"(?:{'|'.join(map(re.escape, part))})" for part in (headers.starts, headers.ends))
        inside = f"(?:(?!{end})(?s:.))"
        pattern = f"(?:{start}{inside}{{0,{MAX_HEADER}}}+)?{end}"
        unended = rf"{start}{inside}{{0,{MAX_HEADER + max(map(len, headers.ends))}}}+\Z"
        partial = "|".join([*map(_partial, headers.starts + headers.ends), unended])
        return [Rule(Action.HEADER, self.wrapped, pattern, partial, "")]


@lru_cache(maxsize=256)
def compile_states(format: Format) -> States:
    return States(format)


def _partial(marker: str) -> str:
    """A pattern for a proper prefix of `marker` at the end of the text."""
    if len(marker) == 1:
        return "(?!)"
    rest = "".join(rf"(?:{re.escape(character)}|\Z)" for character in marker[1:-1])
    return rf"{re.escape(marker[0])}{rest}\Z"


def _any_of(patterns: list[str]) -> re.Pattern[str]:
    return re.compile("|".join(patterns) if patterns else r"\A(?!)")
