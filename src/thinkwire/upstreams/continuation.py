"""Prefill the model's turn with its thinking block, open or closed, exactly as the model would write it.

Engines and templates rewrite a final assistant message, and one missing newline can ruin the answer. So a
continuation method is used only if the engine renders it to the right bytes. An engine with no render route
has to be trusted.
"""

from collections.abc import Awaitable, Callable

from msgspec import Struct
from msgspec.structs import replace

from thinkwire.core.events import Json
from thinkwire.core.jsontext import dig
from thinkwire.core.request import Request
from thinkwire.profiles.dialect import Continuation
from thinkwire.profiles.format import Format
from thinkwire.reasoning.model import ModelProfile
from thinkwire.reasoning.plan import CallPlan, Prefill
from thinkwire.reasoning.prompt import QUESTION, TEMPLATE_FIELDS, template_input
from thinkwire.upstreams.model import Model

_SAMPLE = "Zebras think twice."
# Fields that the raw completions route ignores or interprets differently.
_CHAT_ONLY = ("logprobs", "top_logprobs", "max_completion_tokens", "tools", "tool_choice", *TEMPLATE_FIELDS)
# How much of the prompt before the thinking is compared. Earlier turns may be rendered differently.
_CONTEXT_CHARS = 24

Render = Callable[[Json], Awaitable[str | None]]


class Block(Struct, frozen=True):
    """The text of a thinking block, in three parts."""

    opening: str
    thinking: str
    # Empty while the block stays open.
    closing: str


async def with_prefill(plan: CallPlan, model: Model) -> CallPlan | None:
    """The plan with its prefill written into its request, or None if its method alters the text."""
    assert plan.prefill
    method, block = plan.prefill.method, _block(plan.model.format, plan.prefill)
    if method.form == "raw":
        written = await _as_prompt(plan.request, model, method, block)
    else:
        exact = any(other.form == "raw" for other in plan.model.continuation_methods(plan.request))
        written = await _as_message(plan.request, model, method, block, model.routes.render, exact=exact)
    return replace(plan, request=written) if written else None


async def broken_methods(model: Model) -> tuple[Continuation, ...]:
    """The continuation methods that alter a sample prefill. R1's template, for one, deletes the thinking."""
    methods = model.profile.dialect.continuations
    return tuple([method for method in methods if not await _keeps_sample(model, Prefill(method, _SAMPLE))])


async def can_resume(plan: CallPlan, model: Model) -> bool:
    """Whether some method can make the model continue from the middle of its thinking."""
    return any(
        [await _keeps_sample(model, Prefill(method, _SAMPLE, closed=False)) for method in plan.methods]
    )


async def _keeps_sample(model: Model, prefill: Prefill) -> bool:
    sample, method = Request(model="", messages=QUESTION), prefill.method
    if method.form == "raw":
        return True
    block = _block(model.profile.format, prefill)
    return await _as_message(sample, model, method, block, model.sample, exact=False) is not None


def _block(format: Format, prefill: Prefill) -> Block:
    thinking = prefill.thinking.removeprefix(format.after_opener).rstrip()
    return Block(
        format.block("", closed=False), thinking, format.closing + prefill.answer if prefill.closed else ""
    )


async def _as_message(
    request: Request, model: Model, method: Continuation, block: Block, render: Render, *, exact: bool
) -> Request | None:
    """The request with the block as a final assistant message, or None if it renders incorrectly.

    Unless `exact`, trailing whitespace may be lost: some templates trim it, and the model then writes it.
    """
    prompt = await render(template_input(request))
    before, block = ("", block) if prompt is None else _split_prompt(prompt, model.profile.format, block)
    if method.form != "inline":
        block, message = await _in_field(model, method, block, can_render=prompt is not None)
    else:
        opened = method.after_prompt and _is_open(prompt, model.profile)
        message = {"content": ("" if opened else block.opening) + block.thinking + block.closing}
    written = _with_message(request, method, message, closed=bool(block.closing))
    if prompt is None:
        return written
    wanted = before[-_CONTEXT_CHARS:] + block.opening + block.thinking + block.closing
    rendered = await render(template_input(written)) or ""
    return written if rendered.endswith(wanted if exact else (wanted, wanted.rstrip())) else None


def _is_open(prompt: str | None, model: ModelProfile) -> bool:
    if model.options.opened is not None or prompt is None:
        return bool(model.options.opened)
    return model.format.opened_by(prompt)


def _split_prompt(prompt: str, format: Format, block: Block) -> tuple[str, Block]:
    """Remove a thinking block that the prompt starts, and give `block` the prompt's own opening."""
    before, opener, rest = prompt.rpartition(format.openers[0].rstrip())
    if opener and not rest.strip() and format.opened_by(prompt):
        return before, replace(block, opening=opener + rest)
    if opener and rest.split() == format.closing.split():
        return before.removesuffix(format.before_opener), block
    return prompt, block


async def _in_field(
    model: Model, method: Continuation, block: Block, *, can_render: bool
) -> tuple[Block, Json]:
    """Put the block in a reasoning field, around which the engine writes the markers.

    Whitespace that the engine does not write is added to the field or the content.
    """
    closed, format = bool(block.closing), model.profile.format
    sample = _with_message(
        Request(model="", messages=QUESTION), method, {method.form: _SAMPLE}, closed=closed
    )
    rendered = await model.sample(template_input(sample)) if can_render else None
    if rendered is None:
        lead, trail = "", format.before_closer if closed else ""
        content = block.closing.removeprefix(format.closing)
    else:
        head, _, tail = rendered.rpartition(_SAMPLE)
        lead = block.opening[len(block.opening.rstrip()) + len(head) - len(head.rstrip()) :]
        trail, _, content = block.closing.partition(tail) if tail else (block.closing, "", "")
    # llama.cpp drops an empty turn, and ignores the content while the block is open.
    if not (lead or block.thinking or trail or content):
        block, content = (replace(block, thinking=" "), "") if closed else (block, " ")
    return block, {"content": content, method.form: lead + block.thinking + trail}


def _with_message(request: Request, method: Continuation, message: Json, *, closed: bool) -> Request:
    return replace(
        request,
        messages=[*request.messages, {"role": "assistant", "content": ""} | message | method.message],
        fields=request.fields | method.body | ({} if closed else method.body_if_open),
    )


async def _as_prompt(request: Request, model: Model, method: Continuation, block: Block) -> Request | None:
    given = await model.routes.render_as_given(template_input(request))
    prompt = await model.routes.detokenize(given) if isinstance(given, list) else given
    if not isinstance(prompt, str):
        return None
    before, block = _split_prompt(prompt, model.profile.format, block)
    text = before + block.opening + block.thinking + block.closing
    if isinstance(given, list):
        # The engine's own ids are kept, since their text may tokenize differently.
        ids = await model.routes.tokenize(text[len(prompt) :]) if text.startswith(prompt) else None
        if ids is None:
            return None
        given += ids
    fields = {key: value for key, value in request.fields.items() if key not in _CHAT_ONLY} | method.body
    if request.fields.get("logprobs") and not block.closing.endswith(model.profile.format.closing):
        # Only a probe gets logprobs here, since a client would expect them in chat's shape.
        fields["logprobs"] = 1
    if method.schema_field and request.wants_json:
        fields[method.schema_field] = dig(fields, "response_format.json_schema.schema") or {"type": "object"}
    # Without `max_tokens`, vLLM's limit on this route is 16 tokens.
    fields |= {"prompt": given if isinstance(given, list) else text, "max_tokens": request.max_tokens}
    return replace(request, fields=fields)
