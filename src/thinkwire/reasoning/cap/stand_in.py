"""Make a model that was not trained to reason think, in two requests.

The first opens a block and lets the model write in it. The second closes the block and lets it answer.
Each starts with a phrase that the client sees as text and that the engine counts as prompt.
"""

from typing import NamedTuple

from msgspec.structs import replace

from thinkwire.core.events import Delta
from thinkwire.core.jsontext import dig
from thinkwire.core.request import Request
from thinkwire.reasoning.cap.ask_again import with_notes

_THINKING_LEAD = "Let me think step by step."
_ANSWER_LEAD = "In short,"
# What the second request adds to the prompt, beside the thinking.
CLOSING = f"\n</think>\n\n{_ANSWER_LEAD}"
# Left alone, it rambles or repeats itself.
OPTIONS = {"budget": 96, "max_budget": 512, "closing_phrase": ""}
# It makes up closing tags for its thinking. After its answer it may copy the block that it was shown.
_THINKING_STOPS = ["</", "<think"]
_ANSWER_STOPS = ["\n<think>"]
_FOR_THE_ANSWER = ("stop", "response_format", "tools", "tool_choice", "grammar", "json_schema")


class Lead(NamedTuple):
    """The words that a call's output goes on from, and whether that output is thinking."""

    phrase: str
    thinking: bool


def lead(request: Request, thought: str | None) -> tuple[Request, Lead]:
    """The request for the first phase, or with the `thought` of that for the second."""
    # So small a model is right far more often when it does not sample.
    fields = {"temperature": 0} | request.fields
    if thought is None:
        if request.control.enabled is False or dig(request.messages[-1:], "0.role") == "assistant":
            return replace(request, fields=fields), Lead("", False)
        fields = {key: value for key, value in fields.items() if key not in _FOR_THE_ANSWER} | {
            "stop": _THINKING_STOPS
        }
        text, led = f"<think>\n{_THINKING_LEAD}", Lead(_THINKING_LEAD, True)
    elif not thought or request.constrained or fields.get("tools") or "grammar" in fields:
        return replace(request, fields=fields, messages=with_notes(request.messages, thought)), Lead(
            "", False
        )
    else:
        fields = {"stop": _ANSWER_STOPS} | fields
        text, led = f"<think>\n{thought.rstrip()}{CLOSING}", Lead(_ANSWER_LEAD, False)
    messages = [*request.messages, {"role": "assistant", "content": text}]
    return replace(request, messages=messages, fields=fields), led


class LeadIn:
    """Puts the phrase before the model's first words, and calls the first phase's text thinking."""

    def __init__(self, led: Lead) -> None:
        self._thinking = led.thinking
        self._phrase: str | None = led.phrase

    def feed(self, deltas: list[Delta]) -> None:
        for delta in deltas:
            text, delta.answer = delta.answer, ""
            if self._phrase is not None:
                self._phrase += text
                if not text.strip():
                    continue
                text, self._phrase = self._phrase, None
            if self._thinking:
                delta.thinking = text
            else:
                delta.answer = text
