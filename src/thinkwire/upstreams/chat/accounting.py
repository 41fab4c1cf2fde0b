"""Read per-token counts and ids from an engine's chunks."""

from thinkwire.core.events import Delta, Json
from thinkwire.core.jsontext import dig
from thinkwire.profiles.dialect import Accounting
from thinkwire.upstreams.chat.fast_path import Logprobs, Timings

# Inside a JSON string these quotes would be escaped, so this can only be the key.
_PROMPT_IDS = b'"prompt_token_ids":['


class TokenReader:
    """Sets `tokens` and `token_ids` on deltas, and removes the fields that the client did not ask for."""

    def __init__(self, accounting: Accounting, *, hide: bool) -> None:
        self._accounting = accounting
        self._hidden = accounting.adds if hide else ()
        self._totals: dict[int, int] = {}
        self._held = ""
        self.hides_ids = hide and accounting.kind == "token_ids"
        self._hides_timings = "timings" in self._hidden and accounting.total == "timings.predicted_n"
        self._hides_logprobs = hide and accounting.kind == "logprobs"
        self.allows_fast_path = self.hides_ids or self._hides_timings or self._hides_logprobs
        # The prompt's size in tokens. A cancelled reply has no usage, so this is its only source.
        self.prompt: int | None = None

    def trim(self, data: bytes) -> bytes:
        """Remove the prompt's token ids before decoding, since a long history has 100,000 of them."""
        if self.hides_ids and (start := data.find(_PROMPT_IDS)) >= 0 and (end := data.find(b"]", start)) >= 0:
            self.prompt = data.count(b",", start, end) + 1
            return data[: start + len(_PROMPT_IDS)] + data[end:]
        return data

    def read(self, delta: Delta, chunk: Json, choice: Json) -> None:
        _READERS[self._accounting.kind](self, delta, chunk, choice)
        for key in self._hidden:
            choice.pop(key, None)

    def read_fast(self, delta: Delta, timings: Timings | None, logprobs: Logprobs | None) -> bool:
        """The equivalent of `read` for a fast-path chunk. Returns False if the chunk needs `read`."""
        if timings and not logprobs and self._hides_timings and self.prompt:
            self._take_total(delta, timings.predicted_n)
        elif logprobs and not timings and self._hides_logprobs:
            self._take_tokens(delta, [entry.token for entry in logprobs.content])
        else:
            return False
        return True

    def hide(self, chunk: Json, *, last: bool) -> None:
        # llama.cpp always sends timings in its last chunk, so the client expects those.
        if not (last and self._accounting.kind == "running"):
            for key in self._hidden:
                chunk.pop(key, None)

    def _ids(self, delta: Delta, chunk: Json, choice: Json) -> None:
        self.prompt = self.prompt or len(chunk.get("prompt_token_ids") or ()) or None
        if ids := choice.get("token_ids"):
            if set(map(type, ids)) != {int} or min(ids) < 0 or max(ids) >= 2**32:
                raise ValueError("token_ids holds something other than token ids")
            delta.token_ids, delta.tokens = ids, len(ids)

    def _running(self, delta: Delta, chunk: Json, choice: Json) -> None:
        if "message" in choice:
            # A non-streaming reply has no running total, but its logprobs, if requested, have every id.
            ids = [entry.get("id") for entry in dig(choice, "logprobs.content") or ()]
            self._ids(delta, chunk, {"token_ids": ids if None not in ids else None})
            return
        total = dig(chunk, self._accounting.total)
        if not self.prompt and total:
            self.prompt = sum(int(dig(chunk, path) or 0) for path in self._accounting.prompt)
        if type(total) is int and total < 2**31:
            self._take_total(delta, total)

    def _take_total(self, delta: Delta, total: int) -> None:
        if (before := self._totals.get(delta.choice, 0)) <= total:
            delta.tokens, self._totals[delta.choice] = total - before, total

    def _logprobs(self, delta: Delta, chunk: Json, choice: Json) -> None:
        self._take_tokens(delta, [entry["token"] for entry in dig(choice, "logprobs.content") or ()])

    def _take_tokens(self, delta: Delta, tokens: list[str]) -> None:
        if not tokens:
            return
        delta.tokens = len(tokens)
        written = self._held + "".join(tokens)
        if delta.thinking and delta.thinking != written:
            # Ollama buffers text that may start a marker, and omits the logprobs of a fully buffered token.
            _, found, self._held = written.partition(delta.thinking)
            if not found and delta.thinking.isascii():
                delta.tokens = None
        else:
            self._held = "" if delta.thinking or delta.answer else written[-64:]


_READERS = {"token_ids": TokenReader._ids, "running": TokenReader._running, "logprobs": TokenReader._logprobs}
