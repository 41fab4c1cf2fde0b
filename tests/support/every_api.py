"""Ask one question on any of the gateway's APIs, streamed or not, and read the reply in the same terms."""

import http.client
import json
from typing import NamedTuple

from tests.support.gateway import HELLO

APIS = ["/v1/chat/completions", "/v1/messages", "/v1/responses", "/api/chat"]


class Said(NamedTuple):
    """`calls` has the name of each tool that was called."""

    thinking: str
    answer: str
    calls: list


def ask(client, api, model, *, stream, repair=True, tools=(), **fields):
    """`tools` are functions as the chat API describes them: a `name`, and `parameters`."""
    body = {"model": model, "stream": stream} | _request(api, tools) | fields
    headers = {"Content-Type": "application/json", "thinkwire-repair": "on" if repair else "off"}
    with client.connected() as connection:
        connection.request("POST", api, json.dumps(body), headers)
        response = connection.getresponse()
        raw = response.read().decode()
    assert response.status == http.client.OK, raw
    lines = [line.removeprefix("data: ") for line in raw.split("\n")] if stream else [raw]
    events = [json.loads(line) for line in lines if line.startswith("{")]
    assert not any(event.get("error") for event in events), raw
    parts = [part for event in events for part in _READERS[api](event)]
    thinking, answer, calls = ([part[at] for part in parts if part[at]] for at in range(3))
    return Said("".join(thinking), "".join(answer), calls)


def _request(api, tools):
    if api == "/v1/messages":
        body = {"messages": HELLO, "max_tokens": 9000, "thinking": {"type": "adaptive"}}
        offered = [{"name": tool["name"], "input_schema": tool["parameters"]} for tool in tools]
    elif api == "/v1/responses":
        body, offered = {"input": "Hello", "store": False}, [{"type": "function"} | tool for tool in tools]
    else:
        body, offered = {"messages": HELLO}, [{"type": "function", "function": tool} for tool in tools]
    return body | ({"tools": offered} if offered else {})


def _message(message, thinking_key):
    yield message.get(thinking_key), message.get("content"), None
    for call in message.get("tool_calls") or ():
        yield None, None, call["function"].get("name")


def _chat(event):
    for choice in event["choices"]:
        yield from _message(choice.get("delta") or choice.get("message") or {}, "reasoning")


def _messages(event):
    for block in event.get("content") or [event.get("content_block") or event.get("delta") or {}]:
        yield block.get("thinking"), block.get("text"), block.get("name")


def _responses(event):
    kind = event.get("type", "")
    if kind.endswith("text.delta"):
        yield (event["delta"], None, None) if "reasoning" in kind else (None, event["delta"], None)
    elif kind == "response.output_item.added":
        yield None, None, event["item"].get("name")
    for item in event.get("output", ()):
        text = "".join(part["text"] for part in item.get("content") or item.get("summary") or ())
        yield (text, None, None) if item["type"] == "reasoning" else (None, text, item.get("name"))


def _ollama(event):
    return _message(event["message"], "thinking")


_READERS = dict(zip(APIS, (_chat, _messages, _responses, _ollama), strict=True))
