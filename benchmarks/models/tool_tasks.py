"""How many tasks with a tool a real model finishes, straight against its engine and through thinkwire.

Run `python -m benchmarks.models.tool_tasks RESULTS.jsonl smollm3`, or `granite`.
Each conversation is added to that file, to be read, and a run goes on where the last one stopped.
"""

import argparse
import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, nullcontext
from itertools import product
from pathlib import Path
from typing import NamedTuple

import anthropic
import openai

from tests.support import real_models
from tests.support.cuts import MARKUP
from tests.support.engines import RealEngine, in_front_of
from tests.support.gateway import serving

MODELS = {"smollm3": real_models.SMOLLM3, "granite": real_models.GRANITE}
MAX_TOKENS, TURNS, SECONDS = 768, 3, 7200


class Task(NamedTuple):
    """The tool gives `result` only for `argument`. The answer must have `fact`, which nobody could guess."""

    question: str
    tool: str
    parameter: str
    argument: str | int
    result: dict
    fact: str

    @property
    def schema(self):
        kind = "integer" if isinstance(self.argument, int) else "string"
        return {
            "type": "object",
            "properties": {self.parameter: {"type": kind}},
            "required": [self.parameter],
        }

    @property
    def description(self):
        return f"{self.tool.replace('_', ' ').capitalize()}, by {self.parameter}."

    def run(self, name, arguments):
        given = arguments.get(self.parameter)
        fits = type(given) is type(self.argument) and str(self.argument).lower() in str(given).lower()
        return json.dumps(self.result if name == self.tool and fits else {"error": "Not found."})


TASKS = (
    Task("How warm is it in Oslo right now?", "get_weather", "city", "Oslo", {"celsius": 17}, "17"),
    Task("Where is my order 5512?", "track_order", "number", 5512, {"location": "Leipzig"}, "Leipzig"),
    Task("How many hinges are in stock?", "count_stock", "item", "hinge", {"in_stock": 342}, "342"),
    Task("Which port is set in app.toml?", "read_file", "path", "app.toml", {"text": "port = 8417"}, "8417"),
    Task("Which gate does flight LH402 leave from?", "find_flight", "code", "LH402", {"gate": "B27"}, "B27"),
    Task("What does a share of ACME cost now?", "get_share_price", "symbol", "ACME", {"usd": 63.5}, "63.5"),
    Task("Which team has ticket 88?", "get_ticket", "number", 88, {"team": "Billing"}, "Billing"),
    Task("Wie viele Plätze hat der Raum Linde?", "get_room", "name", "Linde", {"seats": 14}, "14"),
    Task("¿Cuánto cuesta el producto K9?", "get_price", "product", "K9", {"euros": 129}, "129"),
    Task("Which version of billing is deployed?", "get_version", "service", "billing", {"tag": "4.7"}, "4.7"),
)


def with_openai(url, key, model, effort, task, messages):
    function = {"name": task.tool, "description": task.description, "parameters": task.schema}
    asked = {"reasoning_effort": effort} if effort else {}
    with openai.OpenAI(base_url=f"{url}/v1", api_key=key, timeout=SECONDS, max_retries=0) as sdk:
        for _ in range(TURNS):
            tools = [{"type": "function", "function": function}]
            (choice,) = sdk.chat.completions.create(
                model=model, messages=messages, tools=tools, temperature=0, max_tokens=MAX_TOKENS, **asked
            ).choices
            messages.append(choice.message.to_dict())
            if not choice.message.tool_calls:
                return choice.message.content or ""
            for call in choice.message.tool_calls:
                result = task.run(call.function.name, json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return ""


def with_anthropic(url, key, model, effort, task, messages):
    tools = [{"name": task.tool, "description": task.description, "input_schema": task.schema}]
    asked = {"thinking": {"type": "adaptive"}, "output_config": {"effort": effort}} if effort else {}
    asked = {"thinking": {"type": "disabled"}} if effort == "none" else asked
    with anthropic.Anthropic(base_url=url, api_key=key, timeout=SECONDS, max_retries=0) as sdk:
        for _ in range(TURNS):
            blocks = sdk.messages.create(
                model=model,
                messages=messages,
                tools=tools,
                max_tokens=MAX_TOKENS,
                extra_body={"temperature": 0} | asked,
            ).content
            messages.append({"role": "assistant", "content": [block.to_dict() for block in blocks]})
            if not (calls := [block for block in blocks if block.type == "tool_use"]):
                return "".join(block.text for block in blocks if block.type == "text")
            results = [
                {"type": "tool_result", "tool_use_id": call.id, "content": task.run(call.name, call.input)}
                for call in calls
            ]
            messages.append({"role": "user", "content": results})
    return ""


SDKS = {"openai": with_openai, "anthropic": with_anthropic}


def attempt(sdk, target, task):
    messages = [{"role": "user", "content": task.question}]
    try:
        answer = SDKS[sdk](*target, task, messages)
    except (openai.APIStatusError, anthropic.APIStatusError, json.JSONDecodeError) as error:
        return {"finished": False, "error": str(error), "messages": messages}
    finished = len(messages) > 2 and task.fact in answer and not MARKUP.search(answer)
    return {"finished": finished, "messages": messages}


@contextmanager
def targets_of(args):
    """The address, key, model name and effort of each way to reach the model."""
    if args.serve:
        with serving("--model", MODELS[args.model], THINKWIRE_HOME=str(real_models.HOME)) as (_, client):
            yield {"embedded": (client.url, "unused", "default", None)}
        return
    given = args.url and nullcontext(RealEngine(args.url, args.model, "llamacpp", 0, Path()))
    with (
        given or real_models.embedded(MODELS[args.model]) as engine,
        in_front_of(engine, limits={"silence_seconds": SECONDS}) as client,
    ):
        through = (client.url, "unused", f"e/{engine.model}")
        straight = (engine.url.removesuffix("/v1"), engine.api_key or "unused", engine.model)
        if args.effort:
            yield {f"effort {args.effort}": (*through, args.effort)}
        else:
            yield {"through": (*through, None), "straight": (*straight, None)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("--url", help="a llama.cpp that serves the model (default: the embedded engine)")
    parser.add_argument("--slots", type=int, default=4, help="tasks at once (default: %(default)s)")
    parser.add_argument("--half", action="store_true", help="the SDKs take turns at the tasks")
    parser.add_argument("--effort", help="ask only through thinkwire, with this effort; `none` is off")
    parser.add_argument("--serve", action="store_true", help="ask only `thinkwire serve --model`")
    args = parser.parse_args()
    with (
        targets_of(args) as targets,
        args.results.open("a+", encoding="utf-8") as results,
        ThreadPoolExecutor(args.slots) as pool,
    ):
        results.seek(0)
        rows = [json.loads(line) for line in results]
        done = {tuple(row["run"]) for row in rows}
        left = [run for run in product([args.model], targets, SDKS, range(len(TASKS))) if run not in done]
        left = [run for run in left if not args.half or run[2] == [*SDKS][run[3] % 2]]
        running = {pool.submit(attempt, run[2], targets[run[1]], TASKS[run[3]]): run for run in left}
        for ended in as_completed(running):
            rows.append({"run": running[ended]} | ended.result())
            print(json.dumps(rows[-1], ensure_ascii=False), file=results, flush=True)
    finished = Counter(tuple(row["run"][:3]) for row in rows if row["finished"])
    tried = Counter(tuple(row["run"][:3]) for row in rows)
    for way, sdk in product(targets, SDKS):
        print(
            f"{args.model}, {sdk}, {way}: {finished[args.model, way, sdk]} of {tried[args.model, way, sdk]}"
        )


if __name__ == "__main__":
    main()
