"""The one interface of all that a choice's deltas pass between the upstream and the client."""

from thinkwire.core.events import Delta, ReplyRepair, Usage


class Stage:
    """Takes one choice's deltas in their order, and may hold some until it knows what they are.

    There is one rule for holding text. A stage that sets `holding` is told to `stop_holding` once a
    streaming client has waited for `HOLD_SECONDS`. It leaves that unset, and holds until the turn ends, only
    where giving the text up could leak thinking, send it twice or break the requested format.

    A stage names what it changes in `repaired`. To end the choice, it sets the separator's `stop_reason`.
    """

    def __init__(self, repaired: set[ReplyRepair]) -> None:
        self.repaired = repaired
        self.holding = False
        # It will change nothing more, and is taken out of the list.
        self.done = False

    def feed(self, delta: Delta, out: list[Delta]) -> None:
        """Append what the next stage gets."""
        raise NotImplementedError

    def passes_thinking(self, text: str) -> bool:
        """Whether a backlog of deltas that are only this thinking may bypass the stage."""
        return True

    def stop_holding(self, out: list[Delta]) -> None:
        """The client has waited long enough."""

    def flush(self, out: list[Delta], usage: Usage | None) -> None:
        """No more will come, so release all that is held."""


def ends_text(delta: Delta) -> bool:
    return bool(delta.finish or delta.calls)
