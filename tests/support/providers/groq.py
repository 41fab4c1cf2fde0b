"""Groq, which refuses fields that it does not know and has its own place for streamed usage."""

from tests.support import history_rules
from tests.support.providers import TOOLS, Mode, Model, Provider, Rule, assistants, history, pieces
from tests.support.providers.openai import FOREIGN
from tests.support.scripted import chunk

SDK = "groq 1.7.0, types/chat/completion_create_params.py"
GRADED = ("low", "medium", "high")
TAKES = {
    "openai/gpt-oss-120b": GRADED,
    "qwen/qwen3-32b": ("none", "default"),
    "qwen/qwen3.8-27b": ("none", "default", *GRADED),
}


def in_tags(body):
    default = "raw" if body["model"].startswith("qwen") and not body.get("tools") else "parsed"
    return body.get("reasoning_format", default) == "raw"


class Groq(Provider):
    thinking_field = "reasoning"
    models = {
        "openai/gpt-oss-120b": Model(efforts=GRADED),
        "qwen/qwen3-32b": Model(),
        "qwen/qwen3.8-27b": Model(efforts=GRADED),
    }
    rules = (
        history_rules.json_schema(
            "https://console.groq.com/docs/structured-outputs",
            "This model takes no schema.",
            "qwen/qwen3-32b",
        ),
        Rule(
            "reasoning_content in the history",
            "https://github.com/janhq/jan/issues/8136",
            lambda body: any("reasoning_content" in message for message in assistants(body)),
            "'messages.1' : property 'reasoning_content' is unsupported",
            {"messages": history(reasoning_content="Look it up."), "tools": TOOLS},
        ),
        Rule(
            "another provider's field",
            SDK,
            lambda body: (FOREIGN - {"include_reasoning"}) & body.keys(),
            "property is unsupported",
            {"thinking": {"type": "enabled"}},
        ),
        Rule(
            "an effort that the model lacks",
            SDK,
            lambda body: body.get("reasoning_effort") not in (None, *TAKES[body["model"]]),
            "`reasoning_effort` is not one of this model's values",
            {"reasoning_effort": "none"},
        ),
        Rule(
            "include_reasoning with reasoning_format",
            SDK,
            lambda body: "include_reasoning" in body and "reasoning_format" in body,
            "`include_reasoning` and `reasoning_format` are mutually exclusive",
            {"model": "qwen/qwen3-32b", "include_reasoning": True, "reasoning_format": "parsed"},
        ),
        Rule(
            "raw thinking with tools",
            "https://console.groq.com/docs/reasoning",
            lambda body: in_tags(body) and body.get("tools"),
            "`reasoning_format` cannot be `raw` with tool use",
            {"model": "qwen/qwen3-32b", "reasoning_format": "raw", "tools": TOOLS},
            mended=False,
        ),
        Rule("several choices", SDK, lambda body: body.get("n", 1) != 1, "`n` must be 1", {"n": 2}),
    )

    def mode(self, body):
        effort = body.get("reasoning_effort")
        return Mode(effort != "none", effort if effort in GRADED else None)

    def message(self, turn, body):
        if turn.thinking and in_tags(body):
            return {"content": f"<think>\n{turn.thinking}\n</think>\n\n{turn.answer}"}
        return super().message(turn, body)

    def thinking_deltas(self, turn, body):
        if turn.thinking and in_tags(body):
            return [{"content": piece} for piece in pieces(f"<think>\n{turn.thinking}\n</think>\n\n")]
        return super().thinking_deltas(turn, body)

    def ending(self, turn, body):
        last = chunk(finish=turn.finish, top={"x_groq": {"id": "req_1", "usage": self.usage(turn, body)}})
        return [last, *super().ending(turn, body)[1:]]
