"""Count a request's prompt without running it, and shorten one that would not fit."""

from collections.abc import Iterator

from msgspec.json import encode
from msgspec.structs import replace

from thinkwire.core.events import Json
from thinkwire.core.request import Request
from thinkwire.pipeline.carry import Carrier
from thinkwire.pipeline.context import RequestContext
from thinkwire.reasoning.prompt import template_input
from thinkwire.reasoning.request.apply import repaired
from thinkwire.reasoning.request.truncation import attachments_of, reply_tokens, rough_tokens, truncated
from thinkwire.reasoning.separate.separator import BYTES_PER_TOKEN
from thinkwire.reasoning.switch import translate
from thinkwire.store.cache.base import Cache
from thinkwire.upstreams.history_samples import learn_template
from thinkwire.upstreams.model import Model


async def count_input(
    request: Request, model: Model, context: RequestContext, thinking: Cache | None
) -> tuple[int, str]:
    """`count_prompt` of a client's request, as it would go to the model."""
    context.check_model(model.profile.full_name)
    request = model.with_defaults(request)
    request.messages = await Carrier(request, model.profile, thinking, context.owner).repaired_history()
    if request.shorten:
        request = await fitted(request, request.shorten(request.messages), model)
    return await count_prompt(request, model)


async def fitted(request: Request, shorter: Iterator[list[Json]], model: Model) -> Request:
    """The request with the first history that leaves room for a reply, if the model's window is known."""
    if not (window := model.profile.context_window):
        return request
    most = window - reply_tokens(request.max_tokens, window)
    # A token has at least one byte, so a short prompt need not be counted.
    while _estimate(request) * BYTES_PER_TOKEN > most and (await count_prompt(request, model))[0] > most:
        if not (smaller := truncated(request, shorter)):
            break
        request = smaller
    return request


async def count_prompt(request: Request, model: Model) -> tuple[int, str]:
    """The tokens, and whether the count is the `engine`'s or an `estimate`."""
    await learn_template(model, request)
    request = repaired(request, model.profile)
    # A rendered prompt has only a placeholder for an attachment.
    if not any(map(attachments_of, request.messages)) and (tokens := await _by_engine(request, model)):
        return tokens, "engine"
    return _estimate(request), "estimate"


def _estimate(request: Request) -> int:
    return rough_tokens(request.messages) + len(encode(request.fields.get("tools", []))) // BYTES_PER_TOKEN


async def _by_engine(request: Request, model: Model) -> int | None:
    fields = translate(request, model.profile.dialect, model.profile.abilities).fields
    asked = template_input(replace(request, fields=fields))
    if size := await model.routes.prompt_size(asked):
        return size
    if not (model.profile.dialect.tokenize or model.vocabulary):
        return None
    prompt = await model.routes.render_as_given(asked)
    ids = await model.tokenize(prompt) if isinstance(prompt, str) else prompt
    return len(ids) if isinstance(ids, list) else None
