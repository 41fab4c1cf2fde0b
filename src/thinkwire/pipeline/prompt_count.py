"""Count a request's prompt without running it."""

from msgspec.json import encode
from msgspec.structs import replace

from thinkwire.core.events import Json
from thinkwire.core.request import Request
from thinkwire.reasoning.carry.history import text_of
from thinkwire.reasoning.prompt import template_input
from thinkwire.reasoning.request.apply import repaired
from thinkwire.reasoning.separate.separator import BYTES_PER_TOKEN
from thinkwire.reasoning.switch import translate
from thinkwire.upstreams.history_samples import learn_template
from thinkwire.upstreams.model import Model

# A guess for an image or a file, whose bytes say nothing of its tokens.
_ATTACHMENT_TOKENS = 1500


async def count_prompt(request: Request, model: Model) -> tuple[int, str]:
    """The tokens, and whether the count is the `engine`'s or an `estimate`."""
    await learn_template(model, request)
    request = repaired(request, model.profile)
    contents = (message["content"] for message in request.messages if isinstance(message["content"], list))
    attachments = sum("text" not in part for content in contents for part in content)
    # A rendered prompt has only a placeholder for an attachment.
    if not attachments and (tokens := await _by_engine(request, model)):
        return tokens, "engine"
    written = [_written(message) for message in request.messages]
    size = len(encode([written, request.fields.get("tools", [])]))
    return size // BYTES_PER_TOKEN + attachments * _ATTACHMENT_TOKENS, "estimate"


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


def _written(message: Json) -> list[object]:
    thinking = message.get("reasoning_content") or message.get("reasoning")
    return [message["role"], text_of(message["content"]), thinking or "", message.get("tool_calls", "")]
