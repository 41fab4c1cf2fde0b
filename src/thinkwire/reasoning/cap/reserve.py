"""Keep the default reserve for the answer only where the reply turns out to need it."""

from thinkwire.core.events import Delta
from thinkwire.reasoning.cap.monitor import Monitor, tokens_in
from thinkwire.reasoning.separate.separator import Separator


class ReserveHold:
    """Holds the upstream's deltas, unread, from just before the reserve until the reply's end is known.

    If the reply ends within `max_tokens`, the reserve is lifted and they are read as if there had been none.
    If it runs out, they are read with the reserve in force, which cuts the thinking where the reserve begins.
    """

    def __init__(self, choice: Separator, monitor: Monitor, max_tokens: int) -> None:
        self._choice, self._monitor, self._max_tokens = choice, monitor, max_tokens
        self._held: list[Delta] = []
        self._tokens = self._least_tokens = 0
        self._tail = ""
        # What is held includes the start of the answer, so there is no thinking left to end.
        self.has_answer = False
        self.done = False

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    def feed(self, delta: Delta) -> list[Delta]:
        """The deltas to read now."""
        choice, monitor = self._choice, self._monitor
        if not self._held:
            if choice.answered or choice.closed:
                return [*self.lift(), delta]
            if not monitor.would_near_limit(tokens_in(delta)):
                return [delta]
            self._tokens, self._least_tokens = monitor.spent, choice.tokens or monitor.chunks
        self._held.append(delta)
        self._tokens += tokens_in(delta)
        self._least_tokens += delta.tokens or bool(delta.thinking or delta.answer)
        self.has_answer = self.has_answer or self._ends_thinking(delta)
        over_budget = monitor.budget is not None and self._tokens >= monitor.budget and not self.has_answer
        if delta.finish == "length" or over_budget:
            return self._release()
        # Some providers do not count the thinking against `max_tokens`. No reserve is needed there.
        return self.lift() if delta.finish or self._least_tokens > self._max_tokens else []

    def lift(self) -> list[Delta]:
        """Give up the reserve, and return what was held."""
        self._monitor.lift_reserve()
        return self._release()

    def _release(self) -> list[Delta]:
        held, self._held, self.has_answer, self.done = self._held, [], False, True
        return held

    def _ends_thinking(self, delta: Delta) -> bool:
        if delta.calls or self._choice.engine_split:
            return bool(delta.calls or delta.answer.strip())
        closers, text = self._choice.format.closers, self._tail + delta.answer
        self._tail = text[-max(map(len, closers)) :]
        return any(closer in text for closer in closers)
