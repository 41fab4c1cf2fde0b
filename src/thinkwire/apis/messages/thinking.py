"""What a Messages body asks of the thinking."""

from typing import cast, get_args

from thinkwire.apis.control import settled, take_control
from thinkwire.apis.fields import objects, optional
from thinkwire.core.errors import bad_field
from thinkwire.core.events import Json
from thinkwire.core.jsontext import dig, merged, without
from thinkwire.core.request import Control, Effort
from thinkwire.profiles.dialect import Dialect

# Anthropic's smallest budget. A reply of no more tokens could not hold any thinking there.
_NO_ROOM_TO_THINK = 1024
_EFFORT = "output_config.effort"


def take_thinking(body: Json, max_tokens: int | None, dialect: Dialect) -> Control:
    omitted = optional(body, "thinking.display", str) == "omitted"
    if dig(body, "thinking.type") == "between_tools":
        # The least that some models can be asked for, and so their way to say off.
        body["thinking"] = {"type": "disabled"}
    control = take_control(body)
    control.omitted = omitted
    if effort := _effort(body):
        if control.effort not in (None, effort):
            raise bad_field(_EFFORT, f"contradicts `{control.names['effort']}`")
        control.effort, control.names["effort"] = effort, _EFFORT
    if dialect.wire == "messages":
        control.effort_asks = dialect.thinking != "off" or control.names.get("effort") != _EFFORT
        return settled(control)

    # An effort alone does not ask for thinking here: it also governs a reply that has none.
    if control.names.keys() <= {"effort"} and max_tokens and max_tokens <= _NO_ROOM_TO_THINK:
        control.enabled, control.off_unasked = False, True
    control = settled(control)
    control.leftovers = without(control.leftovers, "thinking")
    if dialect.controls_as_sent:
        # Nothing is known of the server, but it speaks chat.
        spelled: Json = {"reasoning_effort": control.effort} if control.effort else {}
        # "adaptive" leaves it to the model, as saying nothing does.
        if dig(control.as_sent, "thinking.type") == "enabled":
            spelled["thinking"] = {"type": "enabled"} | (
                {"budget_tokens": control.budget} if control.budget else {}
            )
        if control.enabled is False and isinstance(dialect.off, dict):
            spelled = dialect.off
        control.as_sent, control.respelled = merged(spelled, without(control.as_sent, "thinking")), True
    return control


def _effort(body: Json) -> Effort | None:
    """A system message can change the effort in mid-conversation. The last word stands."""
    turns = enumerate(objects(optional(body, "messages", list) or [], "messages"))
    holders = [(turn, f"messages[{at}].") for at, turn in turns if turn.get("role") == "system"]
    for holder, within in (*reversed(holders), (body, "")):
        if (effort := optional(holder, _EFFORT, str, within)) is not None:
            if effort not in get_args(Effort):
                raise bad_field(within + _EFFORT, f"must be one of {', '.join(get_args(Effort))}")
            return cast(Effort, effort)
    return None
