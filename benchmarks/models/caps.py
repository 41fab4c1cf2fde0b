"""What a cap gives and costs, on llama.cpp with the test model. Run `python -m benchmarks.models.caps`.

It prints the share of empty answers at a tight `max_tokens`, direct and through thinkwire, and the pause at
a cut as a ratio to reading the same prompt cold.
"""

import statistics
import time

from tests.support import engines
from tests.support.engines import call, in_front_of

THINGS = ("apples", "pens", "books", "coins", "cats")
TOPICS = ("the sky is blue", "ice floats", "leaves fall", "iron rusts", "we sleep")
PROMPTS = [
    *(f"I have {have} {thing} and buy 2 more. How many do I have?" for thing in THINGS for have in (3, 8)),
    *(f"{ask} why {topic}." for topic in TOPICS for ask in ("Explain step by step", "Tell me")),
]
TIGHT = {"max_tokens": 48, "temperature": 0}
RESERVE = 16
NOTES = "The shed has rakes, spades, twine and seed trays. " * 40
RUNS = 15


def empty_answers(engine, client) -> None:
    direct = through = 0
    for prompt in PROMPTS:
        body = {"model": engine.model, "messages": [{"role": "user", "content": prompt}]} | TIGHT
        direct += not (
            call(engine, "/v1/chat/completions", body)["choices"][0]["message"]["content"] or ""
        ).strip()
        reply = client.chat(f"e/{engine.model}", prompt, reasoning={"answer_reserve": RESERVE}, **TIGHT)
        through += not reply.answer.strip()
    print(f"Empty answers of {len(PROMPTS)}: {direct} direct, {through} through thinkwire")


def pause(engine, client) -> None:
    colds, pauses = [], []
    with client.sdk() as sdk:
        for run in range(RUNS):
            # The number comes first, so that no part of the prompt is in the cache.
            messages = [{"role": "user", "content": f"{run}. {NOTES}\n{PROMPTS[0]}"}]
            start, thinking, answer = time.perf_counter(), [], []
            fields = {"max_tokens": 12, "temperature": 0, "extra_body": {"thinking_token_budget": 8}}
            for chunk in sdk.chat.completions.create(
                model=f"e/{engine.model}", messages=messages, stream=True, **fields
            ):
                delta = chunk.choices[0].delta
                if getattr(delta, "reasoning", None) or delta.content:
                    (answer if delta.content else thinking).append(time.perf_counter())
            colds.append(thinking[0] - start)
            pauses.append(answer[0] - thinking[-1])
    ratios = sorted(one / cold for one, cold in zip(pauses, colds, strict=True))
    print(
        f"Pause {statistics.median(pauses):.2f} s, cold prefill {statistics.median(colds):.2f} s, "
        f"ratio {statistics.median(ratios):.3f} ({ratios[0]:.3f} to {ratios[-1]:.3f}, {RUNS} runs)"
    )


if __name__ == "__main__":
    # Without the engine's own budget, so that every cut is a cancelled call and a second one.
    with (
        engines.xllamacpp() as real,
        in_front_of(real, dialects={"llamacpp": {"budget_field": ""}}) as gateway,
    ):
        empty_answers(real, gateway)
        pause(real, gateway)
