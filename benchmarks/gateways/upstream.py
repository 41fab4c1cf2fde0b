"""A scripted engine serving Qwen3: `python -m benchmarks.gateways.upstream PORT`."""

import asyncio
import re
import secrets
import sys
import time
from functools import cache
from typing import Any

import uvloop
from aiohttp import web
from msgspec import Raw, json

from benchmarks.gateways.workloads import CLOSER, END, MODEL, OPENER, WORDS, Workload, requested, script

IDS = {OPENER: 151667, CLOSER: 151668, END: 151645, "\n": 198, "\n\n": 271}
IDS |= {word: 1000 + 997 * index for index, word in enumerate(WORDS)}
TOKEN = re.compile("|".join(map(re.escape, sorted(IDS, key=len, reverse=True))))
# Encoded replies are cached, so that the upstream takes little CPU; each gets its own id on the way out.
REPLY_ID = "chatcmpl-0000000000000000"
HEAD = {"id": REPLY_ID, "created": 1_800_000_000, "model": MODEL}
HELD: list[asyncio.Event] = []
# By seed: when the latest paced stream wrote each chunk that has text.
WRITTEN: dict[int, list[float]] = {}
HAS_TEXT = re.compile(rb'"(?:content|reasoning)":"[^"]')


@cache
def prompt_ids(length: int) -> Raw:
    return Raw(json.encode([IDS[WORDS[index % len(WORDS)]] for index in range(length)]))


def usage(prompt: int, completion: int) -> dict[str, Any]:
    """Usage as vLLM gives it, with its zero for the thinking."""
    return {
        "prompt_tokens": prompt,
        "total_tokens": prompt + completion,
        "completion_tokens": completion,
        "completion_tokens_details": {"reasoning_tokens": 0},
    }


def deltas(workload: Workload, seed: int) -> list[dict[str, str]]:
    """One delta for each token. A reasoning parser turns a marker into an empty one."""
    played = script(workload, seed)
    opener, closer = ({"content": OPENER}, {"content": CLOSER}) if workload.inline else ({}, {})
    field = "content" if workload.inline else "reasoning"
    thinking = [{field: token} for token in played.thinking]
    return [opener, *thinking, closer, *({"content": token} for token in played.answer), {"content": ""}]


@cache
def whole(workload: Workload, seed: int, prompt: int, with_ids: bool) -> bytes:
    tokens, parts = script(workload, seed).tokens, deltas(workload, seed)
    text = {key: "".join(part.get(key, "") for part in parts) or None for key in ("content", "reasoning")}
    choice = {
        "index": 0,
        "message": {"role": "assistant", "refusal": None, "annotations": None, "audio": None, **text},
        "logprobs": None,
        "finish_reason": "stop",
        "stop_reason": None,
        "token_ids": [IDS[token] for token in tokens] if with_ids else None,
    }
    reply = {**HEAD, "object": "chat.completion", "choices": [choice], "usage": usage(prompt, len(tokens))}
    return json.encode(reply | {"prompt_token_ids": prompt_ids(prompt) if with_ids else None})


@cache
def events(workload: Workload, seed: int, prompt: int, with_ids: bool, with_usage: bool) -> list[bytes]:
    tokens = script(workload, seed).tokens
    blank = {"index": 0, "delta": {"role": "assistant", "content": ""}, "logprobs": None}
    blank["finish_reason"] = None
    choices = [
        blank | {"delta": delta, "token_ids": [IDS[token]] if with_ids else None}
        for token, delta in zip(tokens, deltas(workload, seed), strict=True)
        if delta or with_ids  # vLLM sends a marker's empty delta only to carry its token id.
    ]
    choices[-1] |= {"finish_reason": "stop", "stop_reason": None}
    chunks = [{"choices": [blank], "prompt_token_ids": prompt_ids(prompt) if with_ids else None}]
    chunks += [{"choices": [choice]} for choice in choices]
    if with_usage:
        chunks.append({"choices": [], "usage": usage(prompt, len(tokens))})
    data = [json.encode({**HEAD, "object": "chat.completion.chunk", **chunk}) for chunk in chunks]
    return [b"data: %b\n\n" % item for item in (*data, b"[DONE]")]


@cache
def accounted_events(workload: Workload, seed: int, prompt: int, engine: str) -> list[bytes]:
    """llama.cpp's chunks with its timings, or Ollama's with its logprobs. Neither sends one for a marker."""
    tokens, chunks = script(workload, seed).tokens, []
    for count, (token, delta) in enumerate(zip(tokens, deltas(workload, seed), strict=True), 1):
        choice = {"index": 0, "delta": delta, "finish_reason": "stop" if token == END else None}
        chunk: dict[str, Any] = {"system_fingerprint": engine, "choices": [choice]}
        if engine == "llamacpp":
            choice["delta"] = {
                key.replace("reasoning", "reasoning_content"): text for key, text in delta.items()
            }
            chunk["timings"] = {"cache_n": 0} | timings("prompt", prompt) | timings("predicted", count)
        elif token != END:
            choice["delta"] = {"role": "assistant", "content": ""} | delta
            choice["logprobs"] = {
                "content": [{"token": token, "logprob": -1 / 3, "bytes": [*token.encode()]}]
            }
        chunks += [chunk] if delta else []
    chunks.append({"choices": [], "usage": usage(prompt, len(tokens))})
    data = [json.encode({**HEAD, "object": "chat.completion.chunk", **chunk}) for chunk in chunks]
    return [b"data: %b\n\n" % item for item in (*data, b"[DONE]")]


def timings(kind: str, count: int) -> dict[str, float]:
    rates = {
        "n": count,
        "ms": count * 38.451,
        "per_token_ms": 38.45112087912088,
        "per_second": 26.00704419368446,
    }
    return {f"{kind}_{name}": value for name, value in rates.items()}


def text_of(message: dict[str, Any]) -> str:
    content = message["content"]
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def framed(writes: list[bytes]) -> bytes:
    """vLLM frames each event as its own HTTP chunk, and a backlog of them costs a client more than one."""
    return b"".join(b"%x\r\n%b\r\n" % (len(event), event) for event in writes)


async def chat(request: web.Request) -> web.StreamResponse:
    body = json.decode(await request.read())
    if body.get("_debug_render_only"):
        return web.json_response({"error": {"message": "It is not scripted."}}, status=400)
    workload, seed = requested(text_of(body["messages"][-1]))
    prompt = 8 + sum(len(text_of(message)) for message in body["messages"]) // 4
    with_ids = bool(body.get("return_token_ids"))
    rename = REPLY_ID.encode(), f"chatcmpl-{secrets.token_hex(8)}".encode()
    if not body.get("stream"):
        return web.json_response(body=whole(workload, seed, prompt, with_ids).replace(*rename))

    with_usage = bool(body.get("stream_options", {}).get("include_usage"))
    writes = events(workload, seed, prompt, with_ids, with_usage)
    if body.get("timings_per_token") or body.get("logprobs"):
        writes = accounted_events(workload, seed, prompt, "ollama" if body.get("logprobs") else "llamacpp")
    response = web.StreamResponse(headers={"content-type": "text/event-stream; charset=utf-8"})
    await response.prepare(request)
    if workload.held:
        request.transport.write(framed(writes[: workload.thinking]).replace(*rename))
        HELD.append(released := asyncio.Event())
        await released.wait()
        writes = writes[workload.thinking :]
    if workload.rate is None:
        request.transport.write(framed(writes).replace(*rename))
        return response
    WRITTEN[seed] = times = []
    for event in writes:
        if HAS_TEXT.search(event):
            times.append(time.monotonic())
        await response.write(event.replace(*rename))
        # No catching up after a delay: that would put two chunks in one read, and flatter the gateway.
        await asyncio.sleep(1 / workload.rate)
    return response


async def written(request: web.Request) -> web.Response:
    return web.json_response(WRITTEN)


async def held(request: web.Request) -> web.Response:
    return web.json_response(len(HELD))


async def go_on(request: web.Request) -> web.Response:
    """Let the streams that are held now finish."""
    while HELD:
        HELD.pop().set()
    return web.Response()


async def tokenize(request: web.Request) -> web.Response:
    """Tokenize a text prompt. The vocabulary is only the markers and the scripts' words."""
    body = await request.json()
    body["prompt"] = body.get("prompt", body.get("content"))
    if body["prompt"] is None:
        return web.json_response({"error": {"message": "Only `prompt` is scripted."}}, status=400)
    tokens = [IDS[token] for token in TOKEN.findall(body["prompt"])]
    return web.json_response({"count": len(tokens), "max_model_len": 131072, "tokens": tokens})


async def models(request: web.Request) -> web.Response:
    model = {"id": MODEL, "object": "model", "created": HEAD["created"], "owned_by": "vllm", "root": MODEL}
    return web.json_response({"object": "list", "data": [model | {"max_model_len": 131072}]})


async def version(request: web.Request) -> web.Response:
    return web.json_response({"version": "0.32.0"})


async def health(request: web.Request) -> web.Response:
    return web.Response()


if __name__ == "__main__":
    app = web.Application(client_max_size=2**24)
    app.add_routes([web.post("/v1/chat/completions", chat), web.post("/tokenize", tokenize)])
    app.add_routes([web.get("/v1/models", models), web.get("/health", health), web.get("/version", version)])
    app.add_routes([web.get("/held", held), web.post("/go-on", go_on), web.get("/written", written)])
    options = {"access_log": None, "handler_cancellation": True, "loop": uvloop.new_event_loop()}
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), **options)
