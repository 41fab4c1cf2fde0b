"""Confidence intervals for how far each budget's score is behind the best."""

import numpy as np
from numpy.typing import NDArray

from thinkwire.core.intervals import Interval

_TAIL = 0.025
_BATCHES, _DRAWS = 20, 500


def gap_intervals(scores: NDArray[np.float64]) -> list[Interval]:
    """For each column of prompts by budgets, a 95% interval of how far it is behind the best column.

    A Bayesian bootstrap: each draw weighs the prompts at random, the same for all budgets. One made-up prompt
    that the budget loses and one that it wins are added, as Bonett and Price do for paired proportions.
    Without them, five prompts on which the budgets tie would prove that they always do.
    """
    random = np.random.default_rng(0)
    rows, counts = np.unique(scores, axis=0, return_counts=True)
    # A last column of ones gives each draw's whole weight.
    rows = np.column_stack([rows, np.ones(len(rows))])
    draws = np.vstack([random.gamma(counts, size=(_DRAWS, len(rows))) @ rows for _ in range(_BATCHES)])
    sums, weight = draws[:, :-1], draws[:, -1]
    lost, won = random.exponential(size=(2, len(draws)))
    intervals = []
    for column in range(scores.shape[1]):
        rivals = np.delete(sums, column, axis=1).T
        gaps = (rivals - sums[:, column] + lost - won) / (weight + lost + won)
        # Any rival may be the true best, so the widest gap counts. Any may also lead by luck, so they share
        # the lower tail.
        low, high = np.quantile(gaps, [_TAIL / len(rivals), 1 - _TAIL], axis=1).max(axis=1).clip(0)
        intervals.append((float(low), float(high)))
    return intervals
