"""A scripted engine whose model thinks in sentences of eight tokens, and can be probed, paused and cut."""

import json
import math

from tests.support.scripted import DONE, chunk, completion, usage, usage_chunk
from thinkwire.reasoning.save.probes import LEAD

PROMPT, PROBE_PROMPT = 5, 9


def kind_of(body):
    last = body["messages"][-1]
    if last["role"] != "assistant":
        return "think"
    if last["content"].endswith(LEAD):
        return "probe"
    resumes = body.get("continue_final_message") == "reasoning_content"
    return "resume" if resumes else "answer"


def sentences(count, ending="."):
    rest = (" is", " yet", " one", " more", " plain", " step", ending)
    return [word for number in range(count) for word in (f" Step{number}", *rest)]


def counts_with_cache(words):
    return usage(200 + PROBE_PROMPT, 1) | {"prompt_tokens_details": {"cached_tokens": 200}}


def settler(answers, words=None, probe=None, *, counts=counts_with_cache, reply=None):
    """`answers` gives the answer and its probability after so many words, and `counts` that probe's usage.

    `probe` is a probe's whole reply. `reply` gives the deltas and the finish that follow so many words.
    """
    words = words or sentences(30)

    def steps(deltas, **choice):
        for at, delta in enumerate(deltas, 1):
            # Each engine finds its own accounting in this.
            timings = {"timings": {"predicted_n": at, "prompt_n": PROMPT}}
            yield chunk(delta, top=timings | {"prompt_token_ids": [7] * PROMPT}, token_ids=[9], **choice)
            yield 0.002

    def script(body):
        kind, last = kind_of(body), body["messages"][-1]
        begun = "" if kind == "think" else (last.get("reasoning_content") or last["content"])
        done = max(at for at in range(len(words) + 1) if "".join(words[:at]).strip() in begun)
        if kind == "probe":
            return probe() if probe else probed(*answers(done), counts(done))
        if not body.get("stream"):
            return whole(*reply(done), answers(done)[1])
        return thinks(words[done:], len(words)) if kind != "answer" else thinks([], done)

    def probed(answer, probability, counts):
        logprobs = {"content": [{"token": answer or "The", "logprob": math.log(probability)}]}
        yield from steps([{"content": answer or "The"}], logprobs=logprobs)
        yield from (chunk(finish="stop" if answer else "length"), usage_chunk(counts), DONE)

    def whole(deltas, finish, probability):
        """The probe of a tool step. All of it is one token, which has this probability."""
        message = deltas[-1] | {"content": "".join(one.get("content", "") for one in deltas)}
        token = {"token": json.dumps(message), "logprob": math.log(probability or 1)}
        logprobs = {"content": [token]} if probability else None
        return completion(message, finish, usage(PROMPT, len(deltas)), logprobs=logprobs)

    def thinks(rest, thought):
        deltas, finish = reply(thought) if reply else ([{"content": "Seven"}], "stop")
        yield from steps([{"reasoning_content": word} for word in rest] + deltas)
        yield from (chunk(finish=finish), usage_chunk(usage(PROMPT, len(rest) + len(deltas))), DONE)

    return script
