"""Ask questions through a gateway to a llama-server, with early stop and without: tokens, time and accuracy.

A file of questions is JSON Lines with `id`, `prompt` and `expected`, or one of MGSM's tables. The files take
turns, shortest question first, so a run can be stopped at any point, and go on later.
"""

import argparse
import json
import time
from functools import partial
from itertools import chain, zip_longest
from operator import itemgetter
from pathlib import Path

import numpy as np
import openai

from benchmarks.early_stop.runs import ratio, run_on_slots, share
from thinkwire.tools.sweep.grading import check_for

# Both ways have this budget, which a slot of 2,048 tokens has room for.
MOST_THINKING = 1200


def questions(path):
    lines = path.read_text("utf-8").splitlines()
    if path.suffix == ".tsv":
        cells = enumerate(line.split("\t") for line in lines)
        rows = [{"id": f"{path.stem}-{at}", "prompt": one[0], "expected": one[1]} for at, one in cells]
        # Every language has the same questions, so each takes a fifth of them, chosen by its name.
        rows = rows[sum(path.stem.encode()) % 5 :: 5]
    else:
        rows = map(json.loads, lines)
    return sorted((row | {"set": path.stem} for row in rows), key=lambda row: len(row["prompt"]))


def ask(sdk, model, slot, job):
    reasoning = {"early_stop": job["early_stop"], "max_tokens": MOST_THINKING}
    messages, start = [{"role": "user", "content": job["prompt"]}], time.monotonic()
    reply = sdk.chat.completions.create(
        model=model, messages=messages, temperature=0, extra_body={"reasoning": reasoning, "id_slot": slot}
    )
    return job | {"seconds": time.monotonic() - start, "reply": reply.to_dict()}


def tokens(row):
    return row["reply"]["usage"]["completion_tokens"] + row["reply"]["thinkwire"].get("probe_tokens", 0)


def is_right(row):
    answer = row["reply"]["choices"][0]["message"]["content"] or ""
    return check_for([row["expected"]], "auto", row["prompt"])(answer)


def report(rows):
    whole = {row["id"]: row for row in rows if not row["early_stop"]}
    stopped = [row for row in rows if row["early_stop"] and row["id"] in whole]
    groups = {
        "MGSM": [row for row in stopped if row["set"].startswith("mgsm")],
        "Others": [row for row in stopped if not row["set"].startswith("mgsm")],
        "All": stopped,
    }
    print("| Questions | Tokens | With early stop | Share | Share of the time | Right | With early stop |")
    for name, early in filter(lambda group: group[1], groups.items()):
        ways = [whole[row["id"]] for row in early], early
        cells = (
            f"{name}, {len(early)}",
            *(round(np.mean([*map(tokens, way)])) for way in ways),
            ratio(*([*map(tokens, way)] for way in reversed(ways))),
            ratio(*([row["seconds"] for row in way] for way in reversed(ways))),
            *(share([*map(is_right, way)]) for way in ways),
        )
        print("", *cells, "", sep=" | ")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="it is added to; with no questions, it is only reported")
    parser.add_argument("questions", type=Path, nargs="*")
    parser.add_argument("--url", default="http://127.0.0.1:8321/v1")
    parser.add_argument("--model", default="default")
    parser.add_argument("--slots", type=int, nargs="+", default=[0], help="the server's slots to use")
    parser.add_argument("--count", type=int, help="the most questions to ask")
    args = parser.parse_args()
    turns = [*filter(None, chain(*zip_longest(*map(questions, args.questions))))][: args.count]
    jobs = [question | {"early_stop": early_stop} for question in turns for early_stop in (False, True)]
    with openai.OpenAI(base_url=args.url, api_key="unused", timeout=None, max_retries=0) as sdk:
        run = partial(ask, sdk, args.model)
        report(run_on_slots(args.results, args.slots, jobs, run, itemgetter("id", "early_stop")))


if __name__ == "__main__":
    main()
