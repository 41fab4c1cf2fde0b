"""What early stops cost, and what the holdouts show that they saved."""

from collections.abc import Sequence

from thinkwire.core.events import Json
from thinkwire.core.intervals import mean_interval, score_interval
from thinkwire.core.record import Record

# `samples` are the holdouts that would have been cut. The sums after it are over those.
SUMS = ("requests", "stopped", "probe_tokens", "holdouts", "samples", "saved", "compared", "changed")
SQUARES = "saved_squares"


def early_stop_sums(records: Sequence[Record]) -> tuple[float, ...]:
    """Return the values of SUMS and SQUARES for records that were watched for an early stop."""
    holdouts = [one for one in records if one.early_stop == "holdout"]
    # A holdout that failed or was cancelled has not shown all that a cut would have saved.
    samples = [
        one
        for one in holdouts
        if one.outcome == "ok" and (one.saved_tokens or one.answer_changed is not None)
    ]
    return (
        len(records),
        sum(one.thinking_ended == "settled" for one in records),
        sum(one.probe_tokens for one in records),
        len(holdouts),
        len(samples),
        sum(one.saved_tokens for one in samples),
        sum(one.answer_changed is not None for one in samples),
        sum(bool(one.answer_changed) for one in samples),
        float(sum(one.saved_tokens**2 for one in samples)),
    )


def estimate(sums: Json) -> Json:
    """Each stop is taken to have saved what the samples would have. All probes are charged against that."""
    stopped, probes, samples, compared = (
        sums[name] for name in ("stopped", "probe_tokens", "samples", "compared")
    )
    each = sums["saved"] / samples if samples else None
    bounds = mean_interval(sums["saved"], sums[SQUARES], samples) if samples > 1 else None
    share = sums["changed"] / compared if compared else None
    return {name: sums[name] for name in ("requests", "stopped", "probe_tokens", "holdouts", "samples")} | {
        "saved_tokens": None if each is None else round(stopped * each) - probes,
        "saved_interval": bounds and [round(stopped * max(one, 0)) - probes for one in bounds],
        "changed_share": share,
        "changed_interval": None if share is None else list(score_interval(share, compared)),
    }
