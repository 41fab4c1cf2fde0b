"""One request: who makes it, what they may do, and its record."""

import asyncio
import time
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from thinkwire.core.errors import ApiError
from thinkwire.core.events import Json, Summary, Usage
from thinkwire.core.jsontext import dig
from thinkwire.core.key_rules import Rules
from thinkwire.core.options import PRICED_TOKENS, Price
from thinkwire.core.record import Record, RepairCost

_NO_RULES = Rules()
# From this body size on, one pass over the messages blocks the event loop for milliseconds.
_LARGE_BYTES = 2**20


@dataclass(slots=True)
class RequestContext:
    """What the server knows of a request's caller, and the record that the pipeline fills."""

    record: Record
    # Identifies the caller's API key. All callers without a key share one owner.
    owner: bytes
    # The limits of the caller's API key.
    rules: Rules = _NO_RULES
    # An admin sees the usage of every key. On a gateway without keys, every caller is one.
    admin: bool = True
    # The `traceparent` header to send upstream: the client's own, or that of the gateway's span.
    traceparent: str | None = None
    body_bytes: int = 0
    _start: float = field(default_factory=time.monotonic)

    @property
    def models(self) -> tuple[str, ...] | None:
        return self.rules.models

    def elapsed(self) -> float:
        return time.monotonic() - self._start

    async def yield_to_loop(self) -> None:
        """Between two passes over a large conversation, let the other streams move.

        A thread would not help: the passes hold the interpreter's lock.
        """
        if self.body_bytes >= _LARGE_BYTES:
            await asyncio.sleep(0.001)

    def received(self, body: Json) -> None:
        """Note the model and the user that a body names, before anything in it can be refused."""
        record, model = self.record, body.get("model")
        user = body.get("user") or body.get("safety_identifier")
        if not user and "metadata" in body:
            user = dig(body, "metadata.user_id")
        record.requested = record.requested or (model if isinstance(model, str) else "")
        record.end_user = user if isinstance(user, str) else None

    def allows(self, model: str) -> bool:
        """`model` is a full name, `upstream/name`, so that no alias gets round a limit."""
        return self.models is None or any(fnmatchcase(model, pattern) for pattern in self.models)

    def check_model(self, model: str) -> None:
        if not self.allows(model):
            raise ApiError(
                403, f"This key may not use the model {model!r}.", code="model_not_allowed", param="model"
            )

    def visible_key(self, wanted: str | None) -> str | None:
        """The key whose requests to show to a caller who asks for those of `wanted`. None is all keys."""
        if not self.admin and wanted not in (None, self.record.key):
            raise ApiError(403, "Another key's requests need an admin's key.", code="admin_only", param="key")
        return wanted if self.admin else self.record.key

    def use_model(self, model: str) -> None:
        self.check_model(model)
        for attempt in self.record.attempts:
            attempt.model = attempt.model or self.record.model
        self.record.model = model

    def failed(self, error: ApiError) -> None:
        record = self.record
        record.outcome, record.status, record.error = "error", error.status, (error.code or error.kind)[:64]
        record.failure, record.message = error.failure.kind if error.upstream else "", error.message
        # An error and the frames that name it are a cycle, which would hold the whole request.
        cause: BaseException | None = error
        while cause:
            cause.__traceback__, cause = None, cause.__context__

    def bill(self, billed: Usage, price: Price | None) -> None:
        """Add what one try cost, at the price of the model that it was made on."""
        record = self.record
        record.billed_prompt_tokens += billed.prompt
        record.billed_completion_tokens += billed.completion
        record.cached_tokens += _prompt_detail(billed, "cached_tokens", billed.prompt)
        if price:
            record.cost = (record.cost or 0) + _cost(billed, price)

    def note_repair_call(self, repair: str, billed: Usage, price: Price | None) -> None:
        """Put a call down to a repair. It is billed with the rest of its try."""
        self.record.repair_costs = costs = self.record.repair_costs or {}
        so_far = costs.setdefault(repair, RepairCost())
        so_far.tokens += billed.prompt + billed.completion
        if price:
            so_far.cost = (so_far.cost or 0) + _cost(billed, price)

    def spent(self, summary: Summary, price: Price | None) -> None:
        """Record the last try, which is the one that the client got."""
        record, usage = self.record, summary.usage or Usage()
        self.bill(summary.billed or usage, price)
        record.prompt_tokens, record.completion_tokens = usage.prompt, usage.completion
        record.reasoning_tokens = usage.reasoning or 0
        record.repaired = ", ".join(summary.repaired)
        if summary.thought:
            record.count, record.thinking_ended = summary.thought.source, summary.thought.ended
        if probing := summary.probing:
            record.early_stop = "holdout" if probing.holdout else "on"
            record.probe_tokens, record.answer_changed = probing.prompt + probing.completion, probing.changed
            record.saved_tokens = max(record.reasoning_tokens - probing.cut_at, 0) if probing.cut_at else 0
        if price:
            record.thinking_cost = price.of(0, record.reasoning_tokens)


def _cost(billed: Usage, price: Price) -> float:
    cached = _prompt_detail(billed, "cached_tokens", billed.prompt)
    written = _prompt_detail(billed, "cache_write_tokens", billed.prompt - cached)
    extra = price.cache_surcharge(written, _prompt_detail(billed, "cache_write_1h_tokens", written))
    return price.of(billed.prompt, billed.completion, cached) + extra / PRICED_TOKENS


def _prompt_detail(usage: Usage, key: str, most: int) -> int:
    count = dig(usage.fields, f"prompt_tokens_details.{key}")
    return min(max(count, 0), most) if type(count) is int else 0
