"""Write the start of the model's turn for it, byte for byte as the model would: its block, open or closed.

Engines and templates rewrite a last assistant message, and one missing newline can ruin the answer. So a way
is used only if the engine renders it as the right bytes. An engine that renders nothing has to be trusted.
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
# The raw route reads these otherwise, or not at all.
_CHAT_ONLY = ("logprobs", "top_logprobs", "max_completion_tokens", "tools", "tool_choice", *TEMPLATE_FIELDS)
# How much of the prompt before the thinking is compared. Earlier turns may be rendered otherwise.
_CONTEXT_CHARS = 24

Render = Callable[[Json], Awaitable[str | None]]


class Block(Struct, frozen=True):
    """The bytes of a block, in three parts."""

    opening: str
    thinking: str
    # Empty while the block stays open.
    closing: str


async def with_prefill(plan: CallPlan, model: Model) -> CallPlan | None:
    """The plan with its prefill written into its request, or None if its method spoils the bytes."""
    assert plan.prefill
    method, block = plan.prefill.method, _block(plan.model.format, plan.prefill)
    if method.form == "raw":
        written = await _as_prompt(plan.request, model, method, block)
    else:
        whole = any(other.form == "raw" for other in plan.model.continuation_methods(plan.request))
        written = await _as_message(plan.request, model, method, block, model.routes.render, whole=whole)
    return replace(plan, request=written) if written else None


async def spoiled_methods(model: Model) -> tuple[Continuation, ...]:
    """Those that are seen to fail on a sample. R1's template deletes the thinking."""
    methods = model.profile.dialect.continuations
    return tuple([method for method in methods if not await _keeps_sample(model, Prefill(method, _SAMPLE))])


async def can_resume(plan: CallPlan, model: Model) -> bool:
    """Whether the model can be made to go on in the middle of its thinking."""
    return any(
        [await _keeps_sample(model, Prefill(method, _SAMPLE, closed=False)) for method in plan.methods]
    )


async def _keeps_sample(model: Model, prefill: Prefill) -> bool:
    sample, block, method = (
        Request(model="", messages=QUESTION),
        _block(model.profile.format, prefill),
        prefill.method,
    )
    return method.form == "raw" or bool(
        await _as_message(sample, model, method, block, model.sample, whole=False)
    )


def _block(format: Format, prefill: Prefill) -> Block:
    thinking = prefill.thinking.removeprefix(format.after_opener).rstrip()
    return Block(
        format.block("", closed=False), thinking, format.closing + prefill.answer if prefill.closed else ""
    )


async def _as_message(
    request: Request, model: Model, method: Continuation, block: Block, render: Render, *, whole: bool
) -> Request | None:
    """Unless `whole`, the last whitespace may be missing. Some templates trim it, and the model writes it."""
    prompt = await render(template_input(request))
    before, block = ("", block) if prompt is None else _after(prompt, model.profile.format, block)
    if method.form != "inline":
        block, message = await _in_field(model, method, block, seen=prompt is not None)
    else:
        opened = method.after_prompt and _is_open(prompt, model.profile)
        message = {"content": ("" if opened else block.opening) + block.thinking + block.closing}
    written = _with_message(request, method, message, closed=bool(block.closing))
    if prompt is None:
        return written
    wanted = before[-_CONTEXT_CHARS:] + block.opening + block.thinking + block.closing
    rendered = await render(template_input(written)) or ""
    return written if rendered.endswith(wanted if whole else (wanted, wanted.rstrip())) else None


def _is_open(prompt: str | None, model: ModelProfile) -> bool:
    if model.options.opened is not None or prompt is None:
        return bool(model.options.opened)
    return model.format.opened_by(prompt)


def _after(prompt: str, format: Format, block: Block) -> tuple[str, Block]:
    """The prompt without any block that it starts, and the block with the prompt's own opening."""
    before, opener, rest = prompt.rpartition(format.openers[0].rstrip())
    if opener and not rest.strip() and format.opened_by(prompt):
        return before, replace(block, opening=opener + rest)
    if opener and rest.split() == format.closing.split():
        return before.removesuffix(format.before_opener), block
    return prompt, block


async def _in_field(model: Model, method: Continuation, block: Block, *, seen: bool) -> tuple[Block, Json]:
    """The engine writes the markers around the field. What it leaves out goes in the field and after it."""
    closed, format = bool(block.closing), model.profile.format
    sample = _with_message(
        Request(model="", messages=QUESTION), method, {method.form: _SAMPLE}, closed=closed
    )
    rendered = await model.sample(template_input(sample)) if seen else None
    if rendered is None:
        lead, trail = "", format.before_closer if closed else ""
        content = block.closing.removeprefix(format.closing)
    else:
        head, _, tail = rendered.rpartition(_SAMPLE)
        lead = block.opening[len(block.opening.rstrip()) + len(head) - len(head.rstrip()) :]
        trail, _, content = block.closing.partition(tail) if tail else (block.closing, "", "")
    # llama.cpp leaves out a turn that is all empty. It reads no content while the block is open.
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
    before, block = _after(prompt, model.profile.format, block)
    text = before + block.opening + block.thinking + block.closing
    if isinstance(given, list):
        # The engine's own ids are kept, since their text may be tokenized otherwise.
        ids = await model.routes.tokenize(text[len(prompt) :]) if text.startswith(prompt) else None
        if ids is None:
            return None
        given += ids
    fields = {key: value for key, value in request.fields.items() if key not in _CHAT_ONLY} | method.body
    if request.fields.get("logprobs") and not block.closing.endswith(model.profile.format.closing):
        fields["logprobs"] = 1  # For a probe. A client's own would come in another shape.
    if method.schema_field and request.wants_json:
        fields[method.schema_field] = dig(fields, "response_format.json_schema.schema") or {"type": "object"}
    # Left out, vLLM's limit on this route is 16 tokens.
    fields |= {"prompt": given if isinstance(given, list) else text, "max_tokens": request.max_tokens}
    return replace(request, fields=fields)
