"""Watch one choice as it streams, and say when its thinking, or its answer, has to end."""

from typing import Literal

from thinkwire.core.events import Delta, Ending
from thinkwire.reasoning.cap.limits import ThinkingLimits
from thinkwire.reasoning.cap.loops import LoopDetector
from thinkwire.reasoning.cap.sentences import SentenceCut
from thinkwire.reasoning.cap.stops import StopScanner
from thinkwire.reasoning.separate.separator import BYTES_PER_TOKEN, Separator

# With a grammar that may bind the thinking too: "try" sends it and sees, and "later" keeps it for the answer.
Grammar = Literal["now", "try", "later"]
# Beside the endings of the thinking: a stop string ended the answer, or the grammar left no room to think.
Verdict = Ending | Literal["stopped", "suppressed"]


class Monitor:
    def __init__(
        self, choice: Separator, caps: ThinkingLimits, grammar: Grammar, opener_tokens: int, *, thinks: bool
    ) -> None:
        self._thinks = thinks
        self._choice = choice
        self._caps = caps
        self._grammar = grammar
        self._opener_tokens = opener_tokens
        self._loops = LoopDetector() if caps.loops else None
        self._scanner: StopScanner | None = None
        self._chunks = self._bytes = 0
        # An upstream that has the limit gets the chance to keep it: only the token after it is too many.
        self._most = None if caps.tokens is None or caps.native_holds else caps.tokens + caps.native
        self._sentences = SentenceCut(choice, self._most) if self._most and not caps.native else None

    def check(self, deltas: list[Delta], thinking: str) -> Verdict | None:
        """`deltas` are what one upstream delta became, and are changed to what the client may see.

        `thinking` is what it wrote inside the block, even if that is held back or stays in the answer.
        """
        choice, last = self._choice, deltas[-1]
        if self._sentences and (choice.answered or choice.closed or last.finish):
            deltas[:0], self._sentences = self._sentences.release(), None
        if self._grammar == "try" and (choice.thought or choice.answered):
            self._grammar = "now"
            if not (choice.thought or choice.engine_split):
                deltas.clear()
                return "suppressed"
        if self._grammar == "later" and (choice.answered or last.finish == "stop"):
            for delta in deltas:
                delta.answer, delta.calls, delta.finish = "", None, None
            return "model"
        if self._caps.stops and (choice.answered or not thinking) and self._stops_at(deltas):
            return "stopped"
        if choice.answered or (choice.closed and not last.finish):
            return None
        if last.finish:
            if not (self._caps.insists and last.finish == "stop" and (self._thinks or choice.had_block)):
                return None
            choice.take_back_finish(last)
            return "model"
        # A step with no text may be the closer, which the engine took out.
        if not thinking:
            return None
        if not self._chunks and self._choice.tokens:
            # The opener cannot have taken more tokens than have come before this one.
            self._opener_tokens = min(self._opener_tokens, self._choice.tokens - 1)
        self._chunks += 1
        self._bytes += len(thinking.encode())
        spent = self._spent()
        if self._sentences:
            self._sentences.step(deltas, thinking, spent)
        if self._most is not None and spent >= self._most:
            deltas += self._sentences.cut() if self._sentences else ()
            return self._caps.tokens_are
        return "loop" if self._loops and self._loops.feed(thinking) else None

    def _spent(self) -> int:
        if self._choice.tokens:
            return self._choice.tokens - self._opener_tokens
        # With no account of the tokens, a chunk holds at least one.
        return max(self._chunks, self._bytes // BYTES_PER_TOKEN)

    def _stops_at(self, deltas: list[Delta]) -> bool:
        for at, delta in enumerate(deltas):
            if delta.answer:
                self._scanner = self._scanner or StopScanner(
                    self._caps.stops, after_thinking=self._choice.had_block
                )
                delta.answer = self._scanner.feed(delta.answer)
                if self._scanner.found is not None:
                    delta.finish, delta.calls = "stop", None
                    delta.answer += self._scanner.found if self._caps.shows_stop else ""
                    # Where vLLM names the string that matched.
                    delta.choice_fields = (delta.choice_fields or {}) | {"stop_reason": self._scanner.found}
                    del deltas[at + 1 :]
                    return True
            if self._scanner and not delta.thinking and (delta.finish or delta.calls):
                delta.answer += self._scanner.finish()
        return False

    def flush(self, out: list[Delta]) -> None:
        out += self._sentences.release() if self._sentences else ()
        if self._scanner and (held := self._scanner.finish()):
            out.append(Delta(self._choice.choice, answer=held))
