"""Scripted servers for the Messages and Responses protocols. Each keeps its provider's documented rules."""

import hashlib
import json
from dataclasses import dataclass

from aiohttp import web

from tests.support import providers as play
from tests.support.scripted import event

PROMPT_TOKENS, CACHED_TOKENS = play.PROMPT_TOKENS, 24
THINKING_TOKENS, ANSWER_TOKENS = play.THINKING_TOKENS, play.ANSWER_TOKENS


@dataclass(frozen=True)
class Said:
    """One assistant turn. Each call is an id, a name and its arguments, parsed."""

    thinking: str = ""
    text: str = ""
    calls: tuple = ()


def tool_loop(step, has_tools, steps=play.STEPS):
    if has_tools and step < steps:
        return Said(play.thought(step), calls=((play.call(step)["id"], "stock", {"shelf": step}),))
    return Said(play.thought(step), play.ANSWER)


def seal(maker, thinking):
    """Stands for a signature, or for encrypted content: only its maker can verify it."""
    return f"{maker}+/{hashlib.sha256(thinking.encode()).hexdigest()}=="


def named_event(kind, **fields):
    return f"event: {kind}\n".encode() + event({"type": kind} | fields)


def drained(value):
    """Pydantic validates an Iterable only as it is read."""
    if isinstance(value, dict):
        return {key: drained(one) for key, one in value.items()}
    return [drained(one) for one in value] if hasattr(value, "__next__") or type(value) is list else value


def chat_loop(client, model, keep, messages=play.QUESTION, steps=play.STEPS + 1, **fields):
    """Runs a tool loop as a chat client that keeps these fields. Returns its replies and its messages."""
    replies, messages = [], list(messages)
    for _ in range(steps):
        replies.append(reply := client.chat(model, messages, tools=play.TOOLS, **fields))
        assert reply.error is None
        if calls := chat_calls(reply):
            whole = {
                "reasoning": reply.thinking,
                "reasoning_details": reply.messages()[-1].get("reasoning_details"),
            }
            kept = {key: whole[key] for key in keep}
            messages.append({"role": "assistant", "content": None, "tool_calls": calls} | kept)
            messages += [{"role": "tool", "tool_call_id": call["id"], "content": "14"} for call in calls]
    return replies, messages


def chat_calls(reply):
    calls = {}
    for message in reply.messages():
        for at, piece in enumerate(message.get("tool_calls") or ()):
            function = piece["function"]
            if "id" in piece:
                named = {"name": function["name"], "arguments": ""}
                calls[piece.get("index", at)] = {"id": piece["id"], "type": "function", "function": named}
            calls[piece.get("index", at)]["function"]["arguments"] += function["arguments"]
    return list(calls.values())


def parsed_calls(calls):
    return tuple(
        (one["id"], one["function"]["name"], json.loads(one["function"]["arguments"])) for one in calls
    )


class Server:
    """A script for one route. `script` gives the turn for a step, and is told whether there are tools."""

    path = ""
    rules: tuple = ()

    def __init__(self, script=tool_loop):
        self.script = script
        # For each request that passed the rules, its assistant turns, with only the thinking that was sealed.
        self.heard = []
        self.refused = []
        self.headers = []

    def on(self, upstream):
        upstream.routes[self.path], self.headers = self, upstream.headers
        return self

    def __call__(self, body):
        for rule in self.rules:
            if rule.broken(body):
                self.refused.append(rule.name)
                return web.json_response(self.error_body(rule.error), status=rule.status)
        self.heard.append(turns := self.turns(body))
        reply = self.whole(self.script(len(turns), bool(body.get("tools"))), body)
        return self.streamed(reply) if body.get("stream") else reply
