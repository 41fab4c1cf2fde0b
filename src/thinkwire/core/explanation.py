"""What the ledger keeps for `thinkwire explain`. It holds no text, and default values are not stored."""

from typing import Literal

from msgspec import Struct

from thinkwire.core.errors import FailureKind

Purpose = Literal["reply", "answer"]


class Asked(Struct, omit_defaults=True, gc=False):
    """What the client asked for, in any API. The fields from `enabled` on are those of `Control`."""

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
    """What thinkwire applied: the last plan made for the request."""

    format: str | None = None
    thinks: bool | None = None
    # The cap on thinking tokens, which limit set it, and whether the upstream enforced it.
    limit: int | None = None
    limit_is: str | None = None
    native: bool = False
    max_seconds: float | None = None
    break_loops: bool = False
    # The largest budget that the caller's key allows.
    ceiling: int | None = None
    ignored: tuple[str, ...] = ()
    unverified: tuple[str, ...] = ()


class Attempt(Struct, omit_defaults=True, gc=False):
    """One call to an upstream. `start` is in seconds since the request began."""

    replica: str
    # An "answer" call asks for the answer after the thinking was cut.
    purpose: Purpose = "reply"
    start: float = 0
    seconds: float = 0
    # "cut" is a call that thinkwire ended on purpose.
    outcome: Literal["ok", "cut", "error", "cancelled"] = "ok"
    status: int | None = None
    error: str = ""
    failure: FailureKind | None = None
    # Empty if it is the same as the record's model.
    model: str = ""
