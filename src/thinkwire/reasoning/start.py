"""How a call's output will start: inside a block of thinking, before one, or with the answer."""

from typing import Literal

from msgspec import Struct

from thinkwire.core.request import Request
from thinkwire.reasoning.carry.history import text_of
from thinkwire.reasoning.model import ModelProfile
from thinkwire.reasoning.prompt import says_off, switch_tags


class Start(Struct, kw_only=True):
    """What is expected of a call's first output. None means unknown."""

    # Whether the model will think.
    thinks: bool | None = None
    # Thinking is switched off, or the prompt's block is already closed.
    answers_only: bool = False
    # Thinking must be off and the model has no switch. The turn then starts with the call for the answer.
    skips_thinking: bool = False
    # Whether the prompt ends inside a block, and what to assume where the prompt cannot be seen.
    opened: bool | None = None
    likely_opened: bool = False
    # What a tag in the messages, such as `/no_think`, tells a template that obeys those.
    tag: Literal["on", "off"] | None = None


def find_start(request: Request, model: ModelProfile, thinks: bool | None) -> Start:
    """Work out as much of the start as is known without rendering the prompt."""
    format, control, configured = model.format, request.control, model.options.opened
    start = Start(thinks=thinks, answers_only=thinks is False and control.enabled is False)
    last = request.messages[-1] if request.messages else {}
    role = last.get("role")
    if role == "assistant" and model.client_prefill(request) and isinstance(last.get("content"), str):
        start.opened = format.opened_by(last["content"])
    elif configured is not None:
        start.opened = configured and (control.enabled is not False or format.switch is None)
    elif model.facts.format_name is None:
        start.opened = False
    else:
        if tags := switch_tags(request):
            start.tag = "off" if says_off(tags) else "on"
        after_tool = format.opened_after_tool and role == "tool" and bool(thinks or control.enabled)
        start.likely_opened = start.tag != "off" and (after_tool or format.default_opened(control.enabled))
    if role == "assistant" and not start.opened:
        begun = text_of(last.get("content"))
        start.answers_only |= any(closer in begun for closer in format.closers)
    return start
