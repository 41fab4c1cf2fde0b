"""How many tasks of three to five dependent tool calls a real model finishes.

    python -m benchmarks.models.chains RESULTS.jsonl smollm3 --release OLD/bin/thinkwire

It asks the engine straight, through this thinkwire, and through another release if one is given. Each
conversation is added to the file, to be read, and a run goes on where the last one stopped.
"""

import argparse
import json
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, nullcontext
from itertools import groupby
from pathlib import Path

import openai

from benchmarks.models.chain_tasks import REPORTED, TUNING
from benchmarks.models.tool_tasks import MODELS, SECONDS
from tests.support import real_models
from tests.support.cuts import MARKUP
from tests.support.engines import RealEngine, call, server
from tests.support.programs import free_port

ANSWER_TOKENS, SPARE_TURNS = 200, 1


def attempt(ask, task):
    """Run the loop until the model answers, or has wasted so many turns that it can no longer finish."""
    messages, wasted, reached = task.messages, 0, 0
    while wasted <= SPARE_TURNS:
        try:
            message = ask(messages=messages, tools=task.tools)
            messages.append(message.to_dict())
            calls = [(one, json.loads(one.function.arguments)) for one in message.tool_calls or ()]
        except (openai.APIStatusError, json.JSONDecodeError) as error:
            return {"finished": False, "reached": reached, "error": str(error), "messages": messages}
        if not calls:
            break
        before = reached
        for one, arguments in calls:
            result = task.run(one.function.name, arguments)
            messages.append({"role": "tool", "tool_call_id": one.id, "content": result})
            is_next = one.function.name in [tool.name for tool in task.path[reached : reached + 1]]
            reached += is_next and "error" not in json.loads(result)
        wasted += reached == before
    answer = "" if calls else message.content or ""
    right = task.fact in answer.replace(",", "") and not MARKUP.search(answer)
    return {"finished": right and reached == len(task.path), "reached": reached, "messages": messages}


@contextmanager
def gateway(command, engine):
    """The address of this command's gateway in front of the engine."""
    with tempfile.TemporaryDirectory() as home:
        config = Path(home, "thinkwire.toml")
        key = f'api_key = "{engine.api_key}"' if engine.api_key else ""
        config.write_text(
            f'[limits]\nsilence_seconds = {SECONDS}\n[upstreams.e]\nurl = "{engine.url}"\n{key}'
        )
        port, environment = free_port(), os.environ | {"HOME": home, "THINKWIRE_HOME": home}
        command = [*command, "serve", f"--port={port}", f"--config={config}"]
        with server(command, environment, port, "/health") as (url, _, _):
            yield url


def outcomes(engine, command, tasks, budget, serial):
    """Each task and its outcome, as they end. With no command, the engine is asked straight."""
    fields = {"temperature": 0, "max_tokens": ANSWER_TOKENS + budget}
    fields["chat_template_kwargs"] = dict.fromkeys(("enable_thinking", "thinking"), budget > 0)
    if serial:
        fields["parallel_tool_calls"] = False
    if budget:
        fields["thinking_token_budget" if command else "thinking_budget_tokens"] = budget
    model = f"e/{engine.model}" if command else engine.model
    with (
        gateway(command, engine) if command else nullcontext(engine.url) as url,
        openai.OpenAI(
            base_url=url, api_key=engine.api_key or "unused", timeout=SECONDS, max_retries=0
        ) as sdk,
    ):

        def ask(**request):
            return sdk.chat.completions.create(model=model, extra_body=fields, **request).choices[0].message

        # Tasks with the same system message run together, so that the engine's prefix cache hits.
        for _, alike in groupby(tasks, lambda task: task.system):
            with ThreadPoolExecutor(call(engine, "/props")["total_slots"]) as pool:
                running = {pool.submit(attempt, ask, task): task for task in alike}
                yield from ((running[one], one.result()) for one in as_completed(running))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("--url", help="a llama.cpp that serves the model (default: the embedded engine)")
    parser.add_argument("--release", help="the `thinkwire` program of another release")
    parser.add_argument("--only", nargs="+", choices=("straight", "release", "through"), help="ways to ask")
    parser.add_argument("--budget", type=int, default=0, help="tokens of thinking a step (default: none)")
    parser.add_argument("--serial", action="store_true", help="send `parallel_tool_calls: false`")
    parser.add_argument("--tuning", action="store_true", help="use the tasks that are not reported")
    args = parser.parse_args()
    ways = {"straight": None, "through": [sys.executable, "-m", "thinkwire"]}
    ways |= {"release": [Path(args.release).absolute()]} if args.release else {}
    tasks = [task.with_route() for task in (TUNING if args.tuning else REPORTED)]
    given = args.url and nullcontext(RealEngine(args.url, MODELS[args.model], "llamacpp", 0, Path()))
    with (
        given or real_models.embedded(MODELS[args.model]) as engine,
        args.results.open("a+", encoding="utf-8") as results,
    ):
        results.seek(0)
        rows = {tuple(row["run"]): row for row in map(json.loads, results)}
        for way in args.only or ways:
            label = f"{way}, serial" if args.serial else way
            runs = {task.name: (args.model, args.budget, label, task.name) for task in tasks}
            left = [task for task in tasks if runs[task.name] not in rows]
            for task, outcome in outcomes(engine, ways[way], left, args.budget, args.serial):
                rows[runs[task.name]] = row = {"run": runs[task.name]} | outcome
                print(json.dumps(row, ensure_ascii=False), file=results, flush=True)
            finished, reached = (
                sum(rows[run][key] for run in runs.values()) for key in ("finished", "reached")
            )
            needed = sum(len(task.path) for task in tasks)
            print(f"{args.model}, {label}: {finished} of {len(tasks)} finished, {reached} of {needed} calls")


if __name__ == "__main__":
    main()
