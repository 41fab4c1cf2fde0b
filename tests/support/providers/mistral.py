"""Mistral: thinking is a typed part of `content`, and any unknown field is a 422."""

from itertools import pairwise

from tests.support import history_rules
from tests.support.providers import TOOLS, Mode, Model, Provider, Rule, assistants, history, pieces
from tests.support.scripted import chunk

MEDIUM, LARGE = "mistral-medium-3-5", "mistral-large-latest"
# From the request and message models of the mistralai SDK, 3.12.
FIELDS = {
    *("model", "messages", "stream", "tools", "tool_choice", "parallel_tool_calls", "response_format"),
    *("temperature", "top_p", "max_tokens", "stop", "random_seed", "n", "reasoning_effort"),
}
MESSAGE_FIELDS = {"role", "content", "tool_calls", "prefix"}
EFFORTS = {MEDIUM: (None, "none", "high"), LARGE: (None, "low", "medium", "high")}


def forbidden(*place):
    detail = {"type": "extra_forbidden", "loc": ["body", *place], "msg": "Extra inputs are not permitted"}
    return {"object": "error", "message": {"detail": [detail]}, "type": "invalid_request_error", "code": None}


def part(text):
    return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}


class Mistral(Provider):
    models = {
        MEDIUM: Model(counts=False, efforts=("high",), ask={"reasoning_effort": "high"}),
        LARGE: Model(counts=False, efforts=("low", "medium", "high")),
    }
    rules = (
        history_rules.developer_role("https://github.com/openclaw/openclaw/issues/8579", "invalid role"),
        history_rules.empty_turn(
            "https://github.com/OpenHands/OpenHands/issues/8685",
            "Assistant message must have either content or tool_calls, but not none.",
        ),
        history_rules.unpaired_calls(
            "mistral-common 1.13, protocol/instruct/validator.py",
            "Not the same number of function calls and responses",
        ),
        history_rules.call_ids(
            "[a-zA-Z0-9]{9}",
            "mistral-common 1.13, protocol/instruct/validator.py",
            "Tool call id must be a-z, A-Z, 0-9, with a length of 9.",
        ),
        Rule(
            "user-after-tool",
            "https://github.com/NousResearch/hermes-agent/pull/84944",
            lambda body: ("tool", "user") in pairwise(history_rules.roles(body)),
            "Unexpected role 'user' after role 'tool'",
            {"tools": TOOLS, "messages": [*history(), history_rules.AGAIN]},
            adapted="alternation",
        ),
        Rule(
            "unknown-field",
            "https://github.com/editor-code-assistant/eca/issues/231",
            lambda body: set(body) - FIELDS,
            forbidden("max_completion_tokens"),
            {"max_completion_tokens": 500, "store": False, "seed": 7},
            status=422,
            adapted="store",
        ),
        Rule(
            "unknown-message-field",
            "https://github.com/NousResearch/hermes-agent/pull/11390",
            lambda body: any(set(message) - MESSAGE_FIELDS for message in assistants(body)),
            forbidden("messages", 1, "assistant", "reasoning_content"),
            {"tools": TOOLS, "messages": history(reasoning_content="Look it up.")},
            status=422,
        ),
        Rule(
            "efforts",
            "https://github.com/architects-toolkit/SmartHopper/issues/647",
            lambda body: body.get("reasoning_effort") not in EFFORTS[body["model"]],
            "reasoning_effort='medium' is not supported for this model.",
            {"reasoning_effort": "medium"},
        ),
    )

    def mode(self, body):
        effort = body.get("reasoning_effort")
        return Mode(body["model"] == LARGE or effort == "high", effort)

    def returned(self, message):
        first = message["content"][0] if isinstance(message.get("content"), list) else {}
        return "".join(text["text"] for text in first.get("thinking", [])) or None, None

    def error_body(self, message):
        return {"object": "error", "message": message, "type": "invalid_request_invalid_args", "code": "3051"}

    def message(self, turn, body):
        answer = [{"type": "text", "text": turn.answer}] if turn.answer else []
        content = [part(turn.thinking), *answer] if turn.thinking else turn.answer
        return {"content": content, "tool_calls": [turn.call] if turn.call else None}

    def thinking_deltas(self, turn, body):
        return [{"content": [part(piece)]} for piece in pieces(turn.thinking)]

    def ending(self, turn, body):
        return [chunk({"content": ""}, turn.finish, top={"usage": self.usage(turn, body)})]
