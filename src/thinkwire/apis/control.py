"""Read the thinking controls (on or off, effort, limits) from the many fields that clients use for them."""

from collections.abc import Callable
from typing import Any, get_args

from thinkwire.apis.fields import optional
from thinkwire.core.errors import bad_field
from thinkwire.core.events import Json
from thinkwire.core.jsontext import dig, without
from thinkwire.core.request import Control, Effort

_SWITCH_TYPES = {"enabled": True, "adaptive": True, "auto": True, "disabled": False}
_MAX_PHRASE = 1000


def _flag(body: Json, path: str) -> bool | None:
    return optional(body, path, bool)


def _negated_flag(body: Json, path: str) -> bool | None:
    value = _flag(body, path)
    return None if value is None else not value


def _flag_if_bool(body: Json, path: str) -> bool | None:
    """Read a boolean. Other rows of `_CONTROL_FIELDS` read this field when it is an object or a string."""
    return value if type(value := body.get(path)) is bool else None


def _level(read: Callable[[Json, str], Any]) -> Callable[[Json, str], Any]:
    return lambda body, path: None if type(body.get(path)) is bool else read(body, path)


def _switch_type(body: Json, path: str) -> bool | None:
    value = optional(body, path, str)
    if value is not None and value not in _SWITCH_TYPES:
        raise bad_field(path, 'must be "enabled", "adaptive" or "disabled"')
    return _SWITCH_TYPES.get(value or "")


def _no_effort(body: Json, path: str) -> bool | None:
    return False if optional(body, path, str) == "none" else None


def _effort(body: Json, path: str) -> str | None:
    """Read an effort. An unknown level may be specific to the provider, so it is left to pass through."""
    value = optional(body, path, str)
    return value if value in get_args(Effort) else None


def _tokens(body: Json, path: str) -> int | None:
    value = optional(body, path, int)
    if value is not None and not 0 <= value < 2**31:
        raise bad_field(path, f"must be from 0 to {2**31 - 1}")
    return value


def _seconds(body: Json, path: str) -> float | None:
    value = dig(body, path)
    if value is not None and (type(value) not in (int, float) or not 0 <= value <= 1e6):
        raise bad_field(path, "must be a number of seconds from 0 to 1000000")
    return None if value is None else float(value)


def _phrase(body: Json, path: str) -> str | None:
    value = optional(body, path, str)
    if value and len(value) > _MAX_PHRASE:
        raise bad_field(path, f"must be at most {_MAX_PHRASE} characters")
    return value


# Each row is a dotted path, the `Control` attribute that it sets, its reader, and whether the field may be
# forwarded to an upstream.
_CONTROL_FIELDS: tuple[tuple[str, str, Callable[[Json, str], Any], bool], ...] = (
    ("reasoning.enabled", "enabled", _flag, True),
    ("thinking.type", "enabled", _switch_type, True),
    ("chat_template_kwargs.enable_thinking", "enabled", _flag, True),
    ("enable_thinking", "enabled", _flag, True),
    ("thinking", "enabled", _flag_if_bool, True),
    ("think", "enabled", _flag_if_bool, True),
    ("think", "enabled", _level(_no_effort), True),
    ("think", "effort", _level(_effort), True),
    ("reasoning_effort", "enabled", _no_effort, True),
    ("reasoning.effort", "enabled", _no_effort, True),
    ("reasoning_effort", "effort", _effort, True),
    ("reasoning.effort", "effort", _effort, True),
    ("reasoning.max_tokens", "budget", _tokens, True),
    ("thinking_token_budget", "budget", _tokens, True),
    ("thinking.budget_tokens", "budget", _tokens, True),
    ("thinking_budget", "budget", _tokens, True),
    # Never passed on: with a schema, vLLM would skip the thinking and can lose the answer.
    ("reasoning.exclude", "exclude", _flag, False),
    ("include_reasoning", "exclude", _negated_flag, False),
    ("reasoning.max_seconds", "max_seconds", _seconds, False),
    ("reasoning.answer_reserve", "answer_reserve", _tokens, False),
    ("reasoning.break_loops", "break_loops", _flag, False),
    ("reasoning.early_stop", "early_stop", _flag, False),
    ("reasoning.closing_phrase", "closing_phrase", _phrase, False),
)
_OBJECTS = ("reasoning", "thinking")
_TOP_LEVEL_KEYS = frozenset(path.partition(".")[0] for path, *_ in _CONTROL_FIELDS)


def take_control(body: Json) -> Control:
    """Read the thinking controls from a chat-shaped body, and remove their fields from it."""
    control = Control()
    if _TOP_LEVEL_KEYS.isdisjoint(body):
        return control
    for name in ("reasoning", "chat_template_kwargs"):
        optional(body, name, dict)
    for name, kind, other in (("thinking", dict, "an object"), ("think", str, "a level")):
        if body.get(name) is not None and type(body[name]) not in (bool, kind):
            raise bad_field(name, f"must be true, false or {other}")
    control.as_sent = rest = {key: body[key] for key in _TOP_LEVEL_KEYS if key in body}
    for path, attribute, read, forwarded in _CONTROL_FIELDS:
        if (value := read(body, path)) is None:
            continue
        if attribute in control.names and getattr(control, attribute) != value:
            raise bad_field(path, f"contradicts `{control.names[attribute]}`")
        setattr(control, attribute, value)
        control.names.setdefault(attribute, path)
        rest = without(rest, path)
        if not forwarded:
            control.as_sent = without(control.as_sent, path)
    for key in _TOP_LEVEL_KEYS:
        body.pop(key, None)
    for key, value in rest.items():
        if value is not None:
            (control.leftovers if key in _OBJECTS else body)[key] = value
    # DeepSeek's and Kimi's templates name the switch `thinking`. It stays in the body for them to read.
    if control.enabled is None and type(switch := dig(body, "chat_template_kwargs.thinking")) is bool:
        control.enabled, control.names["enabled"] = switch, "chat_template_kwargs.thinking"
    return resolve_conflicts(control)


def resolve_conflicts(control: Control) -> Control:
    """Resolve conflicts: a limit of 0 turns thinking off, and off overrides an effort.

    Many clients send an effort by default, so that conflict is no error.
    """
    if control.enabled is False and control.budget:
        raise bad_field(
            control.names["budget"], f"contradicts `{control.names['enabled']}`, which switches thinking off"
        )
    for limit in ("budget", "max_seconds"):
        if getattr(control, limit) == 0:
            control.enabled, control.names["enabled"] = False, control.names[limit]
    if control.enabled is False:
        control.effort = control.budget = control.max_seconds = None
    return control
