"""OpenAI's chat route, which counts thinking and does not show it, and its Responses route beside it."""

from tests.support import history_rules
from tests.support.protocols import tool_loop
from tests.support.protocols.responses import Responses
from tests.support.providers import TOOLS, Mode, Model, Provider, Rule, thought

SPEC = "OpenAI's OpenAPI document, CreateChatCompletionRequest"
PROFILE = "Pydantic AI 2.82, profiles/openai.py"
GRADED = ("low", "medium", "high", "xhigh")
# For each model: its default effort, and all that it takes.
SCALES = {
    "gpt-5-mini": ("medium", ("minimal", "low", "medium", "high")),
    "o4-mini": ("medium", ("low", "medium", "high")),
    "gpt-5.2": ("none", ("none", *GRADED)),
    "gpt-5.4": ("none", ("none", *GRADED)),
    "gpt-5.6": ("medium", ("none", *GRADED)),
}
NO_TOOLS_WHILE_THINKING = ("gpt-5.4", "gpt-5.6", "gpt-6")
FOREIGN = {"reasoning", "thinking", "chat_template_kwargs", "thinking_token_budget", "include_reasoning"}


def effort(body, scales=SCALES):
    return body.get("reasoning_effort", scales[body["model"]][0])


def rules(scales):
    """The rules that Azure shares, for these models."""

    def thinks(body):
        return effort(body, scales) != "none"

    def off_scale(body):
        return "reasoning_effort" in body and body["reasoning_effort"] not in scales[body["model"]][1]

    def tools_while_thinking(body):
        return body.get("tools") and thinks(body) and body["model"].startswith(NO_TOOLS_WHILE_THINKING)

    return (
        Rule(
            "another provider's field",
            SPEC,
            lambda body: FOREIGN & body.keys(),
            "Unrecognized request argument supplied.",
            {"reasoning": {"effort": "low"}},
        ),
        Rule(
            "an effort that the model lacks",
            f"{PROFILE}; https://github.com/livekit/agents/pull/7169",
            off_scale,
            "Unsupported value: 'reasoning_effort' does not support this value with this model.",
            {"reasoning_effort": "max"},
        ),
        Rule(
            "max_tokens",
            SPEC,
            lambda body: "max_tokens" in body,
            "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
            {"max_tokens": 500},
        ),
        Rule(
            "sampling while thinking",
            PROFILE,
            lambda body: thinks(body) and (body.get("temperature", 1) != 1 or "top_p" in body),
            "Unsupported value: this model takes only the default sampling.",
            {"temperature": 0.2},
            adapted="temperature",
        ),
        Rule(
            "tools while thinking",
            "https://github.com/BerriAI/litellm/pull/34569; https://github.com/openclaw/openclaw/issues/148358",
            tools_while_thinking,
            "Function tools with reasoning_effort are not supported for this model in /v1/chat/completions.",
            {"model": "gpt-5.6", "tools": TOOLS},
        ),
    )


def hidden(name, scales=SCALES, **fields):
    efforts = tuple(level for level in scales[name][1] if level != "none")
    detours = name.startswith(NO_TOOLS_WHILE_THINKING)
    wants = ("thinking", "signature") if detours else ()
    return Model(shows=False, detours=detours, wants=wants, efforts=efforts, **fields)


class OpenAI(Provider):
    scales = SCALES
    models = {
        "gpt-5-mini": hidden("gpt-5-mini"),
        "o4-mini": hidden("o4-mini"),
        "gpt-5.2": hidden("gpt-5.2", ask={"reasoning_effort": "high"}),
        "gpt-5.4": hidden("gpt-5.4", ask={"reasoning_effort": "high"}),
        "gpt-5.6": hidden("gpt-5.6"),
    }
    rules = (
        history_rules.call_ids(
            ".{1,40}",
            "https://github.com/vercel/ai/issues/5171",
            "Invalid 'messages[1].tool_calls[0].id': string too long.",
        ),
        history_rules.null_content(
            "https://github.com/run-llama/llama_index/pull/17921",
            "Invalid value for 'content': expected a string, got null.",
        ),
        history_rules.unpaired_calls(
            "https://github.com/FoundationAgents/OpenManus/issues/23",
            "Messages with role 'tool' must be a response to a preceding message with 'tool_calls'",
        ),
        *rules(SCALES),
        Rule(
            "stop",
            "OpenAI's OpenAPI document, StopConfiguration",
            lambda body: "stop" in body and body["model"] == "o4-mini",
            "Unsupported parameter: 'stop' is not supported with this model.",
            {"model": "o4-mini", "stop": ["END"]},
            adapted="stop",
        ),
    )

    def serve(self, server):
        responses = Responses(
            lambda step, tools: tool_loop(step, tools, self.steps), maker=type(self).__name__
        )

        def respond(body):
            reply = responses(body)
            assert responses.refused == []
            # That server hears a summary only with the encrypted content that belongs to it.
            verdicts = (
                {"": "missing", thought(step): "real"}.get(said.thinking, "altered")
                for step, said in enumerate(responses.heard[-1])
            )
            self.got.append([{"thinking": verdict, "signature": verdict} for verdict in verdicts])
            return reply

        server.chat(self)
        server.routes[responses.path] = respond

    def mode(self, body):
        level = effort(body, self.scales)
        return Mode(False) if level == "none" else Mode(True, level)
