"""Work out the limits on one request's thinking, from the caller's control and the model's options."""

import math
from typing import Any

from msgspec import Struct

from thinkwire.core.errors import bad_field
from thinkwire.core.events import Ending
from thinkwire.core.options import ModelOptions
from thinkwire.core.request import Control, Effort, Request
from thinkwire.profiles.dialect import Dialect
from thinkwire.reasoning.cap.stops import MAX_STOP_CHARS, MAX_STOPS
from thinkwire.reasoning.switch import Abilities, wants_thinking, will_think

# For models that have no effort setting. "max" is no limit.
EFFORT_BUDGETS: dict[Effort, int] = {
    "minimal": 256,
    "low": 1024,
    "medium": 4096,
    "high": 16384,
    "xhigh": 32768,
}
_LEAST_EFFORT = EFFORT_BUDGETS["minimal"]
# docs/measurements/models.md has the measurement that chose it.
CLOSING_PHRASE = (
    "I have thought enough. "
    "I will now give the final answer in the user's language, the same language as the question."
)
# The default reserve is this many tokens, or this share of a larger `max_tokens`.
_LEAST_RESERVE, _RESERVE_SHARE = 1024, 8
_RETRIES_IF_EMPTY = 2


class ThinkingLimits(Struct, kw_only=True):
    """What thinkwire has to watch for in one reply."""

    # The limit on thinking tokens, and whether it comes from the budget or from the reserve.
    tokens: int | None = None
    tokens_are: Ending = "budget"
    # The upstream was given that limit as its own budget, and it is known to enforce such a budget.
    native: bool = False
    native_enforced: bool = False
    seconds: float | None = None
    loops: bool = False
    early_stop: bool = False
    # The closing phrase, which is appended to thinking that is cut.
    phrase: str = ""
    # The caller or the config set a limit, so a reply that ends with no answer is continued.
    explicit: bool = False
    # Defaults that need no setting: thinking that ends with no answer is continued, and thinking that repeats
    # word for word is cut.
    rescues: bool = False
    repeats: bool = False
    # How many more times the call is made if its reply has nothing in it.
    retries_if_empty: int = 0
    # `tokens` is what the default reserve leaves, and binds only if the reply runs out of `max_tokens`.
    # A larger budget binds in any case.
    default_reserve: bool = False
    budget_past_reserve: int | None = None
    # Stop strings that thinkwire matches in the answer, and does not send upstream.
    stops: tuple[str, ...] = ()
    shows_stop: bool = False

    @property
    def watched(self) -> bool:
        return bool(self.explicit or self.stops or self.default_reserve)


def can_cut(dialect: Dialect, abilities: Abilities) -> bool:
    """Whether an answer can be had after a cut, by a continuation or by asking again with thinking off."""
    return bool(dialect.continuations) or abilities.off is not None


def _can_watch(dialect: Dialect, abilities: Abilities) -> bool:
    return dialect.shows_thinking and can_cut(dialect, abilities)


def must_match_stops(request: Request, dialect: Dialect, *, thinking: bool) -> bool:
    """Whether the upstream takes no stop strings, or would not tell a client that needs it which matched."""
    return "stop" in dialect.refused(thinking=thinking) or (request.needs_stop and not dialect.names_stop)


def check_reserve(request: Request) -> None:
    reserve, most = request.control.answer_reserve, request.max_tokens
    if reserve is not None and most is not None and reserve >= most:
        raise bad_field(
            request.control.name("answer_reserve"), f"must be less than the reply's limit of {most} tokens"
        )


def apply_zero_budget(request: Request, options: ModelOptions, dialect: Dialect) -> None:
    """A ceiling of zero switches thinking off. So does a default of zero, unless the caller asks to think."""
    control = request.control
    if _ceiling(control, options) == 0 or (_default(control, options) == 0 and not wants_thinking(control)):
        if wants_thinking(control):
            request.notes.adapted.add("thinking=off")
        control.enabled, control.effort, control.budget = False, None, None
        control.as_sent, control.respelled = dialect.off if isinstance(dialect.off, dict) else {}, True


def resolve_limits(
    request: Request,
    options: ModelOptions,
    dialect: Dialect,
    abilities: Abilities,
    *,
    skips: bool,
    probes: bool,
) -> ThinkingLimits:
    """Work out the limits. The request's control keeps only the budget that the upstream is to get.

    Limits that cannot be enforced are noted as ignored. `probes` says whether early stop can apply.
    """
    control, phrase = request.control, _phrase(request.control, options)
    limits = ThinkingLimits(phrase=CLOSING_PHRASE if phrase is None else phrase)
    thinks = will_think(control, abilities) is not False
    # Even a model whose template shows no thinking may write some.
    may_think = not abilities.default_is_sure and _can_watch(dialect, abilities)
    if request.fields.get("stop") is not None and (
        must_match_stops(request, dialect, thinking=thinks)
        or (thinks and abilities.thinks and dialect.shows_thinking)
    ):
        limits.stops = _stops(request.fields["stop"])
        limits.shows_stop = request.fields.get("include_stop_str_in_output") is True

    ceiling = _ceiling(control, options)
    if (thinks or may_think) and control.enabled is not False:
        wanted = (options.early_stop or control.holdout) if control.early_stop is None else control.early_stop
        limits.early_stop = bool(wanted and probes and _can_watch(dialect, abilities))
        if control.early_stop and not limits.early_stop and "early_stop" in control.names:
            request.notes.ignored.add(control.name("early_stop"))
        _set_limits(limits, request, options, dialect, abilities, ceiling)
    elif ceiling is not None and abilities.thinks is not False and _can_watch(dialect, abilities):
        # A ceiling must hold even on a server that ignores the switch and thinks anyway.
        limits.tokens, limits.explicit = max(ceiling, 1), True
    if thinks and ceiling is not None and limits.tokens is None and not skips:
        request.notes.ignored.add("max_budget")
    if request.repair and not skips:
        _add_defaults(limits, request, options, dialect, abilities)
    return limits


def _add_defaults(
    limits: ThinkingLimits, request: Request, options: ModelOptions, dialect: Dialect, abilities: Abilities
) -> None:
    """Add the default safeguards. They are never sent upstream or reported as ignored."""
    control, most = request.control, request.max_tokens
    limits.rescues, limits.retries_if_empty = True, _RETRIES_IF_EMPTY
    if not _can_watch(dialect, abilities) or will_think(control, abilities) is False:
        return
    limits.repeats = (options.break_loops if control.break_loops is None else control.break_loops) is None
    # A model that is not known to think is not made to stream for this, and a caller's own budget stands.
    if not most or control.answer_reserve is not None or options.answer_reserve is not None:
        return
    if not (abilities.thinks or request.stream) or (
        limits.tokens and "budget" in control.names and limits.tokens < most
    ):
        return
    reserve = min(most // 2, max(_LEAST_RESERVE, most // _RESERVE_SHARE))
    if reserve and not limits.native_enforced and (limits.tokens is None or most - reserve < limits.tokens):
        limits.budget_past_reserve, limits.tokens = limits.tokens, most - reserve
        limits.tokens_are, limits.default_reserve, limits.native = "reserve", True, False


def _set_limits(
    limits: ThinkingLimits,
    request: Request,
    options: ModelOptions,
    dialect: Dialect,
    abilities: Abilities,
    ceiling: int | None,
) -> None:
    """Set the limits of a model that may think."""
    control, cuts = request.control, can_cut(dialect, abilities)
    watches = _can_watch(dialect, abilities)
    effort_is_budget = (
        abilities.thinks is not False and not abilities.has_effort and bool(watches or dialect.budget_field)
    )
    budget = _budget(request, options, dialect, ceiling, effort_is_budget=effort_is_budget)
    reserve, most = _reserve(request, options), request.max_tokens
    limits.tokens = budget
    if reserve and most and (budget is None or most - reserve < budget):
        limits.tokens, limits.tokens_are = most - reserve, "reserve"
    limits.seconds = control.max_seconds or options.max_seconds
    limits.loops = bool(options.break_loops if control.break_loops is None else control.break_loops)
    if control.budget:
        control.enabled = True
    # Where a turn can be continued, thinkwire closes the block itself, unless the engine's own budget would
    # write the same bytes.
    if dialect.continuations:
        own_bytes = bool(limits.phrase) or not abilities.bare_closer
        closes_itself = watches and (own_bytes or limits.early_stop or abilities.thinks is False)
    else:
        closes_itself = watches and bool(_phrase(control, options))
    control.budget = None
    if not closes_itself:
        delegate_budget(limits, request, dialect, watches=watches)

    unmet = [] if cuts else ["max_seconds"]
    if not watches:
        unmet += ["break_loops"] if limits.native_enforced else ["break_loops", "budget", "answer_reserve"]
        if limits.tokens and not limits.native and abilities.has_effort:
            _limit_by_effort(request, limits.tokens, ceiling)
        limits.tokens, limits.loops = limits.tokens if limits.native_enforced else None, False
    if control.names:
        given = {"budget": budget, "answer_reserve": reserve, "max_seconds": limits.seconds}
        given["break_loops"] = control.break_loops
        requested = {one: name for one, name in control.names.items() if given.get(one)}
        request.notes.ignored |= {requested[one] for one in unmet if one in requested}
        if dialect.controls_as_sent:
            # Whether such a server stops thinking when it is asked again cannot be known.
            request.notes.unverified.update(requested.values())
    limits.seconds = limits.seconds if cuts else None
    watched = limits.tokens or limits.seconds or limits.loops or limits.early_stop
    limits.explicit = cuts and bool(watched or (reserve and watches))


def _limit_by_effort(request: Request, tokens: int, ceiling: int | None) -> None:
    """An effort is the nearest thing to a budget that some providers have. A ceiling lowers the caller's."""
    control = request.control
    if not control.effort:
        control.effort = _effort_within(tokens)
    elif ceiling is not None and EFFORT_BUDGETS.get(control.effort, math.inf) > max(ceiling, _LEAST_EFFORT):
        control.effort = _effort_within(ceiling)
        request.notes.adapted.add(f"{control.name('effort')}={control.effort}")


def _effort_within(tokens: int) -> Effort:
    fitting = [effort for effort, budget in EFFORT_BUDGETS.items() if budget <= tokens]
    return fitting[-1] if fitting else "minimal"


def _budget(
    request: Request, options: ModelOptions, dialect: Dialect, ceiling: int | None, *, effort_is_budget: bool
) -> int | None:
    """The caller's budget, else that of its effort, else the default. It never exceeds the ceiling."""
    control, budget = request.control, request.control.budget
    if budget is None and not (control.effort and effort_is_budget):
        budget = _default(control, options) or None
    elif budget is None and control.effort and not dialect.controls_as_sent:
        budget = (EFFORT_BUDGETS | (options.effort_budgets or {})).get(control.effort)
        budget = min(filter(None, (budget, ceiling)), default=None)
        request.notes.adapted.add(f"{control.names.pop('effort')}={budget or 'unlimited'}")
    if ceiling is None or (budget is not None and budget <= ceiling):
        return budget
    if control.budget:
        request.notes.adapted.add(f"{control.name('budget')}={ceiling}")
    return ceiling


def _reserve(request: Request, options: ModelOptions) -> int | None:
    if request.control.answer_reserve is not None or options.answer_reserve is None:
        return request.control.answer_reserve
    # A default must leave room to think, whatever limit the caller sets.
    return min(options.answer_reserve, most // 2) if (most := request.max_tokens) else options.answer_reserve


def _phrase(control: Control, options: ModelOptions) -> str | None:
    return options.closing_phrase if control.closing_phrase is None else control.closing_phrase


def delegate_budget(limits: ThinkingLimits, request: Request, dialect: Dialect, *, watches: bool) -> None:
    """Give the limit on tokens to the upstream, if it takes one."""
    if limits.tokens and dialect.budget_field:
        least = dialect.budget_range[0]
        if limits.tokens < least and dialect.budget_holds and not watches:
            # thinkwire cannot cut this model, so the upstream's smallest budget is the nearest limit.
            limits.tokens = least
            request.notes.adapted.add(f"{dialect.budget_field}={least}")
        limits.native = limits.tokens >= least
        limits.native_enforced = limits.native and dialect.budget_holds
    request.control.budget = limits.tokens if limits.native else None


def _default(control: Control, options: ModelOptions) -> int | None:
    return options.budget if control.default_budget is None else control.default_budget


def _ceiling(control: Control, options: ModelOptions) -> int | None:
    if control.ceiling is None or options.max_budget is None:
        return options.max_budget if control.ceiling is None else control.ceiling
    return min(control.ceiling, options.max_budget)


def _stops(stop: Any) -> tuple[str, ...]:
    stops = stop if isinstance(stop, list) else [stop]
    if (
        not all(isinstance(one, str) and len(one) <= MAX_STOP_CHARS for one in stops)
        or len(stops) > MAX_STOPS
    ):
        raise bad_field("stop", f"must be at most {MAX_STOPS} strings of at most {MAX_STOP_CHARS} characters")
    return tuple(one for one in stops if one)
