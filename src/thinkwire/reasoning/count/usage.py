"""Sum up a reply: its usage, its count and how its thinking ended."""

from collections import Counter
from collections.abc import Sequence
from typing import cast, get_args

import msgspec

from thinkwire.core.events import CountSource, Ending, Json, Probing, Summary, Thought, Usage
from thinkwire.core.request import Request
from thinkwire.reasoning.call import CallReader
from thinkwire.reasoning.count.methods import by_size
from thinkwire.reasoning.count.sources import Engine, own_count, upstream_count
from thinkwire.reasoning.prompt import template_input
from thinkwire.reasoning.reply import Reply
from thinkwire.reasoning.separate.separator import BYTES_PER_TOKEN, Separator

_BEST_FIRST, _ENDINGS = get_args(CountSource), get_args(Ending)
# A budget of 8 gives 7 tokens on vLLM and llama.cpp, which count the newline that ends the prompt.
_NATIVE_SLACK = 1
_DETAILS = "prompt_tokens_details"


async def summarize(reply: Reply, engine: Engine) -> Summary:
    """Sum up a finished reply. `usage` counts the prompt once, and `billed` counts it for every call."""
    first = reply.thinking
    summary = await _first_call(first, engine)
    if reply.paused:
        await _add_paused(summary, reply.paused, engine)
    usage, summary.repaired = summary.usage, sorted(reply.repaired)
    summary.probing = probing = reply.early_stop.probing if reply.early_stop else None
    summary.billed = billed = usage and msgspec.structs.replace(usage)
    if billed and probing:
        billed.prompt, billed.completion = (
            billed.prompt + probing.prompt,
            billed.completion + probing.completion,
        )
    if not (usage and billed and (first.stop_reasons or len(reply.calls) > 1)):
        return summary
    at = reply.calls.index(first) if first in reply.calls else -1
    others = [call for call in reply.calls if call.readers and call is not first and call not in reply.paused]
    answers = [_usage_of(call) for call in reply.calls[at + 1 :] if call in others]
    if not usage.prompt:
        usage.prompt = await _prompt_tokens(first, answers, usage.reasoning or 0, engine)
        billed.prompt += 0 if first.plan.start.skips_thinking else usage.prompt
    discarded = sum(choice.discarded for choice in first.choices.values())
    if not first.reported.usage:
        billed.completion += discarded
    elif discarded:
        kept = sum(choice.generated() for choice in first.choices.values())
        usage.completion = max(kept, usage.reasoning or 0)
    _add_cache_details(usage, billed, answers, list(map(_usage_of, others)))
    usage.completion += sum(one.completion for one in answers)
    billed.prompt += sum(map(_billed_prompt, others))
    billed.completion += sum(map(_billed_completion, others))
    return summary


def _add_cache_details(usage: Usage, billed: Usage, answers: list[Usage], others: list[Usage]) -> None:
    """A call that is cut reports no usage, so the client then gets the cache figures of the answer's call."""
    billed.fields = _summed_details([usage, *others])
    if not usage.fields.get(_DETAILS) and (details := _summed_details(answers[:1])[_DETAILS]):
        usage.fields = usage.fields | {
            _DETAILS: {key: min(one, usage.prompt) for key, one in details.items()}
        }


def total(usages: list[Usage]) -> Usage:
    prompt, completion = sum(one.prompt for one in usages), sum(one.completion for one in usages)
    return Usage(prompt=prompt, completion=completion, fields=_summed_details(usages))


def _summed_details(usages: list[Usage]) -> Json:
    counts = Counter[str]()
    for usage in usages:
        if isinstance(details := usage.fields.get(_DETAILS), dict):
            counts.update({key: count for key, count in details.items() if type(count) is int})
    return {_DETAILS: dict(counts)}


async def _add_paused(summary: Summary, paused: list[CallReader], engine: Engine) -> None:
    """Add the paused calls. The client sees them and the last as one call, with the first one's prompt."""
    thoughts = [summary.thought] if summary.thought else []
    for call in paused:
        tokens, source = await own_count(call, call.choices[0], None, engine)
        thoughts.append(Thought(tokens=tokens, source=source, ended="model"))
    summary.thought = _sum_thoughts(thoughts)
    generated = sum(call.choices[0].generated() for call in paused)
    summary.usage = Usage(
        prompt=await _prompt_tokens(paused[0], [], 0, engine),
        completion=max(
            generated + (summary.usage.completion if summary.usage else 0), summary.thought.tokens
        ),
        reasoning=summary.thought.tokens,
    )


async def _first_call(call: CallReader, engine: Engine) -> Summary:
    summary, choices, reasons = (
        msgspec.structs.replace(call.reported, thoughts=[]),
        call.choices,
        call.stop_reasons,
    )
    model = call.plan.model
    summary.usage = summary.usage and msgspec.structs.replace(summary.usage)
    # After a cut, the upstream's usage includes tokens that were not delivered, so it is not used.
    uncut = ("stop_string",) if any(one.tokens for one in choices.values()) else ("stop_string", "model")
    usage = summary.usage if all(reason in uncut for reason in reasons.values()) else None
    reported = upstream_count(call, usage)
    indexes = sorted({*choices, *reasons})
    for index in indexes if len(indexes) > 1 or not reported else ():
        choice = choices.get(index)
        if choice and choice.thought:
            tokens, source = await own_count(call, choice, usage, engine)
        elif reasons.get(index) in ("time", "request"):
            tokens, source = 0, "stream" if model.dialect.shows_thinking else "estimate"
        else:
            continue
        summary.thoughts.append(
            Thought(choice=index, tokens=tokens, source=source, ended=_ending(call, index, tokens))
        )
    if reported:
        endings = [_ending(call, index, reported // len(indexes)) for index in indexes]
        summary.thought = Thought(tokens=reported, source="upstream", ended=_first_cut_or_model(endings))
    elif summary.thoughts:
        summary.thought = summary.thoughts[0] if len(indexes) == 1 else _sum_thoughts(summary.thoughts)
    if len(indexes) == 1:
        summary.thoughts = []

    if summary.thought or reasons:
        summary.usage = _with_count(summary.usage or Usage(), summary.thought, list(choices.values()))
        if not (summary.thought or model.dialect.shows_thinking):
            summary.usage.reasoning = None  # Unknown, which is not zero.
    elif summary.usage:
        summary.usage.reasoning = 0 if model.facts.thinks or summary.usage.reasoning else None
    return summary


def _with_count(usage: Usage, thought: Thought | None, choices: list[Separator]) -> Usage:
    usage.reasoning = count = thought.tokens if thought else 0
    if not usage.completion:
        usage.completion = sum(choice.generated() for choice in choices)
    elif usage.completion < sum(choice.tokens for choice in choices) and usage.prompt > count:
        # With a schema Ollama makes two passes, and counts the first one's thinking as prompt.
        usage.prompt -= count
        usage.completion += count
    usage.completion = max(usage.completion, count)
    return usage


def _usage_of(call: CallReader) -> Usage:
    return call.reported.usage or Usage(completion=sum(one.generated() for one in call.choices.values()))


def _billed_prompt(call: CallReader) -> int:
    reported = call.reported
    return (
        (reported.usage and reported.usage.prompt)
        or reported.prompt_tokens
        or rough_prompt(call.plan.request)
    )


def _billed_completion(call: CallReader) -> int:
    """All that the call generated, including what was discarded after a cut."""
    reported = call.reported.usage and call.reported.usage.completion
    return reported or sum(choice.generated() + choice.discarded for choice in call.choices.values())


def billed_usage(call: CallReader) -> Usage:
    return Usage(
        prompt=_billed_prompt(call), completion=_billed_completion(call), fields=_usage_of(call).fields
    )


async def _prompt_tokens(first: CallReader, answers: list[Usage], thinking: int, engine: Engine) -> int:
    """The prompt's size, for a call that was closed before its usage arrived."""
    if first.accepted and (
        tokens := first.reported.prompt_tokens or await engine.prompt_size(template_input(first.plan.request))
    ):
        return tokens
    if answers and answers[-1].prompt:
        return max(answers[-1].prompt - thinking, 1)
    return rough_prompt(first.plan.request)


def estimated_summary(summary: Summary | None, replies: Sequence[Reply]) -> Summary:
    """Estimate, with no I/O, the usage of a reply that broke off or whose upstream reported none."""
    usage, billed = Usage(reasoning=0), Usage()
    for reply in replies:
        for call in (call for call in reply.calls if call.accepted):
            prompt = _billed_prompt(call)
            usage.prompt = usage.prompt or prompt
            # A call that resumes paused thinking finds its prompt in the engine's cache.
            billed.prompt += 0 if call.plan.resumed_thinking else prompt
            billed.completion += _billed_completion(call)
            for choice in call.choices.values():
                usage.completion += choice.generated()
                if choice.thought and (call is reply.thinking or call in reply.paused):
                    usage.reasoning = (usage.reasoning or 0) + by_size(choice, choice.generated())
    if probing := _all_probing([reply.early_stop.probing for reply in replies if reply.early_stop]):
        billed.prompt, billed.completion = (
            billed.prompt + probing.prompt,
            billed.completion + probing.completion,
        )
    if summary is None or summary.usage is None:
        repaired = sorted({name for reply in replies for name in reply.repaired})
        tokens = usage.reasoning or 0
        endings = [
            _ending(call, index, tokens)
            for call in (reply.thinking for reply in replies)
            for index, choice in call.choices.items()
            if choice.thought and (choice.closed or choice.answered or index in call.stop_reasons)
        ]
        thought = (
            Thought(tokens=tokens, source="estimate", ended=_first_cut_or_model(endings)) if endings else None
        )
        return Summary(usage=usage, billed=billed, repaired=repaired, probing=probing, thought=thought)
    summary.usage.prompt = usage.prompt
    summary.billed = msgspec.structs.replace(summary.billed or summary.usage, prompt=billed.prompt)
    return summary


def rough_prompt(request: Request) -> int:
    return len(msgspec.json.encode([request.messages, request.fields.get("tools")])) // BYTES_PER_TOKEN


def combine(summaries: list[Summary]) -> Summary:
    """One summary for choices that had a request each. The prompt counts once."""
    repaired = sorted({name for summary in summaries for name in summary.repaired})
    probing = _all_probing([summary.probing for summary in summaries if summary.probing])
    combined = Summary(reply_fields=summaries[0].reply_fields, repaired=repaired, probing=probing)
    for index, summary in enumerate(summaries):
        if summary.thought:
            summary.thought.choice = index
            combined.thoughts.append(summary.thought)
    if usages := [summary.usage for summary in summaries if summary.usage]:
        bills = [summary.billed for summary in summaries if summary.billed]
        combined.billed = total(bills)
        combined.usage = usages[0]
        combined.usage.completion = sum(usage.completion for usage in usages)
        if combined.thoughts:
            combined.thought = _sum_thoughts(combined.thoughts)
            combined.usage.reasoning = combined.billed.reasoning = combined.thought.tokens
    return combined


def _all_probing(each: list[Probing]) -> Probing | None:
    """Sum the probe costs of several choices. They have no common point at which they settled."""
    if len(each) < 2:
        return each[0] if each else None
    return Probing(
        prompt=sum(one.prompt for one in each),
        completion=sum(one.completion for one in each),
        failed=sum(one.failed for one in each),
    )


def _sum_thoughts(thoughts: list[Thought]) -> Thought:
    """Sum the counts. The source of the sum is the least exact of theirs."""
    return Thought(
        tokens=sum(thought.tokens for thought in thoughts),
        source=max((thought.source for thought in thoughts), key=_BEST_FIRST.index),
        ended=_first_cut_or_model([thought.ended for thought in thoughts]),
    )


def _first_cut_or_model(endings: list[Ending]) -> Ending:
    return next((ending for ending in endings if ending != "model"), "model")


def _ending(call: CallReader, index: int, tokens: int) -> Ending:
    reason, limits = call.stop_reasons.get(index), call.plan.limits
    if reason in _ENDINGS and reason != "model":
        return cast(Ending, reason)
    choice = call.choices[index]
    if choice.finish == "length" and not (choice.closed if choice.thought else choice.answered):
        return "length"
    reached = limits.native and limits.tokens and tokens >= limits.tokens - _NATIVE_SLACK
    return limits.tokens_are if reached else "model"
