"""Estimate what a request will use, so that it can be reserved against its key's limits."""

from collections.abc import Hashable
from typing import NamedTuple

from thinkwire.core.options import Price
from thinkwire.core.record import Record

_MAX_KINDS = 64
_MAX_TOKENS = 2**31
# The weight of a new reply in the average. It rises fast, since underestimating is the worse error.
_RISE, _FALL = 0.5, 0.1


class Demand(NamedTuple):
    """A request's size in tokens, as far as that is known before it runs."""

    model: str
    price: Price | None
    prompt: int
    completion: int

    @property
    def kind(self) -> Hashable:
        return self.model, self.prompt.bit_length(), self.completion.bit_length()


class Use(NamedTuple):
    """What counts against a key's limits."""

    tokens: float
    cost: float

    @classmethod
    def of(cls, record: Record) -> "Use":
        """The usage of a record, clamped because an upstream may report any number."""
        tokens, cost = record.prompt_tokens + record.completion_tokens, record.cost or 0
        return cls(*(min(max(amount, 0), _MAX_TOKENS) for amount in (tokens, cost)))


class Estimates:
    """One key's moving averages of what similar requests used, to reserve instead of the worst case.

    Reserving the worst case would make a key that is near its limit run one request at a time. But if every
    request could rely on the average, a few cheap replies would admit a burst of expensive ones, far past the
    limit. So only a window of concurrent requests may rely on it. As in TCP's slow start, the window grows
    with each reply, up to twice the number of requests in flight.
    """

    def __init__(self) -> None:
        self._averages: dict[Hashable, Use] = {}
        self._window = 0

    def guess(self, demand: Demand, ahead: int) -> Use:
        if ahead < self._window and (average := self._averages.get(demand.kind)):
            return average
        price, completion = demand.price or Price(), min(demand.completion, _MAX_TOKENS)
        return Use(demand.prompt + completion, price.of(demand.prompt, completion))

    def learn(self, demand: Demand, used: Use, in_flight: int) -> None:
        average = self._averages.pop(demand.kind, used)
        pairs = zip(average, used, strict=True)
        self._averages[demand.kind] = Use(
            *(old + (new - old) * (_RISE if new > old else _FALL) for old, new in pairs)
        )
        if len(self._averages) > _MAX_KINDS:
            del self._averages[next(iter(self._averages))]
        self._window = min(self._window + 1, 2 * in_flight)
