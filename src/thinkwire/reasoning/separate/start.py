"""Set up the separator for one choice: in which format its output is, and whether it starts in a block."""

from thinkwire.core.events import Delta
from thinkwire.profiles.tool_syntaxes import is_closed_model
from thinkwire.reasoning.model import ModelProfile
from thinkwire.reasoning.plan import CallPlan
from thinkwire.reasoning.repair.lone_closer import closes_a_block
from thinkwire.reasoning.separate.separator import Separator
from thinkwire.reasoning.separate.splitter import infer_opened


def separator_for(plan: CallPlan, first: Delta, *, inside: bool) -> Separator:
    model = plan.model
    separator = Separator(
        first.choice,
        plan.format,
        opened=inside and not plan.request.constrained,
        split=model.split and not _has_no_markers(model),
        engine_splits=bool(first.thinking) and not (model.dialect.thinking_twice or plan.prefill),
        closer_ids=model.closer_ids,
        thinking_twice=model.dialect.thinking_twice,
        expected=_expects_thinking(plan),
    )
    if plan.prefill and plan.prefill.closed:
        separator.start_after_block()
    return separator


def starts_inside(plan: CallPlan, first: Delta, *, non_streaming: bool) -> bool:
    """Whether `content` counts as thinking until a closer comes or the engine sends a thinking field."""
    model, format = plan.model, plan.model.format
    if model.dialect.splits and model.options.opened is None and not plan.prefill:
        return False
    if plan.start.opened is not None:
        return plan.start.opened
    if plan.start.likely_opened:
        return True
    # A non-streaming reply shows it by a closer with no opener before it.
    text = first.answer if non_streaming and not (first.thinking or plan.start.answers_only) else ""
    return bool(text) and closes_a_block(text, format) and infer_opened(format, text)


def _has_no_markers(model: ModelProfile) -> bool:
    """A closed model's provider sets its thinking apart, so tags in its text are part of the answer."""
    is_open = model.facts.format_name or model.facts.renders
    return model.dialect.splits and not is_open and is_closed_model(model.name)


def _expects_thinking(plan: CallPlan) -> bool:
    """Whether the model is known to think or was asked to, and its thinking is not switched off."""
    control = plan.request.control
    asked = control.enabled or control.hides_thinking
    return not plan.start.answers_only and bool(plan.model.facts.format_name or asked)
