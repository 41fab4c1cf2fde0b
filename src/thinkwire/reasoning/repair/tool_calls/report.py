"""Gather the parser's events, and keep a call's text until it is known to be one."""

import re
from itertools import groupby

from thinkwire.reasoning.repair.tool_calls.events import Arguments, CallEnd, CallStart, Event, NotACall, Text
from thinkwire.reasoning.repair.tool_calls.source import Source

_FROM_NEWLINE = re.compile(r"[\r\n].*|\Z", re.DOTALL)


class Report:
    """What has been read from `source` and not yet taken from it is a draft, to `keep` or to `give_back`."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._ready: list[Event] = []
        self._held: list[Event] = []
        self._announced = False
        # Whitespace that goes with a call if one follows.
        self._gap: list[str] = []
        # Whether there was prose since the start or the last call, and whether there was such a call.
        self._begun = self._after_call = False
        # The draft's events wait for its verdict.
        self.holds = False
        # The draft is known to be text, which is read only to find its end.
        self.muted = False
        # Where in the source the last text ended, and how much has gone into calls since.
        self.text_end = 0
        self._in_calls = 0

    @property
    def is_in_prose(self) -> bool:
        return self._begun and not self._gap

    def prose(self, text: str) -> None:
        if body := text.rstrip():
            self._say(body)
        space = text[len(body) :]
        if self._begun and not self._gap:
            newline = _FROM_NEWLINE.search(space)
            assert newline
            self._say(space[: newline.start()])
            space = newline[0]
        if space:
            self._gap.append(space)

    def start(self, name: str, id: str | None) -> None:
        if not self.muted:
            (self._held if self.holds else self._ready).append(CallStart(name, id))
            self._announced |= not self.holds

    def write(self, piece: str) -> None:
        if piece and not self.muted:
            (self._held if self.holds else self._ready).append(Arguments(piece))

    def end(self) -> None:
        """The call is whole, but what follows may yet show that it was only mentioned."""
        if not self.muted:
            self._held.append(CallEnd())
            self.holds = True

    def mute(self) -> None:
        self.give_back()
        self.muted = True

    def keep(self) -> None:
        if self.muted:
            self.give_back()
            return
        self._in_calls += sum(map(len, self._gap)) + len(self._source.take())
        self._ready += self._held
        self._gap.clear()
        self._begun, self._after_call = False, True
        self._reset()

    def give_back(self) -> None:
        self._say(self._source.take(), NotACall if self._announced else Text)
        self._reset()

    def finish(self) -> None:
        if self._gap and (self._begun or not self._after_call):
            self._say(self._gap.pop())

    def take(self) -> list[Event]:
        if self.muted:
            self._say(self._source.take())
        events, self._ready = self._ready, []
        if len(events) < 2:
            return events
        joined: list[Event] = []
        for kind, run in groupby(events, type):
            if kind is Text:
                joined.append(Text("".join(event.text for event in run if isinstance(event, Text))))
            elif kind is Arguments:
                joined.append(
                    Arguments("".join(event.piece for event in run if isinstance(event, Arguments)))
                )
            else:
                joined += run
        return joined

    def _say(self, text: str, kind: type[Text | NotACall] = Text) -> None:
        if text:
            text = "".join(self._gap) + text
            self._ready.append(kind(text))
            self.text_end += self._in_calls + len(text)
            self._in_calls = 0
            self._gap.clear()
            self._begun = True

    def _reset(self) -> None:
        self._held = []
        self._announced = self.holds = self.muted = False
