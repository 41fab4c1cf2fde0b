"""Prometheus's series, and how a batch of finished requests adds to them."""

from collections import Counter, defaultdict
from operator import attrgetter
from typing import NamedTuple

from thinkwire.core.record import Record
from thinkwire.telemetry.labels import ModelLabels

_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320, 640, 1280)
_TOKENS = tuple(2**power for power in range(4, 18))
_TOKEN_KINDS = ("prompt", "cached", "completion", "reasoning", "billed_prompt", "billed_completion", "probe")


class Batch(NamedTuple):
    """The requests that one worker finished since its last batch, and its current gauges."""

    finished: list[Record]
    in_flight: int
    # Whether each is up, by its upstream's name and its own.
    replicas: dict[tuple[str, str], bool]


class Series:
    """The counts of a whole gateway. Several workers send their batches to their parent's."""

    def __init__(self) -> None:
        # Imported here to keep startup fast.
        import prometheus_client as prometheus

        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
        self._render = prometheus.generate_latest
        self._registry = own = prometheus.CollectorRegistry()

        def counter(name: str, meaning: str, *labels: str) -> prometheus.Counter:
            return prometheus.Counter(f"thinkwire_{name}", meaning, ("model", *labels), registry=own)

        def histogram(name: str, meaning: str, buckets: tuple[float, ...]) -> prometheus.Histogram:
            return prometheus.Histogram(
                f"thinkwire_{name}", meaning, ["model"], buckets=buckets, registry=own
            )

        self._labels = ModelLabels()
        self._latest: dict[int, Batch] = {}
        self._shown: dict[tuple[str, str], bool] = {}
        self._in_flight = prometheus.Gauge(
            "thinkwire_requests_in_flight", "Unfinished requests.", registry=own
        )
        replica_key = ("upstream", "replica")
        self._up = prometheus.Gauge(
            "thinkwire_replica_up", "0 if any worker has it as down.", replica_key, registry=own
        )
        self._attempts = prometheus.Counter(
            "thinkwire_attempts", "Calls to upstreams.", (*replica_key, "outcome", "status"), registry=own
        )
        self._tallies = {
            counter("requests", "Finished requests.", "api", "outcome", "status"): attrgetter(
                "api", "outcome", "status"
            ),
            counter("thinking_ended", "Replies, by what ended the thinking.", "by"): attrgetter(
                "thinking_ended"
            ),
            counter("counts", "Replies, by the source of the count.", "source"): attrgetter("count"),
        }
        self._repairs = counter(
            "repairs", "What was repaired in replies, or adapted in requests.", "side", "repair"
        )
        tokens = counter("tokens", "Tokens. The kinds overlap.", "kind")
        self._sums = [
            *((tokens, (kind,), attrgetter(f"{kind}_tokens")) for kind in _TOKEN_KINDS),
            (counter("cost", "Cost, at the config's prices."), (), attrgetter("cost")),
            (counter("thinking_cost", "The thinking's part of the cost."), (), attrgetter("thinking_cost")),
        ]
        self._histograms = {
            histogram("first_token_seconds", "Time to the first token.", _SECONDS): attrgetter("first_token"),
            histogram("first_answer_seconds", "Time to the answer.", _SECONDS): attrgetter("first_answer"),
            histogram("duration_seconds", "Time to the end.", _SECONDS): attrgetter("duration"),
            histogram("thinking_tokens", "Length of the thinking.", _TOKENS): attrgetter("reasoning_tokens"),
        }

    def add(self, batch: Batch, worker: int = 0) -> None:
        self._latest[worker] = batch._replace(finished=[])
        self._set_gauges()
        self._count(batch.finished)

    def forget(self, worker: int) -> None:
        """A worker that has ended has no request in flight. What it counted stays in the sums."""
        self._latest.pop(worker, None)
        self._set_gauges()

    def page(self) -> bytes:
        return self._render(self._registry)

    def _set_gauges(self) -> None:
        self._in_flight.set(sum(batch.in_flight for batch in self._latest.values()))
        replicas: dict[tuple[str, str], bool] = {}
        for batch in self._latest.values():
            replicas |= {
                replica_key: up and replicas.get(replica_key, True)
                for replica_key, up in batch.replicas.items()
            }
        for replica_key in self._shown.keys() - replicas.keys():
            self._up.remove(*replica_key)
        for replica_key, up in replicas.items() - self._shown.items():
            self._up.labels(*replica_key).set(up)
        self._shown = replicas

    def _count(self, finished: list[Record]) -> None:
        calls = Counter(
            (one.model or record.model, one.replica, one.outcome, one.status)
            for record in finished
            for one in record.attempts
        )
        for (model, replica, outcome, status), times in calls.items():
            self._attempts.labels(model.partition("/")[0], replica, outcome, status or "").inc(times)
        by_model = defaultdict(list)
        for record in finished:
            by_model[self._labels.of(record)].append(record)
        for model, records in by_model.items():
            for counter, read in self._tallies.items():
                for labels, times in Counter(filter(None, map(read, records))).items():
                    counter.labels(model, *(labels if isinstance(labels, tuple) else [labels])).inc(times)
            for side, read in (("reply", attrgetter("repaired")), ("request", attrgetter("adapted"))):
                for names, times in Counter(filter(None, map(read, records))).items():
                    for name in names.split(", "):
                        # Without its value, so that there is a fixed number of series.
                        self._repairs.labels(model, side, name.partition("=")[0]).inc(times)
            for counter, labels, read in self._sums:
                if (total := sum(filter(None, map(read, records)))) > 0:
                    counter.labels(model, *labels).inc(total)
            for histogram, read in self._histograms.items():
                if values := list(filter(None, map(read, records))):
                    observe = histogram.labels(model).observe
                    for value in values:
                        observe(value)
