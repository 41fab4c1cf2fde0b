"""The interface of the stages that a choice's deltas pass between the upstream and the client."""

from thinkwire.core.events import Delta, ReplyRepair, Usage


class Stage:
    """Takes one choice's deltas in their order, and may hold some until it knows what they are.

    If a stage sets `holding`, `stop_holding` is called once a streaming client has waited for `HOLD_SECONDS`.
    A stage leaves it unset, and holds until the turn ends, only where releasing the text could leak thinking,
    send it twice or break the requested format.

    A stage names what it changes in `repaired`. To end the choice, it sets the separator's `stop_reason`.
    """

    def __init__(self, repaired: set[ReplyRepair]) -> None:
        self.repaired = repaired
        self.holding = False
        # The stage will change nothing more, and is removed from the list.
        self.done = False

    def feed(self, delta: Delta, out: list[Delta]) -> None:
        """Append what the next stage gets."""
        raise NotImplementedError

    def passes_thinking(self, text: str) -> bool:
        """Whether a backlog of deltas that are only this thinking may bypass the stage."""
        return True

    def stop_holding(self, out: list[Delta]) -> None:
        """Release held text, because a streaming client has waited for `HOLD_SECONDS`."""

    def flush(self, out: list[Delta], usage: Usage | None) -> None:
        """Release all held text, because the call has ended."""


def ends_text(delta: Delta) -> bool:
    return bool(delta.finish or delta.calls)
