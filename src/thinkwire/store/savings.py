"""What early stops cost, and what the holdouts show that they saved."""

from collections.abc import Iterable, Sequence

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


def estimate(models: Sequence[Json]) -> Json:
    """From each model's sums. A stop is taken to have saved what its model's samples would have.

    A model that has stops and no samples is left out of the saving, with its probes. Their cost alone would
    show as a loss that nobody measured.
    """
    total = {name: sum(one[name] for one in models) for name in SUMS}
    sampled = [one for one in models if one["samples"]]
    unmeasured = [one for one in models if one["stopped"] and not one["samples"]]
    probes = total["probe_tokens"] - sum(one["probe_tokens"] for one in unmeasured)

    def net(each: Iterable[float]) -> int:
        saved = sum(round(one["stopped"] * max(mean, 0)) for one, mean in zip(sampled, each, strict=True))
        return int(saved - probes)

    bounds = None
    if sampled and all(one["samples"] > 1 for one in sampled):
        intervals = (mean_interval(one["saved"], one[SQUARES], one["samples"]) for one in sampled)
        bounds = [net(ends) for ends in zip(*intervals, strict=True)]
    share = total["changed"] / total["compared"] if total["compared"] else None
    return {name: total[name] for name in ("requests", "stopped", "probe_tokens", "holdouts", "samples")} | {
        "unmeasured": sum(one["stopped"] for one in unmeasured),
        "saved_tokens": net(one["saved"] / one["samples"] for one in sampled) if sampled else None,
        "saved_interval": bounds,
        "changed_share": share,
        "changed_interval": None if share is None else list(score_interval(share, total["compared"])),
    }
