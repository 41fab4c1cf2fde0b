"""The doctor's small requests, sent the way that the gateway sends a client's."""

import asyncio
import dataclasses
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from thinkwire.apis.chat.decode import decode_request
from thinkwire.core.errors import ApiError
from thinkwire.core.events import Delta, Json, Summary
from thinkwire.core.request import Request
from thinkwire.pipeline import run as pipeline
from thinkwire.pipeline.call import Leg
from thinkwire.pipeline.carry import Carrier
from thinkwire.pipeline.summary import summarize
from thinkwire.upstreams.model import Model

# Limits on a reply: one that is to reach its answer, one that is to show how it thinks, and a mere start.
WHOLE, SHORT, START = 512, 48, 16
# Providers refuse a limit below their least budget for thinking, which is up to 1,024.
_HOSTED_LIMIT = 2048
TIMEOUT_SECONDS = 180

_QUESTION = "I have 17 pens and give away 8. How many are left?"
THINKING = (
    "There were seventeen pens at the start, and eight of them were given away. To find how many are left "
    "I take eight from seventeen, and that leaves nine. As a check, nine and eight make seventeen again."
)
_TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "count_pens",
            "description": "Count the pens.",
            "parameters": {"type": "object", "properties": {}},
        },
    }
]
# Mistral takes only ids of nine letters and digits.
_CALL = {"id": "call00001", "type": "function", "function": {"name": "count_pens", "arguments": "{}"}}


class Reply(Struct):
    thinking: str
    answer: str
    finish: str | None
    summary: Summary
    # The gateway would tell the client that it could not obey the switch.
    ignored: bool

    @property
    def prompt_tokens(self) -> int:
        return self.summary.usage.prompt if self.summary.usage else 0

    @property
    def thought(self) -> bool:
        return bool(self.thinking or self.summary.thought)


def hosted(model: Model) -> bool:
    return bool(model.dialect.key_variable)


def refused(error: ApiError) -> bool:
    """Whether the fault is in the request, and not in the server or the way there."""
    return error.status in (400, 422)


def with_dialect(model: Model, keys: Json) -> Model:
    return dataclasses.replace(model, dialect=replace(model.dialect, **keys))


def with_options(model: Model, keys: Json) -> Model:
    return dataclasses.replace(model, options=replace(model.options, **keys))


def question(model: Model, limit: int, *, think: bool = True) -> Request:
    dialect = model.dialect
    body: Json = {
        "model": model.name,
        "messages": [{"role": "user", "content": _QUESTION}],
        "stream": True,
        "max_tokens": _HOSTED_LIMIT if hosted(model) else limit,
    }
    if dialect.identify:
        body["temperature"] = 0  # Local engines all take it, and two runs then agree.
    if dialect.controls_as_sent or not (hosted(model) or dialect.stream_usage):
        body["stream_options"] = {"include_usage": True}
    if not think:
        body["reasoning_effort"] = "none"
    elif not dialect.controls_as_sent:
        body["reasoning"] = {"enabled": True}
    return decode_request(body)


def tool_turn(model: Model, thinking: str, *, tools: bool) -> Request:
    """The second request of a tool loop, from a client that sends back what the gateway gave it."""
    request = question(model, 1)
    kept = {"reasoning": thinking, "reasoning_content": thinking}
    request.messages += [
        {"role": "assistant", "content": "", "tool_calls": [_CALL]} | kept,
        {"role": "tool", "tool_call_id": _CALL["id"], "content": "9"},
    ]
    if tools:
        request.fields["tools"] = _TOOLS
    return request


class TooSlow(ApiError):
    """The upstream gave no text in the time that a probe has."""


class Asker:
    """Sends requests that each have `seconds`."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds

    async def ask(self, request: Request, model: Model) -> Reply:
        """Through the whole pipeline, with no store."""
        deltas: list[Delta] = []

        async def send(batch: list[Delta]) -> None:
            deltas.extend(batch)

        with suppress(TimeoutError):
            async with asyncio.timeout(self._seconds):
                request.messages = await Carrier(request, model, None, b"").repaired_history()
                summary = await pipeline.run(request, model, send)
                return _reply(request, deltas, summary)
        raise self._too_slow(model)

    async def ask_once(self, request: Request, model: Model) -> Reply:
        """In one call, so that no second try hides what the upstream did. A slow reply is taken as it is."""
        leg, deltas = Leg(request, model), []
        try:
            async with asyncio.timeout(self._seconds):
                await leg.start(stream=True)
                while (batch := await leg.read()) is not None:
                    deltas += batch
        except TimeoutError:
            if not any(delta.thinking or delta.answer for delta in deltas):
                raise self._too_slow(model) from None
            deltas.append(Delta(finish="length"))
        finally:
            leg.close()
        return _reply(request, deltas, await summarize(leg))

    def _too_slow(self, model: Model) -> TooSlow:
        problem = f"did not finish a short reply in {self._seconds:g} seconds"
        return TooSlow(504, f"The upstream {model.client.name!r} {problem}.", code="upstream_timeout")


def _reply(request: Request, deltas: list[Delta], summary: Summary) -> Reply:
    return Reply(
        "".join(delta.thinking for delta in deltas),
        "".join(delta.answer for delta in deltas).strip(),
        next((delta.finish for delta in deltas if delta.finish), None),
        summary,
        bool(request.notes.ignored),
    )
