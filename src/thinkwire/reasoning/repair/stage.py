"""What the repairs of a reply have in common."""

from thinkwire.core.events import Delta, ReplyRepair, Usage


class Stage:
    """One repair of one choice. It takes separated deltas, and may hold some until it knows what they are.

    What it changes it names in `repaired`.
    """

    def __init__(self, repaired: set[ReplyRepair]) -> None:
        self.repaired = repaired
        # It holds what a streaming client should not wait long for.
        self.holding = False
        # It will change nothing more.
        self.done = False

    def feed(self, delta: Delta, out: list[Delta]) -> None:
        raise NotImplementedError

    def passes_thinking(self, text: str) -> bool:
        """Whether deltas that are only this thinking may go round it."""
        return True

    def stop_holding(self, out: list[Delta]) -> None:
        """The client has waited long enough."""

    def flush(self, out: list[Delta], usage: Usage | None) -> None:
        """No more will come."""


def ends_text(delta: Delta) -> bool:
    return bool(delta.finish or delta.calls)
