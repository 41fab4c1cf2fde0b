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
from thinkwire.upstreams.call import Call

_THINKING_LEAD = "Let me think step by step."
_ANSWER_LEAD = "In short,"
# What the second request adds to the prompt, beside the thinking.
CLOSING = f"\n</think>\n\n{_ANSWER_LEAD}"
# Left alone, it rambles or repeats itself.
OPTIONS = {"budget": 96, "max_budget": 512, "closing_phrase": ""}
# It makes up closing tags.
_STOPS = ["</", "<think"]
_FOR_THE_ANSWER = ("stop", "response_format", "tools", "tool_choice", "grammar", "json_schema")


class Led(NamedTuple):
    request: Request
    phrase: str
    thinking: bool


def lead(request: Request) -> Led:
    """The request for this phase."""
    # So small a model is right far more often when it does not sample.
    fields = {"temperature": 0} | request.fields
    if request.thought is None:
        if request.control.enabled is False or dig(request.messages[-1:], "0.role") == "assistant":
            return Led(replace(request, fields=fields), "", False)
        fields = {key: value for key, value in fields.items() if key not in _FOR_THE_ANSWER}
        fields["stop"] = _STOPS
        start = {"role": "assistant", "content": f"<think>\n{_THINKING_LEAD}"}
        return Led(replace(request, messages=[*request.messages, start], fields=fields), _THINKING_LEAD, True)
    answering = replace(request, fields=fields, thought=None)
    if not request.thought or request.constrained or fields.get("tools") or "grammar" in fields:
        return Led(replace(answering, messages=with_notes(request.messages, request.thought)), "", False)
    start = {"role": "assistant", "content": f"<think>\n{request.thought.rstrip()}{CLOSING}"}
    answering.fields = {"stop": _STOPS} | fields
    return Led(replace(answering, messages=[*request.messages, start]), _ANSWER_LEAD, False)


class StandInCall:
    """Puts the phrase before the model's first words, and calls the first phase's text thinking."""

    whole = False

    def __init__(self, call: Call, led: Led) -> None:
        self._call = call
        self._thinking = led.thinking
        self._phrase: str | None = led.phrase
        self.arrival = call.arrival
        self.summary = call.summary
        self.close = call.close

    def take(self) -> list[Delta] | None:
        deltas = self._call.take()
        for delta in deltas or ():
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
        return deltas
