"""One turn of a model, from top to bottom: think up to any limit, answer, and correct what is invalid.

These generators do no I/O. Each yields a step, such as a call to the upstream, and is sent what came of it.
They alone decide which call comes next. The driver (`pipeline/driver.py`) performs the steps, and has
already retried a transient failure by the time that one is seen here.

A `CallPlan` describes one call. A reader takes that call's output, passes it on to the client, and is then
the call's outcome. `Reply` records what has happened so far; `reply.thinking` is the thinking's reader.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from thinkwire.core.errors import ApiError, upstream_fault
from thinkwire.core.events import Delta, Json
from thinkwire.core.request import Request
from thinkwire.reasoning.call import CallReader
from thinkwire.reasoning.cap.closing import close_thinking
from thinkwire.reasoning.continuations import answer_calls, opening_calls
from thinkwire.reasoning.overflow import check_for_overflow
from thinkwire.reasoning.plan import CallPlan, for_each_choice, thinking_call
from thinkwire.reasoning.reply import Reply
from thinkwire.reasoning.request.refusals import repaired_after
from thinkwire.reasoning.request.truncation import lacks_room, truncated
from thinkwire.reasoning.save.probes import probe_calls, resuming_calls
from thinkwire.reasoning.save.reader import ProbedReader
from thinkwire.reasoning.save.tool_steps import step_probe_calls
from thinkwire.reasoning.steps import Call, CheckRefusal, Concurrently, Flow, Plan, Render, Send, Timer, Wait
from thinkwire.reasoning.valid.contract import Contract
from thinkwire.reasoning.valid.corrections import MAX_TRIES, corrected, correction_calls
from thinkwire.reasoning.valid.draft import Draft

# How engines refuse a continuation method. llama.cpp gives a template's failure as 500.
_METHOD_REFUSED = (400, 404, 422, 500)


def turn(request: Request, replies: list[Reply], shorter: Iterator[list[Json]] | None = None) -> Flow[None]:
    """Serve a request. `replies` is filled with one reply, or with one for each choice that may be cut.

    If the upstream refuses the request's history or its `max_tokens` before any output, the request is
    repaired and planned again. If the context is full, it gets the next of the `shorter` histories. Any other
    error goes to the caller.
    """
    while True:
        call = yield Plan(request)
        replies[:] = map(Reply, for_each_choice(call))
        try:
            yield Concurrently([generate(reply) for reply in replies])
            return
        except ApiError as error:
            if any(reply.has_output for reply in replies):
                raise
            repaired = truncated(request, shorter) if shorter and lacks_room(error.failure, request) else None
            if not (repaired := repaired or repaired_after(error.failure, request, call.model)):
                raise
            request = repaired


def generate(reply: Reply) -> Flow[None]:
    """Most replies take one call, in which the model thinks and answers. A cut or invalid one takes more."""
    if seconds := reply.plan.limits.seconds:
        yield Timer(seconds, partial(reply.end_thinking, "time"))
    yield from think(reply, reply.plan)
    reply.abandon_probe()
    for choice in reply.unanswered():
        yield from answer(reply, choice)
    if contract := reply.plan.contract:
        for draft in reply.invalid_drafts():
            yield from correct(reply, contract, draft)
    if reply.early_stop and reply.early_stop.probing.cut_at:
        # This reply is in early stop's control group: it thought on past the place where it would have been
        # cut. One last probe shows whether that changed its answer.
        reply.early_stop.begin_probe()
        yield from probe(reply, reply.thinking.thinking_text(0))


def think(reply: Reply, call: CallPlan) -> Flow[None]:
    """Let the model think, and stream that to the client.

    The call's reader closes the call when the thinking reaches its budget, its deadline or the tokens kept
    for the answer, when it loops, when early stop finds that the answer no longer changes, or when the client
    asks for the answer now. That choice is then left unanswered, as is one whose model stops in mid-thought.
    """
    if call.start.skips_thinking:
        return
    new_reader = partial(thinking_reader, reply)
    # The last of these is the plain call, so one of them is made or an error is raised.
    yield from first_accepted(reply, opening_calls(call), new_reader)
    check_for_overflow(reply.thinking)
    if "empty" in reply.thinking.stop_reasons.values():
        # Providers now and then send nothing at all. If that goes on, the model means it, and it stands.
        call = replace(call, limits=replace(call.limits, retries_if_empty=call.limits.retries_if_empty - 1))
        reply.expect_thinking(call)
        yield from think(reply, call)
        return
    if "grammar" in reply.thinking.stop_reasons.values():
        # The engine's grammar left no room to think. So think without it, and keep it for the answer.
        call = thinking_call(call.original, call.model, call.limits, call.contract, "later")
        reply.expect_thinking(call)
        yield from think(reply, call)
        return
    while True:
        if seconds := reply.thinking.slot_delay:
            yield Wait(seconds)  # For the engine to free the slot that has this turn in its cache.
        if not reply.is_paused:
            return
        # This engine has one cache for each slot, so the thinking was paused for an early stop's probe.
        assert reply.early_stop
        yield from probe(reply, reply.thinking.thinking_text(0) + reply.early_stop.full_stop)
        if not reply.resume():
            return
        if not (yield from first_accepted(reply, resuming_calls(reply.plan, reply.paused), new_reader)):
            reply.end_at_pause()
            return


def thinking_reader(reply: Reply, call: CallPlan) -> CallReader:
    if reply.early_stop:
        return reply.add_thinking(ProbedReader(call, reply.repaired, reply.early_stop, partial(probe, reply)))
    return reply.add_thinking(CallReader(call, reply.repaired))


def probe(reply: Reply, thinking: str) -> Flow[None]:
    """Ask what the model would answer or call after this thinking. It never fails a reply."""
    early_stop, plan = reply.early_stop, reply.thinking.plan
    assert early_stop
    reply.expect_probe()
    if early_stop.tool_step:
        candidates = step_probe_calls(plan, thinking)
    else:
        candidates = probe_calls(plan, thinking, nested=early_stop.nested)
    reader = None
    for candidate in candidates:
        with suppress(ApiError):
            if early_stop.is_probing and (call := (yield Render(reply.refusals.left_out_of(candidate)))):
                reader = yield Call(call, reply.probe_reader, purpose=None, seconds=early_stop.probe_seconds)
                if reader.error is None:
                    break
    if early_stop.is_probing:  # Otherwise the thinking has ended meanwhile, and the probe was abandoned.
        early_stop.end_probe(reader if reader and reader.error is None else None)


def answer(reply: Reply, choice: int) -> Flow[None]:
    """Get the answer of a choice whose thinking was ended, with what is left of `max_tokens`.

    A tool step that has settled takes the reply of its last probe. Otherwise the thinking gets its closing
    phrase, and the model is handed it as a closed block, by each of the upstream's continuation methods in
    turn. Last, it is asked again with thinking off and with its thinking as notes. The first call that begins
    an answer is the one that the client gets.
    """
    tokens_left = reply.tokens_left(choice)
    if tokens_left is not None and tokens_left < 1:
        yield Send([Delta(choice, finish="length")])
        return
    thinking, last_deltas = close_thinking(reply, choice)
    yield Send(last_deltas)
    if settled := reply.adopt_probe(tokens_left):
        yield Send(settled)
        return
    calls = answer_calls(reply.thinking.plan, choice, thinking, tokens_left)
    if not (yield from first_accepted(reply, calls, partial(reply.answer_reader, choice, calls[-1]))):
        problem = "gave no answer after its thinking was ended"
        raise upstream_fault(reply.plan.model.upstream, problem, "no_answer")


def correct(reply: Reply, contract: Contract, draft: Draft) -> Flow[None]:
    """Have the model write again what broke `tool_choice` or a schema. Its thinking is kept.

    The first try continues the turn under the engine's grammar, where there is one. The others ask again,
    with the validator's message. A reply that is still invalid after that ends in `invalid_output`, as does
    one whose invalid part the client has already had.
    """
    first, thinking = reply.thinking.plan, reply.thinking.thinking_text(draft.choice)
    tries = Counter[int]()
    while problem := draft.problem(contract):
        tries[problem.at] += 1
        if draft.was_sent(problem) or tries[problem.at] > MAX_TRIES or tries.total() > 4 * MAX_TRIES:
            raise problem.as_error(first.model.upstream)
        continues, most = tries[problem.at] == 1, reply.tokens_for_correction(draft.choice)
        calls = correction_calls(
            first, contract, draft, problem, thinking, continues=continues, max_tokens=most
        )
        rewritten, repaired = draft, {problem.repair}
        try:
            if (yield from first_accepted(reply, calls, partial(reply.correction_reader, problem.repair))):
                if reply.correction.written.finish == "length" and not problem.is_minor:
                    yield Send([Delta(draft.choice, finish="length")])
                    return
                rewritten = corrected(draft, problem, reply.correction.written, contract)
                rewritten.settle(contract, repaired)
        except ApiError as error:
            if problem.is_minor:
                break
            # A rate limit or an outage is the client's to wait for. A refusal would only be repeated.
            refused = error.status in _METHOD_REFUSED and error.failure.kind != "context_overflow"
            raise (problem.as_error(first.model.upstream) if refused else error) from None
        remaining = rewritten.problem(contract)
        if remaining and problem.is_minor:
            break
        if remaining != problem:
            reply.repaired |= repaired
        draft = rewritten
    yield Send([*draft.deltas(), draft.finish()])


def first_accepted(
    reply: Reply, candidates: Iterable[CallPlan], new_reader: Callable[[CallPlan], CallReader]
) -> Flow[bool]:
    """Try continuation methods in their order, until one gives what it is made for. False if none does.

    The next is tried if the template would alter this one, if the upstream refuses it, or if it gives no
    answer. The refusal of the last one is raised.
    """
    error = None
    for candidate in candidates:
        reader = yield from call_without_refused(reply, candidate, new_reader)
        if reader is None or reader.error is None:
            if reader and reader.succeeded:
                return True
            error = None
            continue
        error, reader.error = reader.error, None
        if error.status not in _METHOD_REFUSED or error.failure.kind == "limit_too_high" or reader.has_output:
            break
    if not error:
        return False
    try:
        raise error
    finally:
        del error  # Its traceback holds this frame, and the cycle would keep the whole request in memory.


def call_without_refused(
    reply: Reply, candidate: CallPlan, new_reader: Callable[[CallPlan], CallReader]
) -> Flow[CallReader | None]:
    """Make a call, and make it again for as long as the upstream refuses something that it can do without.

    What was refused is left out of this reply's later calls too, and of no other reply. What is left out
    cannot be refused again, and malformed calls are counted, so the loop ends. It ends too once the client
    has had output of the failed call, which `can_retry` tells. The result is the last call's reader, with its
    error if it failed, or None if the template would alter the call's prefill.
    """
    while True:
        call = reply.refusals.left_out_of(candidate)
        if call.prefill and not (call := (yield Render(call))):
            return None
        reader: CallReader = yield Call(call, new_reader, "answer" if call.after_thinking else "reply")
        if reader.error is None:
            return reader
        failure = reader.error.failure
        if failure.kind == "parser_failed":
            if failure.malformed_call:
                reply.refusals.malformed_calls += 1
                if reply.refusals.malformed_calls > MAX_TRIES:
                    return reader
            else:
                # The engine's tool parser is missing or broke. Ask for the calls as text, and read them here.
                reply.refusals.tool_parser = True
            if not reader.can_retry:
                if reply.end_thinking("model"):
                    reader.error = None  # The thinking that the client has had stands. Its answer follows.
                return reader
        elif not reader.can_retry:
            return reader
        elif failure.kind == "field_refused":
            # A field of the client's is reported as adapted. One that thinkwire added is dropped silently,
            # and for all requests to this model if a request of thinkwire's own is refused for it too.
            reply.refusals.add_fields(failure)
            if failure.own_fields:  # The call's `optional` fields are in no request of thinkwire's own.
                yield CheckRefusal(failure.own_fields - call.optional)
        elif failure.kind == "thinking_refused":
            # Earlier turns' signed thinking was made for another account, or the history was edited since.
            reply.refusals.signed_thinking = True
        elif failure.kind == "limit_too_high" and call.after_thinking:
            reply.refusals.max_tokens = failure.max_tokens
        else:
            return reader
