"""The three client APIs: how to ask on each, and what a reply delivered."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from msgspec import json

from benchmarks.gateways.workloads import Workload

Json = dict[str, Any]
TOOL = {"name": "look_up", "parameters": {"type": "object", "properties": {"word": {"type": "string"}}}}


@dataclass(frozen=True)
class Delivered:
    thinking: str
    answer: str
    output_tokens: int | None
    thinking_tokens: int | None


@dataclass(frozen=True)
class Api:
    path: str
    ending: bytes  # Found in a stream's last event.
    ask: Callable[[Workload, list[Json]], Json]
    read: Callable[[bytes, bool], Delivered]  # Takes the body, and whether it is a stream.
    text: Callable[[Json], str]  # The thinking or answer that one event of a stream adds.


def events_of(reply: bytes) -> list[Json]:
    data = [line[5:].strip() for line in reply.splitlines() if line.startswith(b"data:")]
    return [json.decode(item) for item in data if item != b"[DONE]"]


def joined(parts: list[Json], key: str) -> str:
    return "".join(part.get(key) or "" for part in parts)


def counts(usage: Json | None, total: str, thinking: str) -> tuple[int | None, int | None]:
    usage = usage or {}
    return usage.get(total), (usage.get(f"{total}_details") or {}).get(thinking)


def ask_chat(workload: Workload, messages: list[Json]) -> Json:
    return (
        {"messages": messages}
        | ({"stream_options": {"include_usage": True}} if workload.stream else {})
        | ({"tools": [{"type": "function", "function": TOOL}]} if workload.tools else {})
        | ({"reasoning": {"max_tokens": 4096}} if workload.budget else {})
    )


def read_chat(reply: bytes, stream: bool) -> Delivered:
    chunks = events_of(reply) if stream else [json.decode(reply)]
    key = "delta" if stream else "message"
    parts = [choice[key] for chunk in chunks for choice in chunk.get("choices", ())]
    thinking = joined(parts, "reasoning") or joined(parts, "reasoning_content")
    usage = counts(chunks[-1].get("usage"), "completion_tokens", "reasoning_tokens")
    return Delivered(thinking, joined(parts, "content"), *usage)


def text_in_chat(event: Json) -> str:
    delta = event["choices"][0]["delta"] if event.get("choices") else {}
    return (delta.get("reasoning") or delta.get("reasoning_content") or "") + (delta.get("content") or "")


def ask_responses(workload: Workload, messages: list[Json]) -> Json:
    # An agent that sends its whole history has no use for a stored response, and says so, as Codex does.
    return {"input": messages} | ({"store": False} if workload.history else {})


def read_responses(reply: bytes, stream: bool) -> Delivered:
    if stream:
        events = events_of(reply)
        response = events[-1]["response"]
        thinking, answer = (
            joined([event for event in events if event["type"] in kinds], "delta")
            for kinds in (
                ("response.reasoning_text.delta", "response.reasoning_summary_text.delta"),
                ("response.output_text.delta",),
            )
        )
    else:
        response = json.decode(reply)
        thinking, answer = (
            "".join(
                joined(item.get("content") or item.get("summary") or [], "text")
                for item in response["output"]
                if item["type"] == kind
            )
            for kind in ("reasoning", "message")
        )
    return Delivered(thinking, answer, *counts(response.get("usage"), "output_tokens", "reasoning_tokens"))


def text_in_responses(event: Json) -> str:
    return event["delta"] if event["type"].endswith("_text.delta") else ""


def ask_messages(workload: Workload, messages: list[Json]) -> Json:
    return {"messages": messages, "max_tokens": 8192}


def read_messages(reply: bytes, stream: bool) -> Delivered:
    if stream:
        events = events_of(reply)
        parts = [event["delta"] for event in events if event["type"] == "content_block_delta"]
        usage = next((event["usage"] for event in events[::-1] if event["type"] == "message_delta"), None)
    else:
        message = json.decode(reply)
        parts, usage = message["content"], message["usage"]
    tokens = counts(usage, "output_tokens", "thinking_tokens")
    return Delivered(joined(parts, "thinking"), joined(parts, "text"), *tokens)


def text_in_messages(event: Json) -> str:
    delta = event.get("delta") or {}
    return delta.get("thinking") or delta.get("text") or ""


APIS = {
    "chat": Api("/v1/chat/completions", b"[DONE]", ask_chat, read_chat, text_in_chat),
    "responses": Api(
        "/v1/responses", b"response.completed", ask_responses, read_responses, text_in_responses
    ),
    "messages": Api("/v1/messages", b"message_stop", ask_messages, read_messages, text_in_messages),
}
