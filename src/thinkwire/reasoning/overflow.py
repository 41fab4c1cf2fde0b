"""Notice a full context that the upstream reported with no error."""

import re

from thinkwire.core.errors import context_overflow
from thinkwire.core.events import Json, Usage
from thinkwire.reasoning.call import CallReader
from thinkwire.reasoning.carry.history import text_of
from thinkwire.reasoning.separate.separator import BYTES_PER_TOKEN

# A limit that was lowered to fit the context leaves up to this many tokens of it unused.
_SLACK_TOKENS = 65
# Tokenizers split text at least into runs of letters and groups of digits.
_AT_LEAST_A_TOKEN = re.compile(r"[^\W\d_]+(?:'[^\W\d_]+)?|\d{1,3}")


def check_for_overflow(call: CallReader) -> None:
    """Raise if the prompt was truncated or left no room for an answer. A partial answer stands."""
    window, usage = call.plan.model.context_window or 0, call.reported.usage or Usage()
    if window // 8 < usage.prompt <= window and (least := tokens_past(call.plan.request.messages, window)):
        raise context_overflow(f"The upstream cut the prompt to {usage.prompt} tokens.", least, window)
    choices = call.choices.values()
    if not choices or any(one.finish != "length" or one.answered for one in choices):
        return
    # If the model's own output took most of the context, a shorter history would not help.
    filled = window / 2 < usage.prompt and window - usage.prompt - usage.completion <= _SLACK_TOKENS
    if call.reported.context_is_full or (window and filled and len(choices) == 1):
        raise context_overflow("The context was full before the model had answered.", usage.prompt, window)


def tokens_past(messages: list[Json], window: int) -> int:
    """A lower bound on the tokens of these messages, if that is over the window, and otherwise 0."""
    texts = [text_of(one.get("content")) for one in messages]
    if not window or sum(map(len, texts)) < window * BYTES_PER_TOKEN:
        return 0
    least = sum(len(_AT_LEAST_A_TOKEN.findall(text)) for text in texts)
    return least if least > window else 0
