"""Guess what a request will use, so that it can be held in reserve."""

from collections.abc import Hashable
from typing import NamedTuple

from thinkwire.core.options import Price
from thinkwire.core.record import Record

_KINDS = 64
_MOST_TOKENS = 2**31
# The weight of a new reply. A guess that is too low is the worse mistake.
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
        """An upstream may say anything of its usage."""
        tokens, cost = record.prompt_tokens + record.completion_tokens, record.cost or 0
        return cls(*(min(max(amount, 0), _MOST_TOKENS) for amount in (tokens, cost)))


class Estimates:
    """One key's moving averages of what similar requests used, to reserve instead of the worst case.

    Reserving the worst case would make a key that is near its limit run one request at a time. But if every
    request could rely on the average, a few cheap replies would admit a burst of expensive ones, far past the
    limit. So only a window of concurrent requests may rely on it. As in TCP's slow start, the window grows
    with each reply, up to twice the number of requests in flight.
    """

    def __init__(self) -> None:
        self._usual: dict[Hashable, Use] = {}
        self._window = 0

    def guess(self, demand: Demand, ahead: int) -> Use:
        if ahead < self._window and (usual := self._usual.get(demand.kind)):
            return usual
        price, completion = demand.price or Price(), min(demand.completion, _MOST_TOKENS)
        return Use(demand.prompt + completion, price.of(demand.prompt, completion))

    def learn(self, demand: Demand, used: Use, under_way: int) -> None:
        usual = self._usual.pop(demand.kind, used)
        pairs = zip(usual, used, strict=True)
        self._usual[demand.kind] = Use(
            *(old + (new - old) * (_RISE if new > old else _FALL) for old, new in pairs)
        )
        if len(self._usual) > _KINDS:
            del self._usual[next(iter(self._usual))]
        self._window = min(self._window + 1, 2 * under_way)
