"""Read the thinking controls of a Messages body."""

from typing import cast, get_args

from thinkwire.apis.control import resolve_conflicts, take_control
from thinkwire.apis.fields import objects, one_of, optional
from thinkwire.core.errors import bad_field
from thinkwire.core.events import Json
from thinkwire.core.jsontext import dig, merged, without
from thinkwire.core.request import Control, Effort
from thinkwire.profiles.dialect import Dialect

# Anthropic's smallest budget. A client that sets `max_tokens` this low expects no thinking.
_MIN_BUDGET = 1024
_EFFORT = "output_config.effort"


def take_thinking(body: Json, max_tokens: int | None, dialect: Dialect) -> Control:
    omitted = optional(body, "thinking.display", str) == "omitted"
    if dig(body, "thinking.type") == "between_tools":
        # Some models cannot turn thinking off, and clients send this as the nearest setting.
        body["thinking"] = {"type": "disabled"}
    control = take_control(body)
    control.omitted = omitted
    if effort := _effort(body):
        if control.effort not in (None, effort):
            raise bad_field(_EFFORT, f"contradicts `{control.names['effort']}`")
        control.effort, control.names["effort"] = effort, _EFFORT
    if dialect.wire == "messages":
        control.effort_asks = dialect.thinking != "off" or control.names.get("effort") != _EFFORT
        return resolve_conflicts(control)

    # In this API, effort also applies to replies without thinking, so it does not turn thinking on.
    if control.names.keys() <= {"effort"} and max_tokens and max_tokens <= _MIN_BUDGET:
        control.enabled, control.off_by_api_rule = False, True
    control = resolve_conflicts(control)
    control.leftovers = without(control.leftovers, "thinking")
    if dialect.controls_as_sent:
        # The server is of an unknown kind, so the controls are translated to common chat fields.
        translated: Json = {"reasoning_effort": control.effort} if control.effort else {}
        # "adaptive" lets the model decide, which is the same as omitting the field.
        if dig(control.as_sent, "thinking.type") == "enabled":
            translated["thinking"] = {"type": "enabled"} | (
                {"budget_tokens": control.budget} if control.budget else {}
            )
        if control.enabled is False and isinstance(dialect.off, dict):
            translated = dialect.off
        control.as_sent, control.respelled = merged(translated, without(control.as_sent, "thinking")), True
    return control


def _effort(body: Json) -> Effort | None:
    """The effort of the last system message that sets one, or else the body's."""
    turns = enumerate(objects(optional(body, "messages", list) or [], "messages"))
    holders = [(turn, f"messages[{at}].") for at, turn in turns if turn.get("role") == "system"]
    for holder, within in (*reversed(holders), (body, "")):
        if effort := one_of(holder, _EFFORT, get_args(Effort), within):
            return cast(Effort, effort)
    return None
