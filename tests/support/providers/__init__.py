"""Hosted providers, played from their documents. Each other module here holds one subclass of `Provider`."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field

from aiohttp import web

from tests.support.scripted import DONE, chunk, completion, usage, usage_chunk

STEPS = 10
ANSWER, JSON_ANSWER = "There are 14.", '{"count": 14}'
PROMPT_TOKENS, THINKING_TOKENS, ANSWER_TOKENS = 40, 12, 6
QUESTION = [{"role": "user", "content": "How many hinges are in stock?"}]
TOOLS = [{"type": "function", "function": {"name": "stock", "parameters": {"type": "object"}}}]


@dataclass(frozen=True)
class Model:
    # Whether a reply holds the text of the thinking, and its count.
    shows: bool = True
    counts: bool = True
    # With tools it is reached by the Responses protocol, which shows a summary.
    detours: bool = False
    # What must come back with each tool call: "thinking", "signature", both or neither.
    wants: tuple = ("thinking",)
    # The efforts that it tells apart.
    efforts: tuple = ()
    # Added to the requests that need it to think.
    ask: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Rule:
    """A request for which `broken(body)` is true gets this status and error."""

    name: str
    source: str
    broken: Callable
    # The whole body, or the message of an error in the provider's usual body.
    error: object
    # Laid over a plain request to the provider's first model, this breaks the rule.
    example: dict
    status: int = 400
    # The entry of `thinkwire-adapted`, with or without its value, when the example goes through the gateway.
    adapted: str = ""
    # False where the gateway passes the example on, so that its caller gets the error.
    mended: bool = True


@dataclass(frozen=True)
class Mode:
    """What the provider made of the switch, the effort and the budget."""

    thinks: bool
    effort: str | None = None
    budget: int | None = None


@dataclass(frozen=True)
class Turn:
    """What the model generated. `thinking` and `signature` are empty if it did not think."""

    thinking: str
    signature: str
    answer: str
    call: dict | None

    @property
    def finish(self):
        return "tool_calls" if self.call else "stop"

    @property
    def thinking_tokens(self):
        return THINKING_TOKENS if self.thinking else 0


def thought(step):
    return f"Step {step}: shelf «{step}» is next,\n so look there."


def signature(step):
    return f"c2ln+/{step:02}bmVk=="


def call(step):
    function = {"name": "stock", "arguments": f'{{"shelf": {step}}}'}
    return {"id": f"call{step:05}", "type": "function", "function": function}


def history(steps=1, **fields):
    """A tool loop so far, with these fields on each assistant message."""
    messages = list(QUESTION)
    for step in range(steps):
        messages.append({"role": "assistant", "content": None, "tool_calls": [call(step)]} | fields)
        messages.append({"role": "tool", "tool_call_id": call(step)["id"], "content": "14"})
    return messages


def assistants(body):
    return [message for message in body["messages"] if message["role"] == "assistant"]


def callers(body):
    return [message for message in assistants(body) if message.get("tool_calls")]


def forces_tool(body):
    return body.get("tool_choice") not in (None, "auto", "none")


def at(value, path):
    """The value at a dotted path, or None."""
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def pieces(text):
    return [text[start : start + 9] for start in range(0, len(text), 9)]


class Provider:
    """A script for `Scripted.chat`. As it stands it speaks the commonest shape: override what differs."""

    models: dict = {}
    rules: tuple = ()
    # The field that thinking goes out in, and is read from.
    thinking_field = "reasoning_content"
    # What it accepts in place of the thinking, or of a signature, that it gave.
    placeholders: tuple = ()
    # The tool calls that it makes before it answers.
    steps = STEPS

    def __init__(self):
        # For each request that passed the rules: its mode, and for each earlier tool call, whether its
        # thinking and its signature came back "real", as a "placeholder", "altered", or were "missing".
        self.modes, self.got = [], []

    def serve(self, server):
        server.chat(self)

    def mode(self, body):
        raise NotImplementedError

    def returned(self, message):
        """The thinking and the signature that the provider reads from an assistant message."""
        return message.get(self.thinking_field), None

    def error_body(self, message):
        return {"error": {"message": message, "type": "invalid_request_error"}}

    def usage(self, turn, body):
        counted = turn.thinking_tokens if self.models[body["model"]].counts else None
        return usage(PROMPT_TOKENS, turn.thinking_tokens + ANSWER_TOKENS, counted)

    def message(self, turn, body):
        message = {"content": turn.answer or None} | ({"tool_calls": [turn.call]} if turn.call else {})
        shown = turn.thinking and self.models[body["model"]].shows
        return message | ({self.thinking_field: turn.thinking} if shown else {})

    def thinking_deltas(self, turn, body):
        shown = turn.thinking if self.models[body["model"]].shows else ""
        return [{self.thinking_field: piece} for piece in pieces(shown)]

    def answer_deltas(self, turn, body):
        if turn.call:
            return [{"tool_calls": [{"index": 0} | turn.call]}]
        return [{"content": piece} for piece in pieces(turn.answer)]

    def ending(self, turn, body):
        """The chunks that give the finish reason and the usage."""
        asked = at(body, "stream_options.include_usage")
        return [chunk(finish=turn.finish), *([usage_chunk(self.usage(turn, body))] if asked else [])]

    def whole(self, turn, body):
        return completion(self.message(turn, body), turn.finish, self.usage(turn, body))

    def streamed(self, turn, body):
        deltas = [{"role": "assistant"}, *self.thinking_deltas(turn, body), *self.answer_deltas(turn, body)]
        return [*map(chunk, deltas), *self.ending(turn, body), DONE]

    def refusal(self, rule):
        return self.error_body(rule.error) if isinstance(rule.error, str) else rule.error

    def __call__(self, body):
        for rule in self.rules:
            if rule.broken(body):
                return web.json_response(self.refusal(rule), status=rule.status)
        mode = self.mode(body)
        self.modes.append(mode)
        self.got.append([self._judge(step, message) for step, message in enumerate(callers(body))])
        step = sum(message["role"] == "tool" for message in body["messages"])
        calls = bool(body.get("tools")) and step < self.steps
        turn = Turn(
            thinking=thought(step) if mode.thinks else "",
            signature=signature(step) if mode.thinks else "",
            answer="" if calls else JSON_ANSWER if "as JSON" in str(body["messages"]) else ANSWER,
            call=call(step) if calls else None,
        )
        return self.streamed(turn, body) if body.get("stream") else self.whole(turn, body)

    def _judge(self, step, message):
        def verdict(value, real):
            known = {None: "missing", real: "real"} | dict.fromkeys(self.placeholders, "placeholder")
            return known.get(value, "altered")

        text, signed = self.returned(message)
        return {"thinking": verdict(text, thought(step)), "signature": verdict(signed, signature(step))}


def providers():
    """Each provider's class, by the name of its module, which is that of its dialect."""
    found = {}
    for module in pkgutil.iter_modules(__path__):
        loaded = importlib.import_module(f"{__name__}.{module.name}")
        classes = (value for value in vars(loaded).values() if isinstance(value, type))
        [found[module.name]] = (
            one for one in classes if issubclass(one, Provider) and one.__module__ == loaded.__name__
        )
    return found
