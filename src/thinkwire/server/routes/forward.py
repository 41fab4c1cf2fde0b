"""Forward the routes that need no change, by the model's name."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import msgspec

from thinkwire.apis.chat.encode import UNOPENED
from thinkwire.apis.fields import optional, required
from thinkwire.core.errors import upstream_fault
from thinkwire.core.events import Json, Summary, Usage
from thinkwire.core.jsontext import dig
from thinkwire.core.options import ModelOptions, Price
from thinkwire.pipeline.attempts import open_forwarded
from thinkwire.pipeline.context import RequestContext
from thinkwire.pipeline.permissions import check_price, check_routing
from thinkwire.profiles.dialect import Dialect
from thinkwire.reasoning.separate.separator import BYTES_PER_TOKEN
from thinkwire.server.auth.estimate import Demand
from thinkwire.server.http import Http, Response, json_response
from thinkwire.server.services import Route, Services
from thinkwire.server.stream import Stream
from thinkwire.upstreams.chat.usage import read_usage
from thinkwire.upstreams.http.client import Client
from thinkwire.upstreams.http.errors import parse_error, unexpected_body
from thinkwire.upstreams.http.sse import SseDecoder

# An allowlist, since engines also have management routes under /v1.
_PATHS = ("completions", "embeddings", "rerank", "score", "moderations")

_SIZES = ("max_tokens", "n", "best_of")
_RESULTS = frozenset({"choices", "data", "results"})

_top_level = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_NULL = msgspec.Raw(b"null")


class _Choice(msgspec.Struct):
    finish_reason: str | None = None


def routes(services: Services) -> list[Route]:
    return [Route("POST", f"/v1/{path}", partial(_forward, services, path), api=path) for path in _PATHS]


async def _forward(services: Services, path: str, http: Http) -> Response:
    body = await http.json()
    streams = path == "completions" and body.get("stream") is True
    async with Stream(http, UNOPENED, streams=streams) as stream:
        return await _route(services, path, http, stream, body)


async def _route(services: Services, path: str, http: Http, stream: Stream, body: Json) -> Response:
    name = required(body, "model", str)
    check_routing(http.context.rules, name, body)
    upstream, body["model"], aliases = await services.router.destination(name)
    for alias in reversed(aliases.values()):
        body = alias.request | body
    client, context = upstream.client, http.context
    context.record.requested, context.record.stream = name, body.get("stream") is True
    context.use_model(f"{upstream.name}/{body['model']}")
    price = services.settings.for_model(upstream.name, body["model"], ModelOptions(), aliases).price
    if price is None and context.rules.limits_spending:
        check_price(context.rules, await services.router.model(name))

    # A key's limits need the usage. Its chunk is hidden from a client that did not ask for it.
    options = optional(body, "stream_options", dict) or {}
    if hides_usage := bool(context.record.key and context.record.stream and not options.get("include_usage")):
        body["stream_options"] = options | {"include_usage": True}

    def rewrite(data: bytes) -> bytes:
        """Restore the client's model name in a reply or an event, and record its usage and any error."""
        try:
            fields = _top_level(data)
            if fields.get("error", _NULL) != _NULL or _RESULTS.isdisjoint(fields):
                # Servers also report a failure under `detail` or `message`.
                decoded = client.redaction.of_json(msgspec.json.decode(client.redaction.of_bytes(data)))
                fields = _top_level(msgspec.json.encode(decoded))
                if decoded.get("error") is not None:
                    context.failed(client.redaction.of_error(parse_error(decoded)))
            if usage := _usage(fields):
                context.spent(Summary(usage=usage), price)
            if not record.reply_id and isinstance(id := msgspec.json.decode(fields.get("id", _NULL)), str):
                record.reply_id = id
        except (msgspec.DecodeError, RecursionError, TypeError) as error:
            raise ValueError(error) from None
        if hides_usage and msgspec.json.decode(fields.get("choices", b"null")) == []:
            return b""
        return msgspec.json.encode(fields | {"model": name} if "model" in fields else fields)

    record, paces = context.record, services.pipeline.paces
    max_tokens, choices = _output_limits(path, body)
    if context.rules.limits_use:
        completion = (max_tokens or services.settings.limits.reserve_tokens) * choices
        await services.reserve(http, Demand(record.model, price, _rough_prompt(body), completion))
    async with client.slots:
        began = time.monotonic()
        try:
            return await _relay(http, stream, client, path, body, rewrite, price)
        except asyncio.CancelledError:
            if not record.prompt_tokens:
                unseen = (
                    0 if record.stream else paces.tokens(record.model, time.monotonic() - began, max_tokens)
                )
                _estimate(context, body, unseen * choices, price)
            raise


def _output_limits(path: str, body: Json) -> tuple[int | None, int]:
    """The output limit of one choice, and the total number of choices over all prompts."""
    max_tokens, choices, best_of = (
        min(n, 2**31) if type(n) is int and n > 0 else None for n in map(body.get, _SIZES)
    )
    prompt = body.get("prompt")
    prompts = len(prompt) if isinstance(prompt, list) and prompt and type(prompt[0]) is not int else 1
    return max_tokens, max(choices or 1, best_of or 1) * prompts if path == "completions" else 0


def _rough_prompt(body: Json) -> int:
    return max(len(msgspec.json.encode(body.get("prompt", body))) // BYTES_PER_TOKEN, 1)


def _rough_output(reply: bytes) -> int:
    choices = msgspec.json.decode(_top_level(reply).get("choices", _NULL))
    texts = (dig(choice, "text") for choice in choices) if isinstance(choices, list) else ()
    return sum(len(text.encode()) for text in texts if isinstance(text, str)) // BYTES_PER_TOKEN


def _estimate(context: RequestContext, body: Json, completion: int, price: Price | None) -> None:
    """Bill an estimate, so that a request with no usage, or a cancelled one, is not free."""
    context.spent(Summary(usage=Usage(prompt=_rough_prompt(body), completion=completion)), price)
    context.record.count = "estimate"


async def _relay(
    http: Http,
    stream: Stream,
    client: Client,
    path: str,
    body: Json,
    rewrite: Callable[[bytes], bytes],
    price: Price | None,
) -> Response:
    context = http.context
    response = await open_forwarded(client, path, body, context)
    if response.transfer.content_type != "text/event-stream":
        try:
            reply = rewrite(data := await response.read())
            if not context.record.prompt_tokens and context.record.outcome != "error":
                _estimate(context, body, _rough_output(data), price)
            # A ping may have started the stream before the upstream's reply turned out not to be one.
            return (
                stream.end(_framed(reply) + _framed(b"[DONE]"))
                if stream.has_started
                else json_response(reply)
            )
        except ValueError:
            error = unexpected_body(client.name, response.transfer.status, client.redaction.of_bytes(data))
            raise client.redaction.of_error(error) from None
        finally:
            response.close()

    events, last, seen = SseDecoder(client.bounds.event_bytes), b"", 0

    def on_read(data: bytes) -> Awaitable[None] | None:
        nonlocal last, seen
        if not (batch := events.feed(data)):
            return None
        last, seen = batch[-1], seen + len(batch)
        written = b"".join(_event(event, rewrite, client) for event in batch)
        return stream.write(written) if written else None

    try:
        await response.stream(on_read)
        if not _is_final_event(last):
            raise upstream_fault(client.name, "ended its reply before the model had finished", "upstream_cut")
        return stream.end(b"")
    finally:
        response.close()
        if not context.record.prompt_tokens:
            _estimate(context, body, seen, price)


def _usage(fields: dict[str, msgspec.Raw]) -> Usage | None:
    """Read the usage. A reranker may report only a total, and Cohere's reports its count in `meta`."""
    decoded, meta = (msgspec.json.decode(fields.get(name, _NULL)) for name in ("usage", "meta"))
    if not isinstance(decoded, dict):
        count = dig(meta, "tokens.input_tokens") or dig(meta, "billed_units.total_tokens")
        return Usage(prompt=int(count)) if count else None
    usage = read_usage(decoded, Dialect())
    usage.prompt = usage.prompt or max(int(decoded.get("total_tokens") or 0) - usage.completion, 0)
    return usage


def _event(data: bytes, rewrite: Callable[[bytes], bytes], client: Client) -> bytes:
    try:
        data = rewrite(data)
    except ValueError:
        data = client.redaction.of_bytes(data)
    return _framed(data)


def _framed(data: bytes) -> bytes:
    return data and b"data: " + data.replace(b"\n", b"\ndata: ") + b"\n\n"


def _is_final_event(event: bytes) -> bool:
    with suppress(msgspec.DecodeError, KeyError, ValueError, RecursionError):
        fields = _top_level(event)
        if "error" in fields:
            return True
        return all(
            choice.finish_reason for choice in msgspec.json.decode(fields["choices"], type=list[_Choice])
        )
    return event == b"[DONE]"
