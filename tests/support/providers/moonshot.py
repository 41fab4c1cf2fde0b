"""Moonshot's Kimi: fixed sampling, thinking required on tool calls, and streamed usage inside the choice."""

from tests.support import history_rules
from tests.support.providers import TOOLS, Mode, Model, Provider, Rule, at, callers, forces_tool, history
from tests.support.scripted import chunk

NAMED = {"type": "function", "function": {"name": "stock"}}


def switchable(body):
    return body["model"] == "kimi-k2.6"


def thinks(body):
    return not (switchable(body) and at(body, "thinking.type") == "disabled")


class Moonshot(Provider):
    models = {
        "kimi-k2.6": Model(counts=False),
        "kimi-k2.7-code": Model(counts=False),
        "kimi-k3": Model(counts=False, efforts=("low", "high", "max")),
    }
    placeholders = (" ",)
    rules = (
        history_rules.developer_role("https://github.com/openclaw/openclaw/issues/8579", "invalid role"),
        history_rules.empty_turn(
            "https://github.com/lobehub/lobehub/pull/8419",
            "the message at position 1 with role 'assistant' must not be empty",
        ),
        history_rules.unpaired_calls(
            "https://github.com/charmbracelet/crush/issues/3408",
            "tool_call_ids did not have response messages",
        ),
        Rule(
            "thinking-back",
            "https://github.com/n8n-io/n8n/issues/29142",
            lambda body: thinks(body) and not all(turn.get("reasoning_content") for turn in callers(body)),
            "thinking is enabled but reasoning_content is missing in assistant tool call message at index 1",
            {"tools": TOOLS, "messages": history()},
        ),
        Rule(
            "temperature",
            "https://github.com/HKUDS/nanobot/pull/4967",
            lambda body: body.get("temperature") not in (None, 1 if thinks(body) else 0.6),
            "invalid temperature: only 1 is allowed for this model",
            {"temperature": 0.2},
            adapted="temperature",
        ),
        # The report gives the status of this one, and not its words.
        Rule(
            "top-p",
            "https://github.com/enricoros/big-AGI/issues/1161",
            lambda body: body.get("top_p", 0.95) != 0.95,
            "invalid top_p",
            {"model": "kimi-k3", "top_p": 0.5},
            adapted="top_p",
        ),
        Rule(
            "forced-tool",
            "https://github.com/can1357/oh-my-pi/issues/1077",
            lambda body: thinks(body) and forces_tool(body) and switchable(body),
            "tool_choice 'specified' is incompatible with thinking enabled",
            {"tools": TOOLS, "tool_choice": NAMED},
            adapted="thinking=off",
        ),
        Rule(
            "named-tool",
            "https://github.com/enricoros/big-AGI/issues/1161",
            lambda body: thinks(body) and isinstance(body.get("tool_choice"), dict),
            "tool_choice 'specified' is incompatible with thinking enabled",
            {"model": "kimi-k3", "tools": TOOLS, "tool_choice": NAMED},
            adapted="tool_choice",
        ),
        Rule(
            "always-thinks",
            "https://github.com/MoonshotAI/Kimi-K2/issues/141",
            lambda body: not switchable(body) and at(body, "thinking.type") == "disabled",
            "invalid thinking: only type=enabled is allowed for this model",
            {"model": "kimi-k2.7-code", "thinking": {"type": "disabled"}},
        ),
        # As for `top-p`.
        Rule(
            "no-effort-none",
            "Pydantic AI 2.82, providers/moonshotai.py",
            lambda body: body.get("reasoning_effort") == "none",
            "invalid reasoning_effort",
            {"reasoning_effort": "none"},
        ),
    )

    def mode(self, body):
        return Mode(thinks(body), body.get("reasoning_effort") if body["model"] == "kimi-k3" else None)

    def ending(self, turn, body):
        return [chunk(finish=turn.finish, usage=self.usage(turn, body))]
