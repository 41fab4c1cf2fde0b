"""Record what a real engine answers, and play it back to a gateway that asks the same."""

import json
import urllib.error
import urllib.request
from collections import defaultdict
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from aiohttp import web

from tests.support.scripted import scripted

FOLDER = Path(__file__).parents[1] / "real" / "recorded"
_PATHS = (
    *("/props", "/apply-template", "/tokenize", "/detokenize", "/api/version", "/api/show"),
    *("/v1/models", "/v1/chat/completions", "/v1/completions"),
)
# All that is kept of a reply that describes the model. The rest is its template, licence and file names.
_KEPT = {
    "/props": lambda reply: {"default_generation_settings": {}},
    "/api/show": lambda reply: {"capabilities": reply["capabilities"]},
}


@contextmanager
def recording(engine, name):
    """The engine behind a proxy. Its calls are saved under `name`, each as far as it was read."""
    calls = []

    def forward(path, body):
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {engine.api_key}"}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(engine.url.removesuffix("/v1") + path, data, headers)
        try:
            response = urllib.request.urlopen(request)
        except urllib.error.HTTPError as error:
            return web.Response(status=error.code)
        calls.append(call := {"path": path, "body": body})
        if response.headers.get_content_type() == "text/event-stream":
            return events(response, call.setdefault("events", []))
        with response:
            call["reply"] = _KEPT.get(path, dict)(json.load(response))
        return call["reply"]

    def events(response, seen):
        with response:
            for line in filter(bytes.strip, response):
                seen.append(line.decode().strip())
                yield from (line + b"\n", 0.01)

    with scripted() as proxy:
        proxy.routes = {path: lambda body, path=path: forward(path, body) for path in _PATHS}
        yield replace(engine, url=proxy.url)
    FOLDER.mkdir(exist_ok=True)
    whole = {"model": engine.model, "calls": calls}
    (FOLDER / f"{name}.json").write_text(json.dumps(whole, indent=1, ensure_ascii=False) + "\n", "utf-8")


def replay(upstream, name):
    """Script the upstream, and return the model's name. A prompt that was not recorded gets a 404."""
    whole = json.loads((FOLDER / f"{name}.json").read_bytes())
    replies = defaultdict(dict)
    for call in whole["calls"]:
        writes = [write for line in call.get("events", ()) for write in (f"{line}\n\n".encode(), 0.001)]
        replies[call["path"]][_asked(call["body"])] = writes or call["reply"]

    def answer(path, body):
        with suppress(KeyError):
            return replies[path][_asked(body)]
        return web.Response(status=404)

    upstream.routes = {path: lambda body, path=path: answer(path, body) for path in replies}
    return whole["model"]


def _asked(body):
    keys = ("messages", "prompt", "content", "chat_template_kwargs", "reasoning_effort")
    keys += ("tools", "stream", "_debug_render_only")
    return json.dumps([(body or {}).get(key) for key in keys], sort_keys=True)
