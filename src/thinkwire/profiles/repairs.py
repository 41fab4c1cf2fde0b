"""The request repairs that a model's chat template needs, by the model's name or format."""

import re
from typing import Literal, NamedTuple

from thinkwire.core.request import Repair

CallIds = Literal["mistral", "kimi", "anthropic", "up_to_40", "up_to_64"]


class Family(NamedTuple):
    """What a model needs on any server that runs its template."""

    repairs: tuple[Repair, ...] = ()
    call_ids: CallIds | None = None


# Based on what the published templates reject or drop. The first pattern that matches wins.
_FAMILIES = (
    (
        r"qwen-?3[.p_][5-9]|gpt-oss|minimax|smollm3|nemotron-nano.*v2|apertus|r1-distill",
        Family(("late_system",)),
    ),
    (
        r"(?:mis|mix|minis|magis|devs|codes|pix|vox)tral",
        Family(("developer_role", "late_system", "empty_turn", "call_ids"), "mistral"),
    ),
    # Call ids appear in Kimi's prompt. With ids of another form it stops calling tools, or writes calls that
    # cannot be parsed.
    (r"kimi-?k2", Family(("call_ids",), "kimi")),
)


class HistoryForm(NamedTuple):
    """How a model reads a tool loop that its template leaves to thinkwire to write."""

    # Around a tool's result.
    before_result: str = ""
    after_result: str = ""
    # The model was trained with each earlier turn's thinking in that turn's text.
    keeps_thinking: bool = False


# By format. Any other model gets the defaults: most templates that drop thinking do so on purpose.
HISTORY_FORMS: dict[str | None, HistoryForm] = {
    # Its template prints a result as if the user had said it, and its vocabulary has these tags.
    "smollm3": HistoryForm("<tool_response>\n", "\n</tool_response>", keeps_thinking=True),
}


def family_of(model: str) -> Family:
    name = model.lower().rpartition("/")[2]
    return next((family for pattern, family in _FAMILIES if re.search(pattern, name)), Family())
