"""Schemathesis on every route, from OpenAI's published spec and a small one for the rest."""

import asyncio
import json
import os
import re
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.gateways.peers import Peer
from benchmarks.stress.programs import run_program
from benchmarks.stress.rig import Result, rigged
from benchmarks.stress.script import APIS, MODEL
from benchmarks.stress.wires import Json

SCHEMATHESIS = Peer("schemathesis", "schemathesis", requirements=("schemathesis==4.32.5",))
PUBLISHED = {
    "/chat/completions": ["post"],
    "/completions": ["post"],
    "/embeddings": ["post"],
    "/moderations": ["post"],
    "/models": ["get"],
    "/models/{model}": ["get"],
    "/responses": ["post"],
    "/responses/compact": ["post"],
    "/responses/input_tokens": ["post"],
    "/responses/{response_id}": ["get", "delete"],
    "/responses/{response_id}/input_items": ["get"],
}
# A made-up name would end every request at the router.
MODELS = {"type": "string", "enum": [f"{wire}/{MODEL}" for wire in APIS]}
# The scripted upstream writes no JSON, so a request for JSON rightly ends in `invalid_output`, a 502.
# The ledger shows whether a 502 had another cause.
CONFIG = 'checks.not_a_server_error.expected-statuses = ["2xx", "3xx", "4xx", "502"]'
OTHER_FAILURES = "SELECT DISTINCT status, error FROM ledger WHERE status >= 500 AND error <> 'invalid_output'"
TEXT, NUMBER, FLAG, OBJECT = ({"type": kind} for kind in ("string", "integer", "boolean", "object"))


def _object(required: Json, **optional: Json) -> Json:
    return {"type": "object", "properties": required | optional, "required": list(required)}


def _one(*names: str) -> Json:
    return {"type": "string", "enum": list(names)}


def _list(item: Json) -> Json:
    return {"type": "array", "items": item, "minItems": 1}


def _post(schema: Json) -> Json:
    return {"post": {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}}


def _parameter(name: str, place: str, schema: Json) -> Json:
    return {"parameters": [{"name": name, "in": place, "required": place == "path", "schema": schema}]}


def own_paths() -> Json:
    blocks = [
        _object({"type": _one("text"), "text": TEXT}),
        _object({"type": _one("thinking"), "thinking": TEXT, "signature": TEXT}),
        _object({"type": _one("redacted_thinking"), "data": TEXT}),
        _object({"type": _one("tool_use"), "id": TEXT, "name": TEXT, "input": OBJECT}),
        _object({"type": _one("tool_result"), "tool_use_id": TEXT}, content=TEXT, is_error=FLAG),
        _object({"type": _one("image"), "source": _object({"type": _one("base64"), "data": TEXT})}),
    ]
    turn = _object(
        {"role": _one("user", "assistant"), "content": {"anyOf": [TEXT, _list({"anyOf": blocks})]}}
    )
    message = _object(
        {"model": MODELS, "messages": _list(turn), "max_tokens": NUMBER | {"minimum": 1, "maximum": 2**20}},
        system=TEXT,
        stream=FLAG,
        stop_sequences=_list(TEXT),
        thinking=_object({"type": _one("enabled", "disabled", "adaptive")}, budget_tokens=NUMBER),
        tools=_list(_object({"name": TEXT, "input_schema": OBJECT})),
        tool_choice=_object({"type": _one("auto", "any", "tool", "none")}, name=TEXT),
    )
    return {
        "/v1/messages": _post(message),
        "/v1/messages/count_tokens": _post(message),
        "/v1/rerank": _post(_object({"model": MODELS}, query=TEXT, documents=_list(TEXT))),
        "/v1/score": _post(_object({"model": MODELS}, text_1=TEXT, text_2=TEXT)),
        "/v1/thinking/{id}/stop": {"post": _parameter("id", "path", TEXT)},
        "/v1/usage": {"get": _parameter("days", "query", NUMBER)},
        "/web/{name}": {"get": _parameter("name", "path", TEXT)},
        **{path: {"get": {}} for path in ("/", "/v1/health", "/metrics")},
    }


def _for_us(value: Any) -> Any:
    """The spec with our models' names, and without the examples, which name others."""
    if isinstance(value, list):
        return [_for_us(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {key: _for_us(item) for key, item in value.items() if key not in ("example", "x-oaiMeta")}
    if "model" in kept.get("properties", ()):
        kept["properties"]["model"] = MODELS
    return kept


def spec(published: Json) -> Json:
    paths = {
        f"/v1{path}": {method: published["paths"][path][method] for method in methods}
        for path, methods in PUBLISHED.items()
    } | own_paths()
    for operations in paths.values():
        for operation in operations.values():
            operation["responses"] = {"default": {"description": "Any reply."}}
    schemas, used, wanted = published["components"]["schemas"], {}, [paths]
    while wanted:
        for name in re.findall(r'"#/components/schemas/([^"/]+)', json.dumps(wanted.pop())):
            if name not in used:
                used[name] = schemas[name]
                wanted.append(schemas[name])
    head = {"openapi": "3.1.0", "info": {"title": "thinkwire", "version": "1"}}
    return head | _for_us({"paths": paths, "components": {"schemas": used}})


def _published() -> Json:
    if not (path := os.environ.get("THINKWIRE_TEST_OPENAPI")):
        raise SystemExit("Set THINKWIRE_TEST_OPENAPI to openapi.json from github.com/openai/openai-openapi.")
    return json.loads(Path(path).read_text())


async def routes(examples: int = 100, seed: int = 0, phases: str = "coverage,fuzzing") -> Result:
    """Schemathesis sends valid and invalid requests to every route, and none gets an unexplained 5xx."""
    result = Result()
    with TemporaryDirectory() as home:
        await asyncio.to_thread(Path(home, "spec.json").write_text, json.dumps(spec(_published())))
        await asyncio.to_thread(Path(home, "schemathesis.toml").write_text, CONFIG)
        async with rigged(retries=0) as rig:
            arguments = f"""run spec.json --url {rig.gateway.url} --checks not_a_server_error
                --phases {phases} --max-examples {examples} --seed {seed} --max-redirects 0
                --suppress-health-check all --no-shrink --continue-on-failure
                --generation-database none --no-color"""
            key = f"--header=Authorization: Bearer {rig.gateway.key}"
            status, output = await run_program(SCHEMATHESIS, [*arguments.split(), key], home, seconds=1800)
            result.figures["records"] = dict(Counter(outcome for _, outcome in rig.ledger()))
            result.problems += rig.logged_failures()
            result.problems += [f"{code} {error}" for code, error in rig.query(OTHER_FAILURES)]
    result.figures["Schemathesis"] = output[output.rfind("SUMMARY") :]
    result.expect(status == 0, output)
    return result
