"""Turn a sweep's results into figures for each budget, and pick one."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from statistics import fmean

import msgspec
import numpy as np

from thinkwire.core.errors import ThinkwireError
from thinkwire.core.intervals import Interval, score_interval
from thinkwire.tools.sweep.grading import agreement_with
from thinkwire.tools.sweep.intervals import gap_intervals
from thinkwire.tools.sweep.policy import Policy, policy
from thinkwire.tools.sweep.results import Result
from thinkwire.tools.sweep.trials import EARLY_STOP, REFERENCE, Budget, Prompt, Trial

# A cut can come one upstream chunk late. Thinking that is longer by more than this was not cut.
_LATE_TOKENS = 32
_ROUNDING = 1e-9


class Figures(msgspec.Struct):
    """Scores are percentages, gaps are percentage points, and tokens are means."""

    budget: Budget
    score: float
    score_interval: Interval
    gap: float
    gap_interval: Interval
    thinking_tokens: float | None
    total_tokens: float | None
    median_seconds: float
    p90_seconds: float
    no_answer: int


class Choice(msgspec.Struct):
    budget: Budget
    # Whether the whole interval of its gap is within the tolerance.
    certain: bool
    # The smallest budget for which that holds.
    smallest_certain: Budget
    # Smaller budgets whose interval reaches into the tolerance.
    not_ruled_out: list[int]


class Summary(msgspec.Struct):
    """What a sweep found. The report, the plot and `--json` all show this."""

    model: str
    measure: str
    grade: str
    prompts: int
    repeats: int
    tolerance: float
    budgets: list[Figures]
    choice: Choice | None
    notes: list[str]
    early_stop: Figures | None = None
    policy: Policy | None = None

    @property
    def rows(self) -> list[Figures]:
        return [*self.budgets, *filter(None, [self.early_stop])]


def summarize(
    trials: list[Trial], results: dict[str, Result], budgets: list[Budget], grade: str, tolerance: float
) -> Summary:
    """Only prompts with every result count, so all budgets are measured on the same prompts."""
    unfinished = {trial.prompt.line for trial in trials if trial.key not in results}
    prompts: dict[int, Prompt] = {}
    replies: dict[tuple[int, Budget], list[Result]] = defaultdict(list)
    measure = "accuracy"
    for trial in trials:
        if (line := trial.prompt.line) in unfinished:
            continue
        result = results[trial.key]
        if trial.repeat == REFERENCE:
            measure = "agreement"
            prompts[line] = _expecting(result, trial.prompt, grade)
        else:
            prompts.setdefault(line, trial.prompt)
            replies[line, trial.budget].append(result)
    graded = {line: prompt for line, prompt in prompts.items() if prompt.is_graded}
    if not graded:
        raise ThinkwireError(
            "No prompt has all its replies, so there is nothing to compare."
            if unfinished
            else "Every no-limit answer was empty or cut off. Raise --max-tokens, or give expected answers."
        )

    tried = any(one.probe_tokens is not None for line in prompts for one in replies[line, EARLY_STOP])
    ignored = EARLY_STOP in budgets and not tried
    budgets = [budget for budget in budgets if tried or budget != EARLY_STOP]
    scores = 100 * np.array(
        [[fmean(map(prompt.is_right, replies[line, b])) for b in budgets] for line, prompt in graded.items()]
    )
    means = scores.mean(axis=0)
    used = {budget: [result for line in prompts for result in replies[line, budget]] for budget in budgets}
    figures = [
        _figures(budget, used[budget], float(mean), float(means.max()), gaps, len(graded))
        for budget, mean, gaps in zip(budgets, means, gap_intervals(scores / 100), strict=True)
    ]
    early_stop = figures.pop() if tried else None
    everything = [result for group in used.values() for result in group]
    lacks = "an expected answer" if measure == "accuracy" else "a whole no-limit answer"
    counts = {
        "Prompts left out at every budget, for a request that has no result": len(unfinished),
        f"Prompts without {lacks}, which count for tokens and time only": len(prompts) - len(graded),
        "Replies cut off at the token limit, and graded as they stood": sum(
            result.finish_reason == "length" for result in everything
        ),
        "No-limit replies whose thinking the gateway ended by a limit of its own": sum(
            result.thinking_ended not in (None, "model", "length") for result in used[None]
        ),
        "Replies that thought well past their budget, so the gateway did not hold it": sum(
            r.budget is not None and (r.thinking_tokens or 0) > r.budget + _LATE_TOKENS for r in everything
        ),
    }
    notes = [f"{what}: {count}." for what, count in counts.items() if count]
    if len({result.concurrency for result in everything}) > 1:
        notes.append("The times come from runs with different --concurrency.")
    if all(result.thinking_tokens == 0 for result in used[None]):
        notes.append("The model did not think even with no limit, so a budget changes nothing.")
    elif ignored:
        notes.append("The gateway cannot stop this model early, so that has no row.")
    if measure == "agreement" and figures[-1].score < 50:
        notes.append("Two no-limit answers mostly disagree, so agreement says little. Give expected answers.")
    choice = _choose(figures, tolerance) if means.any() else None
    # A small budget can cost more than a larger one, if the model then reasons in its answer.
    good = [row.budget for row in (*figures, early_stop) if row and row.gap <= tolerance + _ROUNDING]
    return Summary(
        model=everything[0].model,
        measure=measure,
        grade=grade,
        prompts=len(graded),
        repeats=len(used[None]) // len(prompts),
        tolerance=tolerance,
        budgets=figures,
        choice=choice,
        notes=notes,
        early_stop=early_stop,
        policy=policy(good, used) if choice else None,
    )


def _expecting(reference: Result, prompt: Prompt, grade: str) -> Prompt:
    """The prompt, with what a no-limit reply called or answered as its expected reply, if that is whole."""
    if reference.finish_reason == "length":
        return prompt
    if reference.calls:
        return replace(prompt, calls=reference.calls)
    return replace(prompt, check=agreement_with(reference.answer, grade, prompt.text))


def _figures(
    budget: Budget, results: list[Result], score: float, best: float, gaps: Interval, prompts: int
) -> Figures:
    low, high = score_interval(score / 100, prompts)
    median, p90 = np.quantile([result.seconds for result in results], [0.5, 0.9])
    return Figures(
        budget=budget,
        score=score,
        score_interval=(100 * low, 100 * high),
        gap=best - score,
        gap_interval=(min(best - score, 100 * gaps[0]), max(best - score, 100 * gaps[1])),
        thinking_tokens=_mean(result.thinking_tokens for result in results),
        total_tokens=_mean(
            one.total_tokens and one.total_tokens + (one.probe_tokens or 0) for one in results
        ),
        median_seconds=float(median),
        p90_seconds=float(p90),
        no_answer=sum(not (result.answer.strip() or result.calls) for result in results),
    )


def _mean(counts: Iterable[int | None]) -> float | None:
    known = [count for count in counts if count is not None]
    return fmean(known) if known else None


def _choose(figures: list[Figures], tolerance: float) -> Choice:
    # An early stop may be so far ahead that none is within the tolerance.
    index = next((at for at, row in enumerate(figures) if row.gap <= tolerance + _ROUNDING), len(figures) - 1)
    chosen = figures[index]
    return Choice(
        budget=chosen.budget,
        certain=chosen.gap_interval[1] <= tolerance,
        smallest_certain=next((row.budget for row in figures if row.gap_interval[1] <= tolerance), None),
        not_ruled_out=[
            row.budget
            for row in figures[:index]
            if isinstance(row.budget, int) and row.gap_interval[0] <= tolerance
        ],
    )
