"""One assistant turn: a call to the upstream, and a second for each choice that still owes an answer."""

import asyncio
import time
from contextlib import suppress

from msgspec.structs import replace

from thinkwire.core.errors import ApiError
from thinkwire.core.events import Delta, Ending, Summary, Usage
from thinkwire.core.request import Request
from thinkwire.pipeline.answer import Send, answer
from thinkwire.pipeline.call import Leg
from thinkwire.pipeline.summary import add_answers, summarize
from thinkwire.reasoning.cap.limits import ThinkingLimits
from thinkwire.reasoning.cap.monitor import Grammar
from thinkwire.upstreams.model import Model

_SLOT_TOKENS = 3
# llama.cpp also looks for a closed connection every second, however slow its tokens are.
_SLOT_SECONDS = 1.5


def as_choice(index: int, send: Send) -> Send:
    async def relabel(deltas: list[Delta]) -> None:
        for delta in deltas:
            delta.choice = index
        await send(deltas)

    return relabel


def one_choice(request: Request, index: int) -> Request:
    fields = {key: value for key, value in request.fields.items() if key != "n"}
    if type(fields.get("seed")) is int:
        fields["seed"] += index  # With one seed, every choice would be the same.
    return replace(request, choices=1, fields=fields)


class Turn:
    def __init__(
        self, request: Request, model: Model, caps: ThinkingLimits, grammar: Grammar, send: Send
    ) -> None:
        self._request = request
        self._model = model
        self._caps = caps
        self._send = send
        self.legs: list[Leg] = []
        # False where there would be no way to an answer after a cut.
        self.stoppable = True
        self._leg = self._new_leg(grammar)
        # Set while waiting for the upstream's headers, when there is no connection to close yet.
        self._dialing: asyncio.Timeout | None = None
        self._reading = True

    async def run(self) -> Summary:
        seconds = self._caps.seconds
        timer = asyncio.get_running_loop().call_later(seconds, self.end_thinking, "time") if seconds else None
        wasted = []
        try:
            if self._caps.skips:
                self._leg.verdicts = dict.fromkeys(range(self._request.choices), "budget")
            else:
                await self._relay()
            if "suppressed" in self._leg.verdicts.values():
                wasted.append(await summarize(self._leg))
                self._leg = self._new_leg("later")
                await self._relay()
        finally:
            self._reading = False
            if timer:
                timer.cancel()
        leg = self._leg
        summary = await summarize(leg)
        if leg.verdicts:
            await self._let_slot_free()
            answers = [
                await self._answer(index, summary)
                for index, verdict in leg.verdicts.items()
                if verdict != "stopped"
            ]
            await add_answers(summary, leg, answers, [one.usage for one in wasted if one.usage])
        return summary

    def end_thinking(self, why: Ending) -> bool:
        """Cut every choice that has not begun its answer. False if there is none."""
        leg = self._leg
        if not (self._reading and self.stoppable):
            return False
        if not (self._model.thinks or any(one.thought for one in leg.choices.values())):
            leg.overdue = why if why == "time" else leg.overdue
            return False
        thinking = [
            index
            for index in range(self._request.choices)
            if index not in leg.verdicts
            and not (
                (choice := leg.choices.get(index)) and (choice.answered or choice.closed or choice.finish)
            )
        ]
        leg.verdicts |= dict.fromkeys(thinking, why)
        if thinking and leg.abandoned:
            if self._dialing:
                self._dialing.reschedule(0)
            else:
                leg.close()
        return bool(thinking)

    def _new_leg(self, grammar: Grammar) -> Leg:
        request = self._request
        if grammar == "later":
            fields = {key: value for key, value in request.fields.items() if key != "response_format"}
            # The tools stay, so that the prompt is the one that the second call will have.
            request = replace(
                request, fields=fields | ({"tool_choice": "none"} if request.forces_tool else {})
            )
        self.legs.append(Leg(request, self._model, self._caps, grammar))
        return self.legs[-1]

    async def _relay(self) -> None:
        leg = self._leg
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(None) as self._dialing:
                    await leg.start(stream=self._request.stream)
            self._dialing = None
            while not (leg.verdicts and leg.abandoned):
                await leg.arrival()
                if (deltas := leg.take()) is None:
                    break
                if deltas:
                    await self._send(deltas)
            await leg.read_to_usage()
        except ApiError:
            if not leg.abandoned:
                raise
        finally:
            self._dialing = None
            leg.close()
        if leg.verdicts and (held := leg.flush()):
            await self._send(held)

    async def _let_slot_free(self) -> None:
        """An engine notices a cancelled call a token or two late. Until then, the cached slot is taken."""
        leg = self._leg
        tokens = max((choice.tokens for choice in leg.choices.values()), default=0)
        if (
            self._model.dialect.cache_per_slot
            and leg.abandoned
            and tokens > 1
            and set(leg.verdicts.values()) != {"stopped"}
        ):
            await asyncio.sleep(
                min(_SLOT_TOKENS * (time.monotonic() - leg.first_read) / (tokens - 1), _SLOT_SECONDS)
            )

    async def _answer(self, index: int, first: Summary) -> list[Usage]:
        choice = self._leg.choices.get(index)
        thinking = choice.thinking_text() if choice else ""
        send = as_choice(index, self._send)
        request = one_choice(self._request, index)
        if most := request.max_tokens:
            alone = self._request.choices == 1 and first.usage
            left = most - (alone.completion if alone else choice.generated() if choice else 0)
            if left < 1:
                await send([Delta(finish="length")])
                return []
            limits = {key: left for key in ("max_tokens", "max_completion_tokens") if request.fields.get(key)}
            request.fields |= limits
        inline = bool(choice and choice.machine and choice.format.inline and choice.ended_inside)
        if (phrase := self._caps.phrase) and thinking and self._leg.verdicts[index] != "model":
            phrase = phrase if thinking[-1].isspace() or phrase[0].isspace() else f"\n\n{phrase}"
            await send([Delta(answer=phrase) if inline else Delta(thinking=phrase)])
            thinking += phrase
        if inline:
            await send([Delta(answer=self._model.format.closing)])
        return await answer(replace(request, thought=thinking), self._model, self._caps, send, self.legs)
