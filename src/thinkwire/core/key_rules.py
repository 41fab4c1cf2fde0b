"""The permissions and limits of an API key, and their validation."""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec

from thinkwire.core.errors import ApiError
from thinkwire.core.events import Json
from thinkwire.core.options import Count, Positive, ThinkingAs
from thinkwire.core.times import parse_time

Amount = Annotated[float, msgspec.Meta(ge=0, le=1e12)]

_MAX_VALUE = 10**18


class Rules(msgspec.Struct, frozen=True, kw_only=True):
    """A key's permissions and limits. None means no limit."""

    models: tuple[str, ...] | None = None
    requests_per_minute: Positive | None = None
    tokens_per_minute: Positive | None = None
    max_spend: Amount | None = None
    max_daily_spend: Amount | None = None
    max_monthly_spend: Amount | None = None
    max_budget: Count | None = None
    # Defaults for this key's requests, which override the model's options.
    budget: Count | None = None
    early_stop: bool | None = None
    thinking_as: ThinkingAs | None = None
    # Seconds since the epoch.
    expires: float | None = None
    admin: bool = False
    # An admin that cannot change keys.
    read_only: bool = False

    @property
    def limits_use(self) -> bool:
        """Whether the key limits tokens or spending, which are known only when a request ends."""
        return self.tokens_per_minute is not None or self.limits_spending

    @property
    def limits_spending(self) -> bool:
        return (self.max_spend, self.max_daily_spend, self.max_monthly_spend) != (None, None, None)


_FIELDS = {field.name: field for field in msgspec.structs.fields(Rules)}


def checked_rules(given: Json, display_name: Callable[[str], str]) -> Json:
    """Validate values for `Rules`, where None resets a rule. `display_name` names a rule in errors."""
    checked = {}
    for rule, value in given.items():
        if (field := _FIELDS.get(rule)) is None:
            raise _invalid(rule, f"{display_name(rule)} is not a rule. The rules are {', '.join(_FIELDS)}.")
        if value is None:
            checked[rule] = field.default
        elif rule == "expires":
            checked[rule] = future_time(value, rule, display_name(rule))
        elif type(value) is int and value > _MAX_VALUE:
            raise _invalid(rule, f"{display_name(rule)} cannot be more than {_MAX_VALUE}.")
        else:
            try:
                checked[rule] = msgspec.convert(value, field.type)
            except msgspec.ValidationError as error:
                raise _invalid(rule, f"{display_name(rule)} cannot be {value}. {error}.") from None
    for pattern in checked.get("models") or ():
        if not set(pattern) & set("/*"):
            problem = (
                f"{display_name('models')} {pattern} would match nothing. Full names are like vllm/{pattern}."
            )
            raise _invalid("models", problem)
    return checked


def future_time(value: Any, param: str, display_name: str) -> float:
    """Parse a duration such as `30d`, or an ISO date or time (UTC by default), to a timestamp."""
    text, now = value.strip() if isinstance(value, str) else "", time.time()
    if (seconds := parse_time(text)) is None:
        examples = "30d, 12h, 15m, 2031-01-31 or 2031-01-31T18:00+01:00"
        raise _invalid(param, f"{display_name} cannot be {value}. Give a span or a time, as in {examples}.")
    if seconds < now:
        raise _invalid(param, f"{display_name} cannot be {text}, which has passed. For now, give 0s.")
    return seconds


def as_iso(seconds: float | None) -> str | None:
    return None if seconds is None else f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _invalid(param: str, problem: str) -> ApiError:
    return ApiError(400, problem, code="invalid_value", param=param)
