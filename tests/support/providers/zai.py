"""Z.ai's GLM: the newest model cannot be switched off, and each model has its own efforts."""

from tests.support import history_rules
from tests.support.providers import Mode, Model, Provider, Rule, at
from tests.support.scripted import chunk

ALWAYS = "This model always engages in thinking and cannot be disabled; please use low, high, or max"


class Zai(Provider):
    models = {
        "glm-5.3": Model(efforts=("low", "high", "max")),
        "glm-5.2": Model(efforts=("high", "max")),
        "glm-4.7": Model(),
    }
    rules = (
        history_rules.developer_role(
            "https://github.com/vastsa/PI-Desktop/issues/30", "Incorrect role information"
        ),
        Rule(
            "always-thinks",
            "https://github.com/NousResearch/hermes-agent/issues/108311",
            lambda body: body["model"] == "glm-5.3" and at(body, "thinking.type") == "disabled",
            ALWAYS,
            {"thinking": {"type": "disabled"}},
        ),
        Rule(
            "efforts",
            "https://github.com/NousResearch/hermes-agent/pull/97286",
            lambda body: (
                body["model"] == "glm-5.3"
                and body.get("reasoning_effort") not in (None, "low", "high", "max")
            ),
            ALWAYS,
            {"reasoning_effort": "medium"},
        ),
    )

    def mode(self, body):
        effort = body.get("reasoning_effort") if self.models[body["model"]].efforts else None
        return Mode(at(body, "thinking.type") != "disabled", effort)

    def error_body(self, message):
        return {"error": {"code": "1210", "message": message}}

    def ending(self, turn, body):
        return [
            chunk({"role": "assistant", "content": ""}, turn.finish, top={"usage": self.usage(turn, body)})
        ]
