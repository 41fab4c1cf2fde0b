"""MiniMax: thinking in tags, or with `reasoning_split` in details that repeat all of it.

https://platform.minimax.io/docs/api-reference/text-openai-api
"""

import re
from itertools import accumulate

from tests.support import history_rules
from tests.support.providers import Mode, Model, Provider, Rule, at, pieces

M3, NEWEST = "MiniMax-M3", "MiniMax-M3.1-Flash"


def details(text):
    return {"reasoning_details": [{"type": "reasoning.text", "text": text, "index": 0}]}


class MiniMax(Provider):
    models = {
        M3: Model(),
        NEWEST: Model(efforts=("low", "medium", "high", "xhigh", "max")),
        "MiniMax-M2.5": Model(),
        "MiniMax-M2.7": Model(ask={"reasoning_split": True}),
    }
    rules = (
        history_rules.late_system(
            "https://github.com/can1357/oh-my-pi/pull/954", "invalid params, invalid chat setting (2013)"
        ),
        history_rules.broken_arguments(
            "https://github.com/can1357/oh-my-pi/issues/181",
            "invalid params, invalid function arguments json string",
        ),
        history_rules.unpaired_calls(
            "https://github.com/MiniMax-AI/MiniMax-M2/issues/76",
            "invalid params, tool result's tool id not found (2013)",
        ),
        Rule(
            "adaptive",
            "https://github.com/HenriGrimm/Minnow/issues/364",
            lambda body: body["model"] == M3 and at(body, "thinking.type") == "enabled",
            'invalid params, invalid thinking.type: "enabled" (allowed: adaptive, disabled) (2013)',
            {"thinking": {"type": "enabled"}},
        ),
        Rule(
            "always-thinks",
            "LiteLLM 1.114, model_prices_and_context_window_backup.json",
            lambda body: body["model"] == NEWEST and body.get("reasoning_effort") == "none",
            f'invalid params, model "{NEWEST}" requires adaptive thinking; '
            "reasoning effort none is not allowed (2013)",
            {"model": NEWEST, "reasoning_effort": "none"},
        ),
    )

    def mode(self, body):
        off = body["model"] == M3 and at(body, "thinking.type") == "disabled"
        return Mode(not off, body.get("reasoning_effort") if body["model"] == NEWEST else None)

    def returned(self, message):
        if block := re.match(r"<think>(.*?)</think>", message.get("content") or "", re.DOTALL):
            return block[1].strip(), None
        return "".join(detail["text"] for detail in message.get("reasoning_details", [])) or None, None

    def error_body(self, message):
        return {
            "type": "error",
            "error": {"type": "bad_request_error", "message": message, "http_code": "400"},
        }

    def message(self, turn, body):
        message = {"content": turn.answer} | ({"tool_calls": [turn.call]} if turn.call else {})
        if not turn.thinking:
            return message
        if body.get("reasoning_split"):
            return message | details(turn.thinking)
        copy = {"reasoning_content": turn.thinking} if body["model"] == M3 else {}
        return message | copy | {"content": f"<think>\n{turn.thinking}\n</think>\n\n{turn.answer}"}

    def thinking_deltas(self, turn, body):
        if body.get("reasoning_split"):
            return [{"content": ""} | details(text) for text in accumulate(pieces(turn.thinking))]
        deltas = [
            {"content": piece} | ({"reasoning_content": piece} if body["model"] == M3 else {})
            for piece in pieces(turn.thinking)
        ]
        if deltas:
            deltas[0]["content"] = f"<think>\n{deltas[0]['content']}"
            deltas.append({"content": "\n</think>\n\n"})
        return deltas
