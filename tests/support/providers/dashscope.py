"""Alibaba's DashScope: a flat switch and budget, and models that think only when streamed."""

from tests.support import history_rules
from tests.support.providers import TOOLS, Mode, Model, Provider, Rule, forces_tool


def thinks(body):
    return body["model"].endswith("-thinking") or body.get("enable_thinking", body["model"] != "qwen-plus")


class DashScope(Provider):
    models = {
        "qwen3.8-max": Model(efforts=("low", "medium", "xhigh")),
        "qwen-plus": Model(ask={"reasoning": {"enabled": True}}),
        "qwen3-32b": Model(),
        "qwen3-next-80b-a3b-thinking": Model(),
    }
    rules = (
        history_rules.json_schema(
            "https://www.alibabacloud.com/help/en/model-studio/qwen-structured-output",
            "This model takes no schema.",
            "qwen3-32b",
        ),
        history_rules.developer_role(
            "https://github.com/NeuroAIHub/BrainPilot/issues/549",
            "developer is not one of ['system', 'assistant', 'user', 'tool', 'function']",
        ),
        Rule(
            "streamed-only",
            "https://github.com/langchain4j/langchain4j/issues/3974",
            lambda body: body["model"] == "qwen3-32b" and thinks(body) and not body.get("stream"),
            "parameter.enable_thinking must be set to false for non-streaming calls",
            {"model": "qwen3-32b"},
            adapted="stream",
        ),
        Rule(
            "forced-tool",
            "https://github.com/cloudwego/eino/issues/994",
            lambda body: thinks(body) and forces_tool(body),
            "<400> InternalError.Algo.InvalidParameter: "
            "The tool_choice parameter does not support being set to required or object in thinking mode",
            {"tools": TOOLS, "tool_choice": "required"},
            adapted="thinking=off",
        ),
        Rule(
            "effort-or-budget",
            "https://github.com/anomalyco/opencode/issues/41531",
            lambda body: "reasoning_effort" in body and "thinking_budget" in body,
            "'reasoning_effort' and 'thinking_budget' cannot be set simultaneously",
            {"reasoning_effort": "low", "thinking_budget": 2000},
        ),
        Rule(
            "positive-budget",
            "https://github.com/QwenLM/Qwen-Agent/pull/942",
            lambda body: thinks(body) and body.get("thinking_budget", 1) < 1,
            "<400> InternalError.Algo.InvalidParameter: "
            "The thinking_budget parameter must be a positive integer and not greater than 0",
            {"thinking_budget": 0},
        ),
    )

    def mode(self, body):
        effort = body.get("reasoning_effort") if self.models[body["model"]].efforts else None
        return Mode(thinks(body), effort, body.get("thinking_budget"))

    def error_body(self, message):
        kinds = {"type": "invalid_request_error", "param": None, "code": "invalid_parameter_error"}
        return {"error": {"message": message} | kinds}

    def answer_deltas(self, turn, body):
        return [delta | {"reasoning_content": ""} for delta in super().answer_deltas(turn, body)]
