"""Get the answer for thinking that is over: continue the turn, or else ask again with thinking off."""

from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from thinkwire.core.errors import ApiError
from thinkwire.core.events import Delta, Usage
from thinkwire.core.jsontext import without
from thinkwire.core.request import Control, Notes, Request
from thinkwire.pipeline.call import Leg
from thinkwire.profiles.dialect import Continuation
from thinkwire.reasoning.cap.limits import ThinkingLimits
from thinkwire.reasoning.carry.history import take_thinking, text_of
from thinkwire.reasoning.repair.answer_filter import AnswerFilter
from thinkwire.upstreams.abilities import abilities
from thinkwire.upstreams.continuation import suitable
from thinkwire.upstreams.http.errors import broken
from thinkwire.upstreams.model import Model

Send = Callable[[list[Delta]], Awaitable[None]]

# How engines refuse a continuation. llama.cpp gives a template's failure as 500.
_REFUSALS = (400, 404, 422, 500)
# Characters of new thinking, after which another way is tried.
_MOST_HIDDEN = 200
# The client is to see those of its own prompt, from the first call.
_OF_THE_PROMPT = ("prompt_token_ids", "prompt_logprobs", "prompt_text")


async def answer(
    request: Request, model: Model, caps: ThinkingLimits, send: Send, legs: list[Leg]
) -> list[Usage]:
    """Send the answer to `request.thought` as choice 0. Each call joins `legs`, and its usage is returned."""
    spent: list[Usage] = []
    ways = await _ways(request, model)
    refuses_stops = "stop" in model.dialect.refused(thinking=True)
    request = _without_prefill(request, model)
    for at, way in enumerate(ways, 1):
        # After a closed block, stop strings can go upstream again: there is no thinking left for them to end.
        own_stops = (
            ThinkingLimits(stops=caps.stops, shows_stop=caps.shows_stop)
            if refuses_stops or not (way or model.stand_in)
            else None
        )
        leg = Leg(_asking(request, model, way), model, own_stops)
        legs.append(leg)
        try:
            try:
                await leg.start(stream=True)
            except ApiError as error:
                if at == len(ways) or error.status not in _REFUSALS:
                    raise
                continue
            answered = await _relay(leg, send, may_give_up=at < len(ways))
        finally:
            leg.close()
        assert leg.call
        generated = sum(choice.generated() for choice in leg.choices.values())
        spent.append(leg.call.summary().usage or Usage(completion=generated))
        if answered:
            return spent
    raise broken(model.client.name, "gave no answer after its thinking was ended", "no_answer")


async def _ways(request: Request, model: Model) -> list[Continuation | None]:
    """None is to ask again."""
    if model.stand_in:
        return [None]
    ways = suitable(request, model)
    can = await abilities(model, Control(enabled=False))
    can_switch = can.off is not None and not can.needs_opener
    return [None, *ways] if can_switch and not request.thought else [*ways, None]


def _without_prefill(request: Request, model: Model) -> Request:
    """Where the client itself began the block, its words become the start of the thinking."""
    if last := model.prefill(request):
        bare, begun = take_thinking(last, (model.format,))
        if not text_of(bare.get("content")).strip():
            fields = without(without(request.fields, "continue_final_message"), "add_generation_prompt")
            return replace(
                request,
                messages=request.messages[:-1],
                fields=fields,
                thought=f"{begun.text}{request.thought}",
            )
    return request


def _asking(request: Request, model: Model, way: Continuation | None) -> Request:
    # A continuation keeps the switch and the effort, which are part of the prompt that the engine has cached.
    off = model.dialect.off if isinstance(model.dialect.off, dict) else {}
    control = replace(request.control, budget=None) if way else Control(enabled=False, as_sent=off)
    return replace(request, continuation=way, control=control, notes=Notes())


def _filter(leg: Leg) -> AnswerFilter | None:
    """A grammar leaves no room for a marker, and where messages have headers a tool call needs its own."""
    model, format = leg.model, leg.model.format
    if leg.request.constrained or format.headers or format.inline or not model.split:
        return None
    return AnswerFilter(format, continued=leg.request.continuation is not None)


async def _relay(leg: Leg, send: Send, *, may_give_up: bool) -> bool:
    """Nothing is sent until an answer has begun, so that another way can still be tried."""
    waiting: list[Delta] = []
    settled, answer_filter = False, _filter(leg)
    while not leg.abandoned and (deltas := await leg.read()) is not None:
        for delta in deltas:
            for key in _OF_THE_PROMPT if delta.reply_fields else ():
                (delta.reply_fields or {}).pop(key, None)
            if answer_filter:
                delta.answer = answer_filter.feed(delta.answer, last=bool(delta.finish or delta.calls))
            settled = settled or bool(delta.answer.strip() or delta.calls)
            # More thinking would be over the limit.
            if not delta.thinking or delta.finish:
                delta.thinking, delta.details = "", None
                waiting.append(delta)
        hidden = answer_filter.hidden if answer_filter else 0
        if (choice := leg.choices.get(0)) and not settled:
            # No other way gets past a refusal, a content filter or the caller's own limit.
            ended = choice.finish not in (None, "stop") and not (choice.thought or hidden)
            settled = ended or (choice.answered and not choice.answer_chars)
            if may_give_up and hidden > _MOST_HIDDEN and not settled:
                return False
        if waiting and settled:
            await send(waiting)
            waiting = []
    if leg.abandoned:
        await leg.read_to_usage()
    return settled
