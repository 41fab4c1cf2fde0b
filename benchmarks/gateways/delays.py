"""How long each token of a paced stream took from the upstream's write to the client's read."""

from bisect import bisect_left
from itertools import accumulate
from statistics import quantiles

from benchmarks.gateways.apis import APIS, events_of
from benchmarks.gateways.workloads import Script

# One stream's reads, each with its time by `time.monotonic`, which all processes on a machine share.
Reads = list[tuple[float, bytes]]
KINDS = {"thinking": "Thinking", "first": "Answer's first token", "rest": "Its other tokens"}
PERCENTILES = (50, 99)


def token_delays(api: str, played: Script, written: list[float], reads: Reads) -> dict[str, list[float]]:
    """In seconds, by kind. `written` has the times of the upstream's writes that had text."""
    unfinished, sizes = b"", []
    for _, data in reads:
        events, _, unfinished = (unfinished + data).rpartition(b"\n\n")
        sizes.append(sum(len(APIS[api].text(event)) for event in events_of(events)))
    received = list(accumulate(sizes))
    ends = accumulate(map(len, played.thinking + played.answer))
    delays = [reads[bisect_left(received, end)][0] - at for end, at in zip(ends, written, strict=True)]
    # The thinking and the answer each begin with newlines, which a gateway may hold until text follows.
    thinking, answer = delays[1 : len(played.thinking)], delays[len(played.thinking) + 1 :]
    return {"thinking": thinking, "first": answer[:1], "rest": answer[1:]}


def percentiles(streams: list[dict[str, list[float]]]) -> dict[str, float]:
    """In milliseconds, by names such as "thinking p99"."""
    figures = {}
    for kind in KINDS:
        cuts = quantiles((one for stream in streams for one in stream[kind]), n=100, method="inclusive")
        figures |= {f"{kind} p{percentile}": cuts[percentile - 1] * 1000 for percentile in PERCENTILES}
    return figures
