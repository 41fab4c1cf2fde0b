"""What SmolLM3 answers after each way of ending its thinking.

Run `python -m benchmarks.models.cuts RESULTS.jsonl`.
Each reply is added to that file, to be read, and a run goes on where the last one stopped.
"""

import argparse
import json
import re
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from tests.support import real_models
from tests.support.cuts import ALOUD, MARKUP
from tests.support.engines import RealEngine, call, in_front_of

QUESTIONS = {
    "What is 25 * 4?": "100",
    "What is the capital of Japan?": "Tokyo",
    "How many minutes are there in three hours?": "180",
    "Which planet is closest to the Sun?": "Mercury",
    "What is half of 90?": "45",
    "Who painted the Mona Lisa?": "Leonardo",
    "A coffee costs 4 dollars. How much do 6 coffees cost?": "24",
    "What is the chemical symbol for gold?": "Au",
    "How many days are there in a leap year?": "366",
    "What is 20% of 150?": "30",
    "Which month comes two months after March?": "May",
    "How many centimetres are there in 2.5 metres?": "250",
    "What is the largest ocean on Earth?": "Pacific",
    "I had 50 euros and spent 18. How many euros are left?": "32",
    "What colour do you get by mixing blue and yellow paint?": "green",
    "¿Cuál es la capital de Perú?": "Lima",
    "Combien font 12 fois 12 ?": "144",
    "Wie viele Monate hat ein halbes Jahr?": "6|sechs",
    "What is the square root of 81?": "9",
    "In which year did the Second World War end?": "1945",
}
CUT_AT, ANSWER_TOKENS, SECONDS = 24, 96, 10
LIMITS = {"temperature": 0, "max_tokens": CUT_AT + ANSWER_TOKENS}


def limited(reasoning, client, model, question, **fields):
    reply = client.chat(model, question, reasoning=reasoning, **LIMITS | fields)
    return reply.ended, reply.thinking, reply.answer, reply.usage["completion_tokens"] - reply.count[0]


def looping(client, model, question):
    """These questions cause no loop, so the turn is begun with one, which the model keeps up."""
    begun = f"\nThe question is: {question}\n\n" + "Wait, let me read the question once more. " * 12
    turn = {"role": "assistant", "content": "", "reasoning_content": begun.rstrip()}
    messages = [{"role": "user", "content": question}, turn]
    return limited({"break_loops": True}, client, model, messages, max_tokens=400)


def answer_now(client, model, question):
    thinking, answer = [], []
    messages = [{"role": "user", "content": question}]
    with client.sdk() as sdk:
        options = {"stream": True, "stream_options": {"include_usage": True}}
        for chunk in sdk.chat.completions.create(model=model, messages=messages, **options, **LIMITS):
            for delta in (choice.delta for choice in chunk.choices):
                answer.append(delta.content or "")
                if text := getattr(delta, "reasoning", None):
                    thinking.append(text)
                    if len(thinking) == CUT_AT:
                        client.send(f"/v1/thinking/{chunk.id}/stop", {}, {"x-api-key": sdk.api_key})
    tokens = chunk.usage.completion_tokens - chunk.usage.completion_tokens_details.reasoning_tokens
    return chunk.thinkwire["thinking_ended"], "".join(thinking), "".join(answer), tokens


def own_budget(engine, client, model, question):
    body = {"messages": [{"role": "user", "content": question}], "thinking_budget_tokens": CUT_AT} | LIMITS
    reply = call(engine, "/v1/chat/completions", body)
    message, tokens = reply["choices"][0]["message"], reply["usage"]["completion_tokens"] - CUT_AT
    return "budget", message.get("reasoning_content", ""), message["content"], tokens


def ways(engine):
    return {
        "budget": partial(limited, {"max_tokens": CUT_AT}),
        "reserve": partial(limited, {"answer_reserve": ANSWER_TOKENS}),
        "time": partial(limited, {"max_seconds": SECONDS}),
        "request": answer_now,
        "loop": looping,
        "the engine's own budget": partial(own_budget, engine),
    }


def report(rows):
    print("| Ended by | Replies | So ended | Right | Marker or role header | Thinks aloud | Answer tokens |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    by_way = defaultdict(list)
    for row in rows:
        by_way[row["way"]].append(row)
    for way, own in by_way.items():
        figures = (
            len(own),
            sum(row["ended"] not in ("model", "length") for row in own),
            sum(bool(re.search(rf"\b({QUESTIONS[row['question']]})\b", row["answer"], re.I)) for row in own),
            sum(bool(MARKUP.search(row["answer"])) for row in own),
            sum(bool(ALOUD.search(row["answer"])) for row in own),
            round(sum(row["tokens"] for row in own) / len(own)),
        )
        print(f"| {way} | {' | '.join(map(str, figures))} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--only", default="", help="a pattern for the ways to try, such as 'budget|loop'")
    parser.add_argument("--url", help="a llama.cpp that serves SmolLM3 (default: the embedded engine)")
    parser.add_argument("--slots", type=int, default=4, help="questions at once (default: %(default)s)")
    args = parser.parse_args()
    given = args.url and nullcontext(RealEngine(args.url, "smollm3", "llamacpp", 0, Path()))
    with (
        given or real_models.embedded(real_models.SMOLLM3) as engine,
        in_front_of(engine) as client,
        args.results.open("a+", encoding="utf-8") as results,
        ThreadPoolExecutor(args.slots) as pool,
    ):
        results.seek(0)
        rows = [json.loads(line) for line in results]
        for way, ask in ways(engine).items():
            if not re.match(args.only, way):
                continue
            done = {row["question"] for row in rows if row["way"] == way}
            left = [question for question in QUESTIONS if question not in done]
            for question, reply in zip(
                left, pool.map(partial(ask, client, f"e/{engine.model}"), left), strict=True
            ):
                said = dict(zip(("ended", "thinking", "answer", "tokens"), reply, strict=True))
                rows.append({"way": way, "question": question} | said)
                print(json.dumps(rows[-1], ensure_ascii=False), file=results, flush=True)
    report(rows)


if __name__ == "__main__":
    main()
