"""Record SmolLM3's tool steps on a llama-server, and compare early stop with no limit and with budgets.

The server needs `--slot-save-path`, from which each probe gets the step's thinking back into the cache. Each
step is thought through once. A probe at a place gives both early stop's evidence and that budget's reply.
"""

import argparse
import json
import random
import re
import urllib.request
from functools import partial
from itertools import chain, pairwise, permutations
from operator import itemgetter
from pathlib import Path

import jsonschema

from benchmarks.early_stop.runs import ratio, run_on_slots, share
from benchmarks.models import valid_questions as bfcl
from benchmarks.models.chain_tasks import REPORTED
from thinkwire.core.events import Delta
from thinkwire.profiles.repairs import HISTORY_FORMS
from thinkwire.profiles.tool_syntaxes import TOOL_SYNTAXES
from thinkwire.reasoning.request.as_text import calls_as_text, named_results, results_as_text
from thinkwire.reasoning.save.early_stop import EarlyStop
from thinkwire.reasoning.save.rule import STEP_RULE, Probe
from thinkwire.reasoning.save.tool_steps import STEP_TOKENS, confidence

SETS = ("simple_python", "multiple", "parallel", "irrelevance")
BUDGETS = (0, 32)
MOST_THINKING, MOST_REPLY = 384, 256
# Reading a prompt is much of the time on a CPU, so each set gives only its shortest questions.
SHORTEST = 27
# The first steps of each set are those that the rule was chosen on.
TUNING = 6
# The closer is read for each probe, and the token after the break is generated again.
PROBE_EXTRA = 4
CLOSER = "\n</think>\n"
_CALL = re.compile(r"<tool_call>(.*?)(?:</tool_call>|(?=<tool_call>)|\Z)", re.DOTALL)


def bfcl_steps(folder, name):
    file = f"BFCL_v4_{name}.json"
    rows, answers = bfcl.lines(folder / file), folder / "possible_answer" / file
    right = {row["id"]: row["ground_truth"] for row in bfcl.lines(answers)} if answers.exists() else {}
    rows = sorted(rows, key=lambda row: len(json.dumps(row)))[:SHORTEST]
    random.Random(0).shuffle(rows)
    for row in rows[TUNING:]:
        tools = [{"type": "function", "function": _function(one)} for one in row["function"]]
        calls = [(bfcl.plain_name(key), one[key]) for one in right.get(row["id"], ()) for key in one]
        yield {"id": row["id"], "set": name, "messages": row["question"][0], "tools": tools, "right": calls}


def _function(given):
    parameters = bfcl.standard(given["parameters"])
    del parameters["additionalProperties"]
    return given | {"name": bfcl.plain_name(given["name"]), "parameters": parameters}


def chain_steps():
    """Steps that follow a tool's result. The last of a task is right if it has the fact, and no call."""
    steps = [(task, *one) for task in REPORTED if not task.system for one in [*task.steps()][1:]]
    for task, messages, call in random.Random(0).sample(steps, len(steps)):
        named = named_results(messages, HISTORY_FORMS["smollm3"])
        yield {
            "id": f"{task.name}-{len(messages) // 2}",
            "set": "multi-step",
            "messages": results_as_text(calls_as_text(named, TOOL_SYNTAXES["hermes"])),
            "tools": task.tools,
            "right": [(call[0], {key: [one] for key, one in call[1].items()})] if call else [],
            "fact": "" if call else task.fact,
        }


def calls_in(text):
    """A call with no tags counts if it is the whole reply, as it does for thinkwire."""
    found = [text] if text.lstrip().startswith('{"name"') else _CALL.findall(text)
    try:
        return [(call["name"], call["arguments"]) for call in map(json.loads, found)]
    except (ValueError, LookupError, TypeError):
        return [("unreadable", {})]


def is_right(step, reply):
    calls, right = calls_in(reply["text"]), step["right"]
    if len(calls) != len(right):
        return False
    fits = lambda call, wanted: call[0] == wanted[0] and bfcl.is_right(call[1], wanted[1])  # noqa: E731
    return step.get("fact", "") in reply["text"] and any(
        all(map(fits, one, right)) for one in permutations(calls)
    )


def as_probe(step, reply):
    if reply["tokens"] >= STEP_TOKENS:
        return Probe(reply["at"], too_long=True)
    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in step["tools"]}
    try:
        for name, arguments in (calls := calls_in(reply["text"])):
            jsonschema.validate(arguments, schemas[name])
    except (KeyError, jsonschema.ValidationError):
        return Probe(reply["at"])
    answer = json.dumps(calls or reply["text"].split(), sort_keys=True)
    return Probe(reply["at"], answer, confidence(reply["logprobs"], calls[0][0] if calls else None))


def early_stop(step, reply_after):
    """The reply that early stop gives, and all the tokens that it takes. `reply_after` probes at a break."""
    probes, cost = [], 0
    while not (probes and probes[-1].too_long) and (reply := reply_after(STEP_RULE.next_probe(probes))):
        probes.append(as_probe(step, reply))
        cost += min(reply["tokens"], STEP_TOKENS) + PROBE_EXTRA
        if STEP_RULE.settled_at(probes) is not None:
            return reply, reply["at"] + cost
    return step["own"], step["own"]["at"] + step["own"]["tokens"] + cost


def breaks(texts):
    """The places where thinkwire could probe, each with its thinking. `texts` has that after each token."""
    finder = EarlyStop(holdout=False, tool_step=True)
    for before, after in pairwise(texts):
        delta = Delta(thinking=after[len(before) :], tokens=1)
        if finder.breaks_before(delta):
            line, newline, _ = delta.thinking.partition("\n")
            yield finder.tokens, before + (line if newline else "")
        finder.take(delta)


def record(url, slot, step):
    def post(path, **body):
        request = urllib.request.Request(url + path, json.dumps(body).encode())
        with urllib.request.urlopen(request) as reply:
            return json.load(reply)

    def complete(text, most, **fields):
        # Some servers keep a slot's stop strings until a request gives others.
        fields = {"n_predict": most, "temperature": 0, "id_slot": slot, "stop": []} | fields
        return post("/completion", prompt=prompt + text, **fields)

    def reply(at, text):
        post(f"/slots/{slot}?action=restore", filename=step["id"])
        written = complete(text, STEP_TOKENS, n_probs=1)
        logprobs = [(one["token"], one["logprob"]) for one in written.get("completion_probabilities", ())]
        content, tokens = written["content"], written["tokens_predicted"]
        if written["stop_type"] == "limit" and (step["right"] or "<tool_call>" in content):
            written = complete(text + content, MOST_REPLY - tokens)
            content, tokens = content + written["content"], tokens + written["tokens_predicted"]
        return {"at": at, "text": content, "tokens": tokens, "logprobs": logprobs}

    def reply_after(due):
        at, text = next((one for one in places if one[0] >= due), (None, ""))
        if at is not None and at not in replies:
            replies[at] = reply(at, text + CLOSER)
        return replies.get(at)

    prompt = post("/apply-template", messages=step["messages"], tools=step["tools"])["prompt"] + "<think>\n"
    first = complete("", MOST_THINKING, stop=["</think>"], return_tokens=True)
    post(f"/slots/{slot}?action=save", filename=step["id"])
    ids, thinking, ended = first["tokens"], first["content"], first["stop_type"] != "limit"
    places = [(0, ""), *breaks([post("/detokenize", tokens=ids[:at])["content"] for at in range(len(ids))])]
    own = reply(len(ids), thinking + "</think>" if ended else thinking.rstrip() + CLOSER)
    replies, step = {}, step | {"thinking": thinking, "ended": ended, "own": own, "breaks": [*dict(places)]}
    early_stop(step, reply_after)
    for budget in BUDGETS:
        reply_after(budget)
    return step | {"replies": [*replies.values()]}


def outcomes(step):
    """For each way, its reply and its tokens."""

    def reply_after(due):
        at = next((at for at in step["breaks"] if at >= due), None)
        return None if at is None else {one["at"]: one for one in step["replies"]}[at]

    ways = {"No limit": step["own"]} | {
        f"Budget of {one}": reply_after(one) or step["own"] for one in BUDGETS
    }
    ways = {way: (reply, reply["at"] + reply["tokens"]) for way, reply in ways.items()}
    return ways | {"Early stop": early_stop(step, reply_after)}


def report(steps):
    print("| Steps | Way | Mean tokens | Share (95% interval) | Cut | Right | Unwanted calls |")
    sets = {name: [one for one in steps if one["set"] == name] for name in {one["set"] for one in steps}}
    for name, group in (*sorted(sets.items()), ("All", steps)):
        results = [*map(outcomes, group)]
        for way in results[0]:
            replies, tokens = zip(*(one[way] for one in results), strict=True)
            pairs = [*zip(group, replies, strict=True)]
            cells = (
                round(sum(tokens) / len(group)),
                ratio(tokens, [one["No limit"][1] for one in results]),
                sum(reply is not step["own"] for step, reply in pairs),
                share([is_right(*pair) for pair in pairs]),
                sum(bool(calls_in(reply["text"])) for step, reply in pairs if not step["right"]),
            )
            print("", f"{name}, {len(group)}", way, *cells, "", sep=" | ")
    print(f"Thinking that reached {MOST_THINKING} tokens: {sum(not step['ended'] for step in steps)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("record", type=Path, help="it is added to; with no --bfcl, it is only reported")
    parser.add_argument("--bfcl", type=Path, help="the folder with BFCL_v4_multiple.json")
    parser.add_argument("--url", default="http://127.0.0.1:8080")
    parser.add_argument("--slots", type=int, nargs="+", default=[0], help="the server's slots to use")
    args = parser.parse_args()
    sets = [*(bfcl_steps(args.bfcl, name) for name in SETS), chain_steps()] if args.bfcl else []
    turns = chain(*zip(*sets, strict=False))
    report(run_on_slots(args.record, args.slots, turns, partial(record, args.url), itemgetter("id")))


if __name__ == "__main__":
    main()
