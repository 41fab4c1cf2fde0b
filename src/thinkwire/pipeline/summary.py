"""Sum up a reply: its usage, its count and how its thinking ended."""

from typing import get_args

import msgspec

from thinkwire.core.events import CountSource, Ending, Summary, Thought, Usage
from thinkwire.embedded import stand_in
from thinkwire.pipeline.call import Leg
from thinkwire.pipeline.count import own_count, upstream_count
from thinkwire.reasoning.count.methods import by_size
from thinkwire.reasoning.separate.separator import BYTES_PER_TOKEN, Separator

_BEST_FIRST = get_args(CountSource)
# A budget of 8 gives 7 tokens on vLLM and llama.cpp, which count the newline that ends the prompt.
_NATIVE_SLACK = 1


async def summarize(leg: Leg) -> Summary:
    summary = leg.call.summary() if leg.call else Summary()
    # What the upstream says of a choice that was cut covers tokens that were not delivered.
    cut = any(verdict != "stopped" for verdict in leg.verdicts.values())
    usage = None if cut else summary.usage
    theirs = upstream_count(leg, usage)
    indexes = sorted({*leg.choices, *leg.verdicts})
    for index in indexes if len(indexes) > 1 or not theirs else ():
        choice = leg.choices.get(index)
        if choice and choice.thought:
            tokens, source = await own_count(leg, choice, usage)
        elif leg.verdicts.get(index) in ("time", "request"):
            tokens, source = 0, "stream" if leg.model.dialect.shows_thinking else "estimate"
        else:
            continue
        summary.thoughts.append(
            Thought(choice=index, tokens=tokens, source=source, ended=_ending(leg, index, tokens))
        )
    if theirs:
        endings = [_ending(leg, index, theirs // len(indexes)) for index in indexes]
        summary.thought = Thought(tokens=theirs, source="upstream", ended=_most_telling(endings))
    elif summary.thoughts:
        summary.thought = summary.thoughts[0] if len(indexes) == 1 else _together(summary.thoughts)
    if len(indexes) == 1:
        summary.thoughts = []

    if summary.thought or leg.verdicts:
        summary.usage = _with_count(summary.usage or Usage(), summary.thought, list(leg.choices.values()))
        if not (summary.thought or leg.model.dialect.shows_thinking):
            summary.usage.reasoning = None  # Unknown, which is not zero.
    elif summary.usage:
        summary.usage.reasoning = 0 if leg.model.thinks or summary.usage.reasoning else None
    summary.billed = summary.usage and msgspec.structs.replace(summary.usage)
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


async def add_answers(summary: Summary, leg: Leg, answers: list[list[Usage]], wasted: list[Usage]) -> None:
    """Add the second calls. The usage has the prompt once; what is billed has it for every call."""
    usage, billed = summary.usage, summary.billed
    assert usage and billed
    calls = [call for one in answers for call in one]
    if not usage.prompt:
        usage.prompt = await _prompt_tokens(leg, calls, usage.reasoning or 0)
        billed.prompt = 0 if leg.caps.skips else usage.prompt
    usage.completion += sum(call.completion for call in calls)
    if not (leg.call and leg.call.summary().usage):
        billed.completion += sum(choice.discarded for choice in leg.choices.values())
    for call in calls + wasted:
        billed.prompt += call.prompt
        billed.completion += call.completion
    if leg.model.stand_in and calls and usage.reasoning:
        usage.prompt += len(await leg.model.tokenize(stand_in.CLOSING) or ())


async def _prompt_tokens(leg: Leg, calls: list[Usage], thinking: int) -> int:
    """For a call that was cancelled before its usage came."""
    if leg.call and (tokens := leg.call.summary().prompt_tokens or await leg.model.prompt_size(leg.request)):
        return tokens
    if calls and calls[-1].prompt:
        return max(calls[-1].prompt - thinking, 1)
    return _rough_prompt(leg)


def completed(summary: Summary | None, legs: list[Leg]) -> Summary:
    """For a reply that did not end, or whose upstream told no usage or no prompt. It asks nobody anything."""
    usage, billed = _so_far(legs)
    if summary is None or summary.usage is None:
        return Summary(usage=usage, billed=billed)
    summary.usage.prompt = usage.prompt
    summary.billed = msgspec.structs.replace(summary.billed or summary.usage, prompt=billed.prompt)
    return summary


def _so_far(legs: list[Leg]) -> tuple[Usage, Usage]:
    usage, billed = Usage(reasoning=0), Usage()
    for leg in legs:
        if leg.call:
            told = leg.call.summary()
            prompt = (told.usage and told.usage.prompt) or told.prompt_tokens or _rough_prompt(leg)
            usage.prompt, billed.prompt = usage.prompt or prompt, billed.prompt + prompt
            for choice in leg.choices.values():
                usage.completion = billed.completion = billed.completion + choice.generated()
                if choice.thought and leg.request.thought is None:
                    usage.reasoning = (usage.reasoning or 0) + by_size(choice, choice.generated())
    return usage, billed


def _rough_prompt(leg: Leg) -> int:
    return (
        len(msgspec.json.encode([leg.request.messages, leg.request.fields.get("tools")])) // BYTES_PER_TOKEN
    )


def combine(summaries: list[Summary]) -> Summary:
    """One summary for choices that had a request each. The prompt counts once."""
    whole = Summary(reply_fields=summaries[0].reply_fields)
    for index, summary in enumerate(summaries):
        if summary.thought:
            summary.thought.choice = index
            whole.thoughts.append(summary.thought)
    if usages := [summary.usage for summary in summaries if summary.usage]:
        bills = [summary.billed for summary in summaries if summary.billed]
        whole.billed = Usage(
            prompt=sum(one.prompt for one in bills), completion=sum(one.completion for one in bills)
        )
        whole.usage = usages[0]
        whole.usage.completion = sum(usage.completion for usage in usages)
        if whole.thoughts:
            whole.thought = _together(whole.thoughts)
            whole.usage.reasoning = whole.billed.reasoning = whole.thought.tokens
    return whole


def _together(thoughts: list[Thought]) -> Thought:
    """A sum is only as good as its weakest part."""
    return Thought(
        tokens=sum(thought.tokens for thought in thoughts),
        source=max((thought.source for thought in thoughts), key=_BEST_FIRST.index),
        ended=_most_telling([thought.ended for thought in thoughts]),
    )


def _most_telling(endings: list[Ending]) -> Ending:
    return next((ending for ending in endings if ending != "model"), "model")


def _ending(leg: Leg, index: int, tokens: int) -> Ending:
    verdict, caps = leg.verdicts.get(index), leg.caps
    if verdict is not None and verdict != "stopped" and verdict != "suppressed" and verdict != "model":
        return verdict
    choice = leg.choices[index]
    if choice.finish == "length" and not (choice.closed if choice.thought else choice.answered):
        return "length"
    reached = caps.native and caps.tokens and tokens >= caps.tokens - _NATIVE_SLACK
    return caps.tokens_are if reached else "model"
