"""The doctor's small requests, sent the way that the gateway sends a client's."""

import asyncio
import dataclasses
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from thinkwire.apis.chat.decode import decode_request
from thinkwire.core.errors import ApiError
from thinkwire.core.events import Delta, Json, Summary
from thinkwire.core.request import Request
from thinkwire.pipeline.attempts import Attempts
from thinkwire.pipeline.carry import Carrier
from thinkwire.pipeline.driver import Driver
from thinkwire.profiles.dialect import Continuation
from thinkwire.reasoning.cap.limits import ThinkingLimits
from thinkwire.reasoning.continuations import answer_call
from thinkwire.reasoning.count.usage import summarize
from thinkwire.reasoning.plan import CallPlan
from thinkwire.reasoning.reply import Reply as Generated
from thinkwire.reasoning.turn import generate
from thinkwire.upstreams.continuation import with_prefill
from thinkwire.upstreams.model import Model
from thinkwire.upstreams.planning import planned

# Output limits: enough to reach an answer, enough to show how the model thinks, and a bare start.
FULL, SHORT, START = 512, 48, 16
# Providers reject a limit below their minimum thinking budget, which is up to 1,024.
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
    """What came of one probe."""

    thinking: str
    answer: str
    finish: str | None
    summary: Summary
    # The gateway would tell the client that it could not obey the switch.
    ignored: bool
    # The thinking came in a field of its own.
    engine_split: bool
    # It was read as thinking until it ended with no marker.
    misread: bool = False

    @property
    def prompt_tokens(self) -> int:
        return self.summary.usage.prompt if self.summary.usage else 0

    @property
    def thought(self) -> bool:
        return bool(self.thinking or self.summary.thought)


def hosted(model: Model) -> bool:
    return bool(model.profile.dialect.key_variable)


def with_dialect(model: Model, keys: Json) -> Model:
    return _with(model, dialect=replace(model.profile.dialect, **keys))


def with_options(model: Model, keys: Json) -> Model:
    return _with(model, options=replace(model.profile.options, **keys))


def _with(model: Model, **parts: Any) -> Model:
    return dataclasses.replace(model, profile=dataclasses.replace(model.profile, **parts))


def question(model: Model, limit: int, *, think: bool = True) -> Request:
    dialect = model.profile.dialect
    body: Json = {
        "model": model.profile.name,
        "messages": [{"role": "user", "content": _QUESTION}],
        "stream": True,
        "max_tokens": _HOSTED_LIMIT if hosted(model) else limit,
    }
    if dialect.identify:
        body["temperature"] = 0  # Every local engine accepts it, and it makes runs repeatable.
    if dialect.controls_as_sent or not (hosted(model) or dialect.stream_usage):
        body["stream_options"] = {"include_usage": True}
    if not think:
        body["reasoning_effort"] = "none"
    elif not dialect.controls_as_sent:
        body["reasoning"] = {"enabled": True}
    # A repair would hide the fault that is looked for.
    return replace(decode_request(body), repair=False)


def tool_turn(model: Model, thinking: str, *, tools: bool) -> Request:
    """The second request of a tool loop, from a client that sends back what the gateway gave it."""
    request = question(model, 1)
    kept = {"reasoning": thinking, "reasoning_content": thinking}
    request.messages += [
        {"role": "assistant", "content": "", "tool_calls": [_CALL]} | kept,
        {"role": "tool", "tool_call_id": _CALL["id"], "content": "9"},
    ]
    request.repair = True
    if tools:
        request.fields["tools"] = _TOOLS
    return request


class Refused(ApiError):
    """The upstream rejected the request, as opposed to failing or being unreachable."""


class TooSlow(ApiError):
    """The upstream gave no text in the time that a probe has."""


class ProbeClient:
    """Sends probe requests, each with a timeout of `seconds`."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds

    async def ask(self, request: Request, model: Model) -> Reply:
        """Send through the whole pipeline, with no store."""
        request.messages = await Carrier(request, model.profile, None, b"").repaired_history()
        # What is probed is whether the upstream takes the request, so its reply is not corrected.
        call = replace(await planned(request, model), contract=None)
        return await self._run(call, model, allow_partial=False)

    async def ask_once(self, request: Request, model: Model) -> Reply:
        """Make one call, so that no retry hides what the upstream did. A timeout keeps the partial reply."""
        call = replace(await planned(request, model), limits=ThinkingLimits())
        return await self._run(call, model, allow_partial=True)

    async def continue_turn(
        self, request: Request, model: Model, method: Continuation | None
    ) -> Reply | None:
        """Continue from made-up thinking, and return the raw reply, or None if `method` is broken."""
        call = answer_call(request, model.profile, THINKING, method, ThinkingLimits())
        if call.prefill and await with_prefill(call, model) is None:
            return None
        return await self._run(call, model, allow_partial=True)

    async def _run(self, call: CallPlan, model: Model, *, allow_partial: bool) -> Reply:
        deltas, reply, attempts = list[Delta](), Generated(call), Attempts()
        attempts.start_model(model.client)
        try:
            async with asyncio.timeout(self._seconds):
                await Driver(model, attempts, deltas.extend).run(generate(reply))
        except ApiError as error:
            if error.status in (400, 422):
                raise Refused(error.status, error.message, code=error.code) from None
            raise
        except TimeoutError:
            if not (allow_partial and any(delta.thinking or delta.answer for delta in deltas)):
                raise self._too_slow(model) from None
            deltas.append(Delta(finish="length"))
        summary, choices = await summarize(reply, model), reply.thinking.choices.values()
        return Reply(
            "".join(delta.thinking for delta in deltas),
            "".join(delta.answer for delta in deltas).strip(),
            next((delta.finish for delta in deltas if delta.finish), None),
            summary,
            ignored=bool(call.request.notes.ignored),
            engine_split=any(one.engine_split for one in choices),
            misread=any(one.opened and one.machine is None and not one.engine_split for one in choices),
        )

    def _too_slow(self, model: Model) -> TooSlow:
        problem = f"did not finish a short reply in {self._seconds:g} seconds"
        return TooSlow(504, f"The upstream {model.client.name!r} {problem}.", code="upstream_timeout")
