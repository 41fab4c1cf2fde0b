"""Say what a sweep's choice saves against no limit, and how to put it in force."""

import glob
from collections.abc import Callable
from statistics import fmean

import msgspec
import tomli_w

from thinkwire.tools.sweep.results import Result
from thinkwire.tools.sweep.trials import EARLY_STOP, Budget


class Saving(msgspec.Struct):
    """The mean saving per reply, as an amount and a percentage. It is negative for a loss."""

    amount: float
    percent: float


class Policy(msgspec.Struct):
    """The cheapest row that is good enough. A saving is None if some reply did not report that figure."""

    budget: Budget
    tokens: Saving | None
    seconds: Saving | None
    money: Saving | None
    config: str


def tokens_spent(result: Result) -> int | None:
    """The prompt is the same in every row, so it is left out where it is known."""
    return result.total_tokens and result.total_tokens - result.prompt_tokens + (result.probe_tokens or 0)


def policy(good: list[Budget], used: dict[Budget, list[Result]]) -> Policy:
    """`good` are the rows within the tolerance. The first wins a tie."""

    def mean(budget: Budget, read: Callable[[Result], float | None]) -> float | None:
        known = [value for value in map(read, used[budget]) if value is not None]
        return fmean(known) if len(known) == len(used[budget]) else None

    def saving(read: Callable[[Result], float | None]) -> Saving | None:
        before, after = mean(None, read), mean(chosen, read)
        return Saving(before - after, 100 * (1 - after / before)) if before and after is not None else None

    chosen = min(good, key=lambda budget: mean(budget, tokens_spent) or 0)
    keys = {"early_stop": True} if chosen == EARLY_STOP else {"budget": chosen}
    config = {"models": {glob.escape(used[None][0].model): keys}}
    return Policy(
        chosen,
        saving(tokens_spent),
        saving(lambda result: result.seconds),
        saving(lambda result: result.cost),
        "" if chosen is None else tomli_w.dumps(config).strip(),
    )
