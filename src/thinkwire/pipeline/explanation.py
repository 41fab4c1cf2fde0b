"""Note in a request's record what was asked, what was applied, and each call that was made."""

from thinkwire.core.errors import ApiError
from thinkwire.core.explanation import Applied, Asked, Attempt
from thinkwire.core.request import Request
from thinkwire.pipeline.context import RequestContext
from thinkwire.reasoning.plan import CallPlan

_MOST_ATTEMPTS = 100


def asked_in(request: Request) -> Asked:
    control, tools = request.control, request.fields.get("tools")
    return Asked(
        len(request.messages),
        len(tools) if isinstance(tools, list) else 0,
        request.choices,
        request.max_tokens,
        request.wants_json,
        request.repair,
        control.enabled,
        control.effort,
        control.budget,
        control.exclude,
        control.max_seconds,
        control.answer_reserve,
        control.break_loops,
        control.early_stop,
    )


def applied_in(call: CallPlan) -> Applied:
    limits, notes = call.limits, call.request.notes
    return Applied(
        format=call.model.facts.format_name,
        thinks=False if call.start.skips_thinking else call.start.thinks,
        limit=limits.tokens,
        limit_is=limits.tokens_are if limits.tokens else None,
        native=limits.native,
        max_seconds=limits.seconds,
        break_loops=limits.loops,
        ceiling=call.original.control.ceiling,
        ignored=tuple(sorted(notes.ignored)),
        unverified=tuple(sorted(notes.unverified)),
    )


class AttemptTimer:
    """Records the duration and the outcome of the call in its `with` block, if it has a context."""

    __slots__ = ("_attempt", "_context")

    def __init__(self, context: RequestContext | None, attempt: Attempt) -> None:
        self._context, self._attempt = context, attempt

    def __enter__(self) -> Attempt:
        if (context := self._context) and len(context.record.attempts) < _MOST_ATTEMPTS:
            context.record.attempts += (self._attempt,)
            self._attempt.start = _to_milliseconds(context.elapsed())
        return self._attempt

    def __exit__(self, kind: object, failure: BaseException | None, traceback: object) -> None:
        attempt = self._attempt
        if self._context:
            attempt.seconds = _to_milliseconds(self._context.elapsed() - attempt.start)
        if failure is None or attempt.outcome == "cut":
            return
        if isinstance(failure, ApiError):
            attempt.outcome, attempt.status = "error", failure.status
            attempt.error = (failure.code or failure.kind)[:64]
            attempt.failure = failure.failure.kind
        elif isinstance(failure, ConnectionError) or not isinstance(failure, Exception):
            attempt.outcome = "cancelled"
        else:
            attempt.outcome, attempt.status = "error", 500


def _to_milliseconds(seconds: float) -> float:
    return int(seconds * 1000) / 1000
