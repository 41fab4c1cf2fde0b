"""Get a request ready for its upstream, and say where the model's output will start: in the block or not."""

from dataclasses import dataclass

from msgspec.structs import replace

from thinkwire.core.errors import bad_field
from thinkwire.core.events import Delta
from thinkwire.core.jsontext import merged
from thinkwire.core.request import Request
from thinkwire.reasoning.carry.history import text_of
from thinkwire.reasoning.repair.trapped_answer import TrappedAnswer
from thinkwire.reasoning.separate.separator import Separator
from thinkwire.reasoning.separate.splitter import infer_opened
from thinkwire.reasoning.switch import asking_fields, translate, wants_thinking
from thinkwire.upstreams.abilities import abilities
from thinkwire.upstreams.continuation import continued, suitable
from thinkwire.upstreams.model import Model


@dataclass(kw_only=True)
class Outset:
    request: Request
    model: Model
    optional: set[str]
    needs_stream: bool
    # Whether the prompt ends inside a block, if that is known.
    opened: bool | None
    # The model is not to think: it was switched off, or its thinking is over.
    answers_only: bool

    def separator(self, first: Delta, *, whole: bool) -> Separator:
        model, request = self.model, self.request
        choice = Separator(
            first.choice,
            # Thinking that stays in the answer could not be hidden.
            replace(model.format, inline=False) if request.control.exclude else model.format,
            opened=not request.constrained and self._starts_inside(first, whole),
            split=model.split,
            closer_ids=model.closer_ids,
            twice=model.dialect.thinking_twice,
        )
        if request.continuation:
            choice.start_after_block()
        return choice

    def trap(self, index: int, *, whole: bool) -> TrappedAnswer | None:
        if not (self.answers_only or self.request.wants_json):
            return None
        wanted = self.request.fields.get("response_format")
        return TrappedAnswer(
            index, off=self.answers_only, certain=whole and self.opened is False, wanted=wanted
        )

    def opener_tokens(self, choice: Separator) -> int:
        """How many of the tokens that the stream accounts for come before the thinking."""
        model, accounting = self.model, self.model.dialect.accounting
        opened = choice.opened or self._starts_inside(Delta(), False)
        if opened or model.stand_in or (accounting and accounting.kind == "logprobs"):
            return 0
        return len(model.marker_ids.get(model.format.openers[0], [0]))

    def thinks_before_json(self, text: str) -> bool:
        """Whether this, the first text, is thinking, from a server that does not enforce the format."""
        return (
            self.request.wants_json and text.lstrip()[0] not in '{["`' and self._starts_inside(Delta(), False)
        )

    def _starts_inside(self, first: Delta, whole: bool) -> bool:
        """Whether to take `content` for thinking until a closer comes, or the engine shows that it splits."""
        model, request = self.model, self.request
        dialect, format = model.dialect, model.format
        if model.stand_in or request.opener:
            return not model.stand_in
        if model.options.opened is None and (
            dialect.splits or (model.engine_splits and not dialect.accounting)
        ):
            return False
        if self.opened is not None:
            return self.opened
        if format.default_opened(request.control.enabled):
            return True
        # A whole reply shows it: a closer with no opener before it.
        closed = whole and not self.answers_only and any(closer in first.answer for closer in format.closers)
        return closed and infer_opened(format, first.answer)


async def _with_opener(request: Request, model: Model) -> Request:
    if model.prefill(request) or await model.prompt_opens(request):
        return request
    for way in () if request.constrained else suitable(request, model):
        if opened := await continued(request, model, way, None):
            return replace(opened, opener=way)
    request.notes.ignored |= asking_fields(request.control)
    return request


async def prepare(request: Request, model: Model) -> Outset:
    dialect = model.dialect
    if model.options.keep_thinking:
        request = replace(request, fields=merged(dialect.keep_thinking, request.fields))
    can = await abilities(model, request.control)
    spelled = translate(request, dialect, can)
    request = replace(request, fields=spelled.fields)
    if can.needs_opener and wants_thinking(request.control) and request.thought is None:
        request = await _with_opener(request, model)
    if model.options.strict and request.notes.ignored and request.thought is None:
        problem = f"cannot be obeyed by {request.model!r}, and the gateway is set to be strict"
        raise bad_field(min(request.notes.ignored), problem)
    opened = None if dialect.splits and model.options.opened is None else await model.prompt_opens(request)
    last = request.messages[-1] if request.messages else {}
    prefill = text_of(last.get("content")) if last.get("role") == "assistant" and opened is False else ""
    # In a whole reply, these could not be cut down to the answer's part.
    spells_it_out = request.control.exclude and any(
        request.fields.get(key) for key in ("logprobs", "return_token_ids")
    )
    return Outset(
        request=request,
        model=model,
        optional=spelled.optional,
        needs_stream=(dialect.thinks_only_streamed and spelled.thinking is not False) or spells_it_out,
        opened=opened,
        answers_only=(
            request.continuation is not None
            or (spelled.thinking is False and request.control.enabled is False)
            or any(closer in prefill for closer in model.format.closers)
        ),
    )
