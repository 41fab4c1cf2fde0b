"""Answer an HTTP request with a model's reply."""

from collections.abc import Awaitable, Callable
from typing import TypeVar, cast, get_args

from thinkwire.apis.api import Encoder
from thinkwire.core.errors import bad_field
from thinkwire.core.events import Summary
from thinkwire.core.options import ThinkingAs
from thinkwire.core.request import Request
from thinkwire.pipeline.permissions import check_price, check_routing
from thinkwire.pipeline.run import DecodeFor
from thinkwire.pipeline.writer import ReplyWriter
from thinkwire.reasoning.count.usage import rough_prompt
from thinkwire.reasoning.model import ModelProfile
from thinkwire.server.answer_now import Running
from thinkwire.server.auth.estimate import Demand
from thinkwire.server.http import Http, Response, json_response
from thinkwire.server.services import Services
from thinkwire.server.stream import Stream
from thinkwire.upstreams.model import Model

E = TypeVar("E", bound=Encoder)

_SHAPE_HEADER, _REPAIR_HEADER = b"thinkwire-thinking-as", b"thinkwire-repair"
# The ping interval of a stream whose thinking is hidden.
_HIDDEN_PING_SECONDS = 1


def thinking_as(services: Services, http: Http, model: Model) -> ThinkingAs:
    requested, context = http.header(_SHAPE_HEADER), http.context
    if _SHAPE_HEADER in http.headers and requested not in get_args(ThinkingAs):
        raise bad_field(_SHAPE_HEADER.decode(), f"must be one of {', '.join(get_args(ThinkingAs))}")
    by_key = context.rules.thinking_as or services.shapes.get(http.digest)
    return cast(ThinkingAs, requested or by_key or model.profile.options.thinking_as or "both")


async def reply(
    services: Services,
    http: Http,
    stream: Stream,
    request: Request,
    model: Model,
    new_encoder: Callable[[ModelProfile], E],
    *,
    inline: bool = False,
    before_end: Callable[[E, Summary], Awaitable[None]] | None = None,
    decode_for: DecodeFor | None = None,
) -> Response:
    """`before_end` is awaited once the reply is complete, before its last bytes go out."""
    if (repair := (http.header(_REPAIR_HEADER) or "on").lower()) not in ("on", "off"):
        raise bad_field(_REPAIR_HEADER.decode(), "must be on or off")
    context, request.repair = http.context, repair == "on"
    if context.rules.models is not None or context.rules.limits_spending:
        context.check_model(model.profile.full_name)
        check_routing(context.rules, request.model, request.fields)
        check_price(context.rules, model)
    await context.yield_to_loop()
    # A stop request can name the reply by its request id, the client's `x-request-id` or the reply's id.
    running = Running(services.running, context.owner)
    running.name(context.record.id)
    if name := context.record.client_request_id:
        running.name(name)
    writer = ReplyWriter(
        context, request, model.profile, new_encoder, stream, named=running.name, inline=inline
    )
    if request.stream:
        hidden = model.with_defaults(request).control.exclude
        stream.attach(writer, writer.headers, _HIDDEN_PING_SECONDS if hidden else None)
    try:
        if context.rules.limits_use:
            await services.reserve(http, _demand(services, request, model))
        summary = await services.pipeline.run_request(
            context, request, model, writer, running.replies, decode_for
        )
        stream.stop_pinging()
        if stream.has_started:
            summary.late_headers = _changed(stream.sent_headers, writer.headers())
        if before_end:
            await before_end(cast(E, writer.encoder), summary)
        last = writer.encoder.finish(summary)
    finally:
        running.end()
        context.record.reply_id, context.record.text = writer.encoder.id, writer.texts()
    return stream.end(last) if request.stream else json_response(last, headers=writer.headers())


def _changed(sent: dict[str, str], now: dict[str, str]) -> dict[str, str]:
    """The headers that changed after they were sent. A removed header is given as empty."""
    return {name: now.get(name, "") for name in sent | now if sent.get(name) != now.get(name)}


def _demand(services: Services, request: Request, model: Model) -> Demand:
    max_tokens = request.max_tokens or services.settings.limits.reserve_tokens + (request.control.budget or 0)
    profile = model.profile
    return Demand(
        profile.full_name, profile.options.price, rough_prompt(request), max_tokens * request.choices
    )
