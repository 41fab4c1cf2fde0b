"""What a record keeps so that its request can be explained. It has no text, and defaults are not stored."""

from typing import Literal

from msgspec import Struct

from thinkwire.core.errors import FailureKind

Purpose = Literal["reply", "answer"]


class Asked(Struct, omit_defaults=True, gc=False):
    """The request, whichever API spelled it. The last fields are those of its `Control`."""

    messages: int = 0
    tools: int = 0
    choices: int = 1
    max_tokens: int | None = None
    json: bool = False
    repair: bool = True
    enabled: bool | None = None
    effort: str | None = None
    budget: int | None = None
    exclude: bool = False
    max_seconds: float | None = None
    answer_reserve: int | None = None
    break_loops: bool | None = None
    early_stop: bool | None = None


class Applied(Struct, omit_defaults=True, gc=False, kw_only=True):
    """The last plan that was made for it."""

    format: str | None = None
    thinks: bool | None = None
    # The most tokens of thinking, which limit that is, and whether the upstream was given it.
    limit: int | None = None
    limit_is: str | None = None
    native: bool = False
    max_seconds: float | None = None
    break_loops: bool = False
    # The most that the caller's key allows.
    ceiling: int | None = None
    ignored: tuple[str, ...] = ()
    unverified: tuple[str, ...] = ()


class Attempt(Struct, omit_defaults=True, gc=False):
    """One call to an upstream. `start` is in seconds from the request's."""

    replica: str
    # "answer" follows thinking that was ended.
    purpose: Purpose = "reply"
    start: float = 0
    seconds: float = 0
    # "cut" is a call that thinkwire ended on purpose.
    outcome: Literal["ok", "cut", "error", "cancelled"] = "ok"
    status: int | None = None
    error: str = ""
    failure: FailureKind | None = None
    # Empty where it is the record's.
    model: str = ""
