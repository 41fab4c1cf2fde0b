"""One upstream call, with its choices separated and, if there are limits, watched."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from msgspec.structs import replace

from thinkwire.core.at_once import AT_ONCE
from thinkwire.core.errors import ApiError
from thinkwire.core.events import Delta
from thinkwire.core.request import Request
from thinkwire.pipeline.plan import Outset, prepare
from thinkwire.pipeline.start_call import dial
from thinkwire.reasoning.cap.limits import ThinkingLimits
from thinkwire.reasoning.cap.monitor import Grammar, Monitor, Verdict
from thinkwire.reasoning.repair.trapped_answer import TrappedAnswer
from thinkwire.reasoning.separate.separator import Separator
from thinkwire.upstreams.call import Call
from thinkwire.upstreams.http.errors import broken
from thinkwire.upstreams.model import Model

_USAGE_SECONDS = 2
# Fewer deltas than this are separated faster one by one.
_RUN = 8


class Leg:
    def __init__(
        self, request: Request, model: Model, caps: ThinkingLimits | None = None, grammar: Grammar = "now"
    ) -> None:
        # After `start`, as the upstream got it.
        self.request = request
        self.model = model
        self.caps = caps or ThinkingLimits()
        self.choices: dict[int, Separator] = {}
        # The choices that thinkwire ended. Whatever more the upstream sends for them is dropped.
        self.verdicts: dict[int, Verdict] = {}
        self.call: Call | None = None
        # Await it before each `take`.
        self.arrival: Callable[[], Awaitable[None]] = _at_once
        self.first_read = 0.0
        # A deadline that passed before the model was known to think.
        self.overdue: Verdict | None = None
        self._grammar = grammar
        self._watched = self.caps.watched or grammar != "now"
        self._outset: Outset | None = None
        # Choices whose verdict came with the upstream's own finish. Its usage is then worth reading on for.
        self._ended_anyway: set[int] = set()
        self._traps: dict[int, TrappedAnswer] = {}
        self._watches: dict[int, Monitor] = {}
        self._error: ApiError | None = None

    async def start(self, *, stream: bool) -> None:
        request = self.request
        if self.caps.stops:
            request.notes.adapted |= {"stop"} & {*self.model.dialect.refuses}
            request = replace(
                request, fields={key: value for key, value in request.fields.items() if key != "stop"}
            )
        self._outset = outset = await prepare(request, self.model)
        self.request = outset.request
        stream |= outset.needs_stream or self.caps.watched or self._grammar == "later"
        self.call = await dial(outset.request, self.model, stream=stream, optional=outset.optional)
        self.arrival = self.call.arrival
        if self.model.dialect.budget_field in self.model.refused:
            self.caps = replace(self.caps, native=False)

    @property
    def abandoned(self) -> bool:
        """Whether thinkwire has cut a choice short, and no other is still wanted from this call."""
        return bool(self.verdicts.keys() - self._ended_anyway) and all(
            index in self.verdicts or (index in self.choices and self.choices[index].finish)
            for index in range(self.request.choices)
        )

    async def read(self) -> list[Delta] | None:
        await self.arrival()
        return self.take()

    def take(self) -> list[Delta] | None:
        """The separated deltas of one socket read, or None at the end."""
        assert self.call
        if self._error:
            raise self._error
        out: list[Delta] = []
        try:
            deltas = self.call.take()
            if deltas is None:
                return None
            if len(deltas) > _RUN and self._fed_as_run(deltas):
                return deltas
            for delta in deltas:
                choice = self.choices.get(delta.choice) or self._add_choice(delta)
                if self._watched or self._traps or self.verdicts:
                    self._step(choice, delta, out)
                else:
                    choice.feed(delta, out)
        except ApiError as error:
            self._error, self.arrival = error, _at_once
            out += self.flush()
        return out

    async def read_to_usage(self) -> None:
        """After a stop string, where only the usage tells what is charged. The end is usually near."""
        if set(self.verdicts.values()) == {"stopped"} and not any(
            one.tokens for one in self.choices.values()
        ):
            with suppress(TimeoutError, ApiError):
                async with asyncio.timeout(_USAGE_SECONDS):
                    while await self.read() is not None:
                        pass

    def flush(self) -> list[Delta]:
        """All text that was held back, once no more will be read."""
        out: list[Delta] = []
        for index, choice in self.choices.items():
            if self.verdicts.get(index) not in ("stopped", "suppressed"):
                for holder in (self._watches.get(index), self._traps.get(index), choice):
                    if holder:
                        holder.flush(out)
        return [delta for delta in out if not (delta.answer and delta.choice in self.verdicts)]

    def close(self) -> None:
        if self.call:
            self.call.close()
        for choice in self.choices.values():
            if choice.thought and self.request.thought is None:
                self.model.thinks, self.model.engine_splits = True, choice.engine_split

    def _fed_as_run(self, deltas: list[Delta]) -> bool:
        choice = self.choices.get(deltas[0].choice)
        return bool(
            choice and not (self._watched or self._traps or self.verdicts) and choice.feed_run(deltas)
        )

    def _step(self, choice: Separator, delta: Delta, out: list[Delta]) -> None:
        index = choice.choice
        if index in self.verdicts:
            return
        if delta.finish:
            self._ended_anyway.add(index)
        if (
            delta.answer.strip()
            and not choice.fed
            and self._outset
            and self._outset.thinks_before_json(delta.answer)
        ):
            choice.open_block()
        deltas: list[Delta] = []
        thinking = choice.feed_and_measure(delta, deltas)
        if (trap := self._traps.get(index)) and trap.holding:
            deltas = trap.feed(deltas)
            if trap.freed:
                choice.disown_thinking()
        if (watch := self._watches.get(index)) and (verdict := watch.check(deltas, thinking)):
            self.verdicts[index] = verdict
        elif self.overdue and thinking and not (choice.answered or choice.finish):
            self.verdicts[index] = self.overdue
        out += deltas

    def _add_choice(self, first: Delta) -> Separator:
        assert self.call and self._outset
        index = first.choice
        self.first_read = self.first_read or time.monotonic()
        if not 0 <= index < self.request.choices:
            raise broken(self.model.client.name, f"sent choice {index}, which was not asked for")
        self.choices[index] = choice = self._outset.separator(first, whole=self.call.whole)
        if trap := self._outset.trap(index, whole=self.call.whole):
            self._traps[index] = trap
        if self._watched:
            opener = self._outset.opener_tokens(choice)
            self._watches[index] = Monitor(
                choice, self.caps, self._grammar, opener, thinks=bool(self.model.thinks)
            )
        return choice


def _at_once() -> Awaitable[None]:
    return AT_ONCE
