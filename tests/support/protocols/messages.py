"""Anthropic's Messages API."""

import json
import re
from itertools import pairwise
from typing import get_type_hints

from aiohttp import web
from anthropic.types import Message
from anthropic.types.beta import BetaThinkingConfigParam
from anthropic.types.message_create_params import MessageCreateParamsBase
from pydantic import TypeAdapter, ValidationError

from tests.support import protocols
from tests.support.protocols import Said, Server, drained, named_event, seal
from tests.support.providers import QUESTION, TOOLS, Rule, at, history, pieces

SDK = "anthropic 2.25, types/message_create_params.py"
PROFILE = "Pydantic AI 2.82, profiles/anthropic.py"
LITELLM = "LiteLLM 1.114, llms/anthropic/chat/transformation.py"
DOCS = "https://platform.claude.com/docs/en/"
SAMPLING = {"temperature", "top_p", "top_k"}
GRADED = ("low", "medium", "high", "xhigh", "max")
# For each model: whether it thinks unasked, the types of `thinking` that it takes, and its efforts.
MODELS = {
    "claude-haiku-4-5": (False, ("enabled", "disabled"), ()),
    "claude-sonnet-4-6": (False, ("enabled", "adaptive", "disabled"), ("low", "medium", "high", "max")),
    "claude-opus-4-8": (False, ("adaptive", "disabled"), GRADED),
    "claude-opus-5": (True, ("adaptive", "disabled"), GRADED),
    "claude-sonnet-5-5": (True, ("adaptive", "between_tools"), GRADED),
    "claude-sonnet-5-6": (True, ("adaptive",), GRADED),
    "claude-fable-5-1": (True, ("adaptive",), GRADED),
}
# They refuse a forced tool, and bind each block of thinking to all that came before it.
NEWEST = ("claude-sonnet-5-5", "claude-sonnet-5-6", "claude-fable-5-1")
_THINKING = TypeAdapter(BetaThinkingConfigParam)
_UNENFORCED = {"minimum", "maximum", "multipleOf", "minLength", "maxLength", "maxItems", "oneOf", "not"}
_PARAMS = TypeAdapter(MessageCreateParamsBase)
_KNOWN = {*get_type_hints(MessageCreateParamsBase), "stream", *SAMPLING}


def kind(body):
    return at(body, "thinking.type")


def thinks(body):
    return kind(body) in ("enabled", "adaptive") if kind(body) else MODELS[body["model"]][0]


def is_older(body):
    return "enabled" in MODELS[body["model"]][1]


def blocks(body, wanted):
    return [block for turn in body["messages"] for block in turn["content"] if block["type"] == wanted]


def _ill_typed(body):
    try:
        typed = {key: value for key, value in body.items() if key not in {"stream", "thinking", *SAMPLING}}
        # Validation drops the keys that a type lacks.
        if "thinking" in body and _THINKING.validate_python(body["thinking"]) != body["thinking"]:
            return True
        return drained(_PARAMS.validate_python(typed)) != typed
    except ValidationError:
        return True


def _loop_without_thinking(body):
    turns = body["messages"]
    asked = max(
        n for n, one in enumerate(turns) if one["role"] == "user" and "tool_use_id" not in one["content"][0]
    )
    return kind(body) == "enabled" and any(
        "thinking" not in one["content"][0]["type"] for one in turns[asked + 1 :][:1]
    )


def _unpaired(body):
    turns = body["messages"]
    for turn, after in pairwise(turns):
        calls = [block["id"] for block in turn["content"] if block["type"] == "tool_use"]
        if {block.get("tool_use_id") for block in after["content"][: len(calls)]} != set(calls):
            return True
    return False


def _bad_ids(body):
    ids = [block["id"] for block in blocks(body, "tool_use")]
    return len(set(ids)) < len(ids) or not all(re.fullmatch(r"[a-zA-Z0-9_-]+", one) for one in ids)


def _forced(body):
    refuses = kind(body) == "enabled" or body["model"] in NEWEST
    return refuses and at(body, "tool_choice.type") in ("any", "tool")


def _beyond_subset(schema):
    if isinstance(schema, list):
        return any(map(_beyond_subset, schema))
    if not isinstance(schema, dict):
        return False
    is_open = schema.get("type") == "object" and schema.get("additionalProperties") is not False
    return is_open or bool(_UNENFORCED & schema.keys()) or _beyond_subset([*schema.values()])


def _bad_schema(body):
    strict = [tool["input_schema"] for tool in body.get("tools", ()) if tool.get("strict")]
    return _beyond_subset([at(body, "output_config.format.schema"), *strict])


def binding(body, turns):
    """What a signature holds of the conversation before its block. Other thinking is no part of that."""
    said = [
        (turn["role"], block | {"cache_control": None})
        for turn in turns
        for block in turn["content"]
        if "thinking" not in block["type"]
    ]
    prefix = json.dumps([body.get("system"), body.get("tools"), said], sort_keys=True)
    return seal("#", prefix) if body["model"] in NEWEST else ""


def unbound(body):
    """The paths of the blocks of thinking that fail the prefix check."""
    turns = body["messages"]
    return [
        f"messages.{n}.content.{m}"
        for n, turn in enumerate(turns)
        for m, block in enumerate(turn["content"])
        if "#" in block.get("signature", "")
        and not block["signature"].endswith(
            binding(body, [*turns[:n], turn | {"content": turn["content"][:m]}])
        )
    ]


def _drops_blocks(body):
    return at(body, "thinking.block_binding.prefix_mismatch_behavior") == "drop_block"


_COUNTED = {"type": "object", "properties": {"count": {"type": "integer", "minimum": 0}}}
_THINK = {"reasoning": {"enabled": True}}
_KIMI_CALL = {"id": "functions.stock:0", "type": "function", "function": {"name": "stock", "arguments": "{"}}
_KIMI_STEP = [
    {"role": "assistant", "content": "", "tool_calls": [_KIMI_CALL]},
    {"role": "system", "content": "Be brief."},
    {"role": "tool", "tool_call_id": _KIMI_CALL["id"], "content": ""},
]
_FORGED = {"type": "reasoning.text", "text": "Hm.", "signature": "b2xk", "format": "anthropic-claude-v1"}


class Messages(Server):
    """A rule's example is a chat request that would break it, were it only reshaped."""

    path = "/v1/messages"
    rules = (
        Rule(
            "unknown field",
            SDK,
            lambda body: body.keys() - _KNOWN,
            "Extra inputs are not permitted",
            {"seed": 0, "presence_penalty": 1, "user": "u", "stream_options": {}},
            adapted="seed",
        ),
        Rule(
            "wrong type",
            SDK,
            _ill_typed,
            "Input does not match the expected shape",
            {"stop": "END", "service_tier": "flex", "metadata": {"a": "b"}},
            adapted="service_tier",
        ),
        Rule(
            "type of thinking",
            PROFILE,
            lambda body: kind(body) not in (None, *MODELS[body["model"]][1]),
            "This `thinking.type` is not supported for this model",
            {"reasoning": {"max_tokens": 2000}},
        ),
        Rule(
            "effort",
            PROFILE,
            lambda body: at(body, "output_config.effort") not in (None, *MODELS[body["model"]][2]),
            "This model does not support this effort",
            {"reasoning_effort": "xhigh"},
        ),
        Rule(
            "small budget",
            SDK,
            lambda body: kind(body) == "enabled" and body["thinking"]["budget_tokens"] < 1024,
            "thinking.budget_tokens: Input should be greater than or equal to 1024",
            {"thinking_token_budget": 100},
        ),
        Rule(
            "large budget",
            SDK,
            lambda body: (at(body, "thinking.budget_tokens") or -1) >= body["max_tokens"],
            "`max_tokens` must be greater than `thinking.budget_tokens`",
            {"thinking_token_budget": 4000, "max_tokens": 900},
        ),
        Rule(
            "sampling",
            PROFILE,
            lambda body: SAMPLING & body.keys() and (thinks(body) or not is_older(body)),
            "Sampling cannot be set for this request",
            _THINK | {"temperature": 0.2},
            adapted="temperature",
        ),
        Rule(
            "two samplers",
            PROFILE,
            lambda body: {"temperature", "top_p"} <= body.keys(),
            "`temperature` and `top_p` cannot both be specified",
            {"temperature": 0.2, "top_p": 0.9},
            adapted="top_p",
        ),
        Rule(
            "forced tool",
            PROFILE,
            _forced,
            "This `tool_choice` forces tool use, which is not supported",
            {"tools": TOOLS, "tool_choice": "required", "reasoning": {"max_tokens": 2000}},
        ),
        Rule(
            "forced tool without thinking",
            PROFILE,
            _forced,
            "This `tool_choice` forces tool use",
            {"tools": TOOLS, "tool_choice": "required", "reasoning_effort": "none"},
        ),
        Rule(
            "blank text",
            LITELLM,
            lambda body: any(not block["text"].strip() for block in blocks(body, "text")),
            "text content blocks must contain non-whitespace text",
            {"messages": history(content="\n")},
        ),
        Rule(
            "call ids",
            LITELLM,
            _bad_ids,
            "`tool_use` ids must be unique, and match ^[a-zA-Z0-9_-]+$",
            {"messages": QUESTION + _KIMI_STEP * 3},
        ),
        Rule(
            "results first",
            LITELLM,
            _unpaired,
            "`tool_use` ids were found without `tool_result` blocks immediately after",
            {"messages": QUESTION + _KIMI_STEP},
        ),
        Rule(
            "signature",
            LITELLM,
            lambda body: any(
                one["signature"].partition("#")[0] != seal("claude", one["thinking"])
                for one in blocks(body, "thinking")
            ),
            "messages.1.content.0: Invalid `signature` in `thinking` block",
            _THINK | {"messages": history(reasoning_details=[_FORGED])},
            adapted="reasoning_details",
        ),
        Rule(
            "edited prefix",
            DOCS + "build-with-claude/preserved-thinking/prefix-checks",
            lambda body: unbound(body) and not _drops_blocks(body),
            "Invalid `signature` in `thinking` block. The block is bound to a different conversation.",
            {
                "messages": history(
                    reasoning_details=[_FORGED | {"signature": seal("claude", "Hm.") + "#old"}]
                )
            },
        ),
        Rule(
            "schema",
            DOCS + "build-with-claude/structured-outputs/schema-rules",
            _bad_schema,
            "Invalid schema: For 'integer' type, property 'minimum' is not supported",
            {
                "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": _COUNTED}},
                "tools": [
                    {
                        "type": "function",
                        "function": {"name": "stock", "parameters": _COUNTED, "strict": True},
                    }
                ],
            },
            adapted="response_format.schema",
        ),
        Rule(
            "streamed warming",
            DOCS + "build-with-claude/prompt-caching",
            lambda body: body["max_tokens"] == 0 and body.get("stream"),
            "`max_tokens: 0` cannot be combined with `stream: true`",
            {"max_tokens": 0, "stream": True},
        ),
        Rule(
            "lost thinking",
            LITELLM,
            _loop_without_thinking,
            "Expected `thinking` or `redacted_thinking`, but found `tool_use`",
            _THINK | {"messages": history(2, reasoning="Not signed.")},
        ),
    )

    def __call__(self, body):
        # anthropic 2.25, types/anthropic_beta_param.py
        needed = {
            "thinking-binding-controls-2026-08-01": at(body, "thinking.block_binding"),
            "thinking-display-updates-2026-08-18": at(body, "thinking.display") == "updates",
        }
        for beta in filter(needed.get, needed):
            if beta not in self.headers[-1].get("anthropic-beta", "").split(","):
                self.refused.append("beta")
                return web.json_response(
                    self.error_body("thinking: Extra inputs are not permitted"), status=400
                )
        return super().__call__(body)

    def error_body(self, message):
        return {"type": "error", "error": {"type": "invalid_request_error", "message": message}}

    def turns(self, body):
        def said(content):
            thinking, text = (
                "".join(block.get(key, "") for block in content) for key in ("thinking", "text")
            )
            uses = (block for block in content if block["type"] == "tool_use")
            return Said(thinking, text, tuple((use["id"], use["name"], use["input"]) for use in uses))

        return [said(turn["content"]) for turn in body["messages"] if turn["role"] == "assistant"]

    def whole(self, said, body):
        if not body["max_tokens"]:
            return message([], "max_tokens")
        content, thought = [], bool(said.thinking) and thinks(body)
        if thought:
            shown = said.thinking if is_older(body) or at(body, "thinking.display") == "summarized" else ""
            signature = seal("claude", shown) + binding(body, body["messages"])
            content.append({"type": "thinking", "thinking": shown, "signature": signature})
        if said.text:
            content.append({"type": "text", "text": said.text})
        content += [
            {"type": "tool_use", "id": id, "name": name, "input": given} for id, name, given in said.calls
        ]
        dropped = [{"type": "thinking_dropped", "path": path} for path in unbound(body)]
        told = {"input_transformations": dropped} if _drops_blocks(body) else {}
        return message(
            content, "tool_use" if said.calls else "end_turn", protocols.THINKING_TOKENS * thought, **told
        )

    def streamed(self, reply):
        return events(reply)


def message(content, stop_reason="end_turn", thinking_tokens=None, **fields):
    usage = {
        "input_tokens": protocols.PROMPT_TOKENS - protocols.CACHED_TOKENS - 5,
        "cache_read_input_tokens": protocols.CACHED_TOKENS,
        "cache_creation_input_tokens": 5,
        "output_tokens": (thinking_tokens or 0) + protocols.ANSWER_TOKENS,
    }
    if thinking_tokens is not None:
        usage["output_tokens_details"] = {"thinking_tokens": thinking_tokens}
    head = {"id": "msg_01Scripted", "type": "message", "role": "assistant", "model": "theirs"}
    reply = (
        head
        | {"content": content, "stop_reason": stop_reason, "stop_sequence": None, "usage": usage}
        | fields
    )
    Message.model_validate(reply)
    return reply


def events(reply):
    usage = reply["usage"]
    first = {key: value for key, value in usage.items() if "input" in key} | {"output_tokens": 1}
    out = [named_event("message_start", message=reply | {"content": [], "stop_reason": None, "usage": first})]
    for index, block in enumerate(reply["content"]):
        empty = {
            key: type(block[key])()
            for key in ("thinking", "signature", "text", "input", "citations")
            if key in block
        }
        out += [
            named_event("content_block_start", index=index, content_block=block | empty),
            named_event("ping"),
        ]
        deltas = [
            {"type": f"{key}_delta", key: piece}
            for key in ("thinking", "text")
            for piece in pieces(block.get(key, ""))
        ]
        deltas += [{"type": "citations_delta", "citation": one} for one in block.get("citations", ())]
        if "signature" in block:
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        if "input" in block:
            written = pieces(json.dumps(block["input"])) if block["input"] else []
            deltas += [{"type": "input_json_delta", "partial_json": piece} for piece in ["", *written]]
        out += [named_event("content_block_delta", index=index, delta=delta) for delta in deltas]
        out.append(named_event("content_block_stop", index=index))
    ending = {key: value for key, value in reply.items() if key.startswith("stop_")}
    last = {key: None if "input" in key else value for key, value in usage.items()}
    return [*out, named_event("message_delta", delta=ending, usage=last), named_event("message_stop")]
