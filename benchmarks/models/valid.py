"""How many strict and forced requests get a valid reply, straight from an engine and through thinkwire.

Run `python -m benchmarks.models.valid RESULTS.jsonl smollm3 llamacpp --bfcl DATA --verifier CHECKOUT`, where
DATA is `bfcl_eval/data` of the `bfcl-eval` package and CHECKOUT is MoonshotAI/Kimi-Vendor-Verifier.
Each reply is added to that file, to be read, and a run goes on where the last one stopped.
"""

import argparse
import json
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks.models.valid_questions import grade, questions
from tests.support import engines, real_models
from tests.support.gateway import Client

MODELS = {"smollm3": real_models.SMOLLM3, "granite": real_models.GRANITE}
ANSWER_TOKENS, SECONDS = 200, 600

# Ollama does not read a GGUF's own template. These give it each model's prompt for tools.
_OLLAMA_TEMPLATES = {
    "smollm3": """<|im_start|>system
Reasoning Mode: {{ if and .IsThinkSet (not .Think) }}/no_think{{ else }}/think{{ end }}

{{ .System }}
{{ if .Tools }}
Call the functions below where they help the user.
<tools>
{{ range .Tools }}{{ . }}
{{ end }}</tools>

Write each call as JSON within <tool_call></tool_call> tags:
<tool_call>
{"name": <function-name>, "arguments": <args-json-object>}
</tool_call>
{{ end }}<|im_end|>
{{ range $i, $_ := .Messages }}
{{- $last := eq (len (slice $.Messages $i)) 1 }}
{{- if ne .Role "system" }}<|im_start|>{{ .Role }}
{{ if .Thinking }}<think>{{ .Thinking }}</think>{{ end }}{{ .Content }}
{{- if .ToolCalls }}<tool_call>
{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
{{ end }}</tool_call>{{ end }}
{{- if not (and $last (eq .Role "assistant")) }}<|im_end|>
{{ if $last }}<|im_start|>assistant
{{ if and $.IsThinkSet (not $.Think) }}<think>

</think>
{{ end }}{{ end }}{{ end }}{{ end }}{{ end }}""",
    "granite": """<|start_of_role|>system<|end_of_role|>You are Granite, a helpful assistant. {{ .System }}
{{- if .Tools }} To use a tool, respond only with <|tool_call|> and a JSON list of calls.<|end_of_text|>
<|start_of_role|>available_tools<|end_of_role|>{{ .Tools }}{{ end }}<|end_of_text|>
{{ range .Messages }}
{{- if ne .Role "system" }}<|start_of_role|>{{ .Role }}<|end_of_role|>{{ .Content }}
{{- if .ToolCalls }}<|tool_call|>[
{{- range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}{{ end }}]
{{- end }}<|end_of_text|>
{{ end }}{{ end }}<|start_of_role|>assistant<|end_of_role|>""",
}


@contextmanager
def ollama(model):
    with tempfile.TemporaryDirectory() as folder:
        modelfile = Path(folder, "Modelfile")
        modelfile.write_text(
            f"FROM {real_models.gguf(MODELS[model])}\nPARAMETER num_thread {real_models.THREADS}\n"
            f'PARAMETER repeat_penalty 1\nTEMPLATE """{_OLLAMA_TEMPLATES[model]}"""\n'
        )
        with engines.ollama(modelfile, model) as engine:
            engines.call(engine, "/api/generate", {"model": engine.model, "stream": False})
            yield engine


def straight(engine, body, budget):
    if engine.dialect == "ollama":
        control = {"reasoning_effort": "none"}
    elif budget:
        control = {"thinking_budget_tokens": budget}
    else:
        control = {"chat_template_kwargs": {"enable_thinking": False}}
    headers = {"Authorization": f"Bearer {engine.api_key or 'unused'}"}
    client = Client(engine.url.removesuffix("/v1"))
    reply = client.send("/v1/chat/completions", body | control | {"model": engine.model}, headers)
    return reply, (reply.usage or {}).get("completion_tokens", 0)


def through(engine, gateway, body, budget):
    control = {"reasoning": {"max_tokens": budget} if budget else {"enabled": False}}
    reply = gateway.send("/v1/chat/completions", body | control | {"model": f"e/{engine.model}"})
    return reply, gateway.record_of(reply)["billed_completion_tokens"]


def attempt(send, question, budget):
    reply, tokens = send(question.body | {"temperature": 0, "max_tokens": budget + ANSWER_TOKENS}, budget)
    valid, right = (False, False) if reply.error else grade(question, reply.messages()[0])
    counts = {
        "requests": 1,
        "200": reply.status == 200,
        "cut": reply.finishes == ["length"],
        "valid": valid,
        "graded": question.right is not None,
        "right": right,
        "tokens": tokens,
    }
    return {"counts": counts, "reply": reply.body}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("engine", choices=["llamacpp", "ollama"])
    parser.add_argument("--bfcl", type=Path, required=True)
    parser.add_argument("--verifier", type=Path, required=True)
    parser.add_argument("--count", type=int, default=50, help="questions (default: %(default)s)")
    parser.add_argument("--slots", type=int, default=3, help="questions at once (default: %(default)s)")
    parser.add_argument(
        "--budget",
        type=int,
        default=0,
        help="thinking tokens; Ollama has no budget to compare (default: off)",
    )
    args = parser.parse_args()
    cell, asked = [args.model, args.engine, args.budget], questions(args.bfcl, args.verifier, args.count)
    on_ollama = args.engine == "ollama"
    with (
        ollama(args.model) if on_ollama else real_models.embedded(MODELS[args.model]) as engine,
        engines.in_front_of(engine, limits={"silence_seconds": SECONDS}) as gateway,
        args.results.open("a+", encoding="utf-8") as results,
        ThreadPoolExecutor(1 if on_ollama else args.slots) as pool,
    ):
        results.seek(0)
        rows = [row for row in map(json.loads, results) if row["cell"] == cell]
        done = {(row["kind"], row["id"], row["way"]) for row in rows}
        ways = {} if on_ollama and args.budget else {"straight": partial(straight, engine)}
        ways["through"] = partial(through, engine, gateway)

        def ask(question):
            """One way follows the other, so that the engine has the prompt in its cache."""
            for way, send in ways.items():
                if (question.kind, question.id, way) not in done:
                    row = {"cell": cell, "kind": question.kind, "id": question.id, "way": way}
                    rows.append(row := row | attempt(send, question, args.budget))
                    results.write(json.dumps(row) + "\n")
                    results.flush()

        list(pool.map(ask, asked))
    totals = defaultdict(Counter)
    for row in rows:
        totals[row["way"]].update(row["counts"])
    for way, counts in totals.items():
        print(f"{way}: " + ", ".join(f"{name} {count:d}" for name, count in counts.items()))


if __name__ == "__main__":
    main()
