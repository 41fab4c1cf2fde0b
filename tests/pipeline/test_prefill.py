"""The bytes that an engine gets when thinkwire opens or closes the block."""

import pytest

from tests.support.scripted import DONE, HANG, chunk, event

pytestmark = pytest.mark.usefixtures("reloaded_gateway")

TURN = "<|im_start|>assistant\n"
SYSTEM = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]
TOOLS = [{"type": "function", "function": {"name": "f"}}]
CUT = {"max_tokens": 2, "closing_phrase": "So:"}
ANSWERS = [chunk({"content": "Tokyo"}, "stop"), DONE]
THINKS = [chunk({"reasoning_content": "Okay"}), chunk({"reasoning_content": " then"}), HANG]


@pytest.fixture
def llamacpp(upstream, through):
    """Starts a gateway before a llama.cpp that writes `markers` around a last turn's thinking."""

    def start(markers=("<think>", "</think>"), trims=False, **settings):
        def render(body):
            *_, last = messages = body["messages"]
            said = "".join(one["content"] for one in messages if one["role"] != "assistant")
            said += "".join(tool["function"]["name"] for tool in body.get("tools", ()))
            off = (
                body.get("chat_template_kwargs", {}).get("enable_thinking") is False and "/think" not in said
            )
            if last["role"] != "assistant":
                return said + TURN + ("<think>\n\n</think>\n" if off else "")
            opener, closer = markers or ("", "")
            thinking = last.get("reasoning_content", "") if markers else ""
            rest = closer + last["content"] if body["continue_final_message"] == "content" else ""
            return said + TURN + opener + (thinking.strip() if trims else thinking) + rest

        def generate(body):
            prompts.append(prompt := body.get("prompt") or render(body))
            if "prompt" in body and "</think>" in prompt:
                return [event({"choices": [{"index": 0, "text": "Tokyo", "finish_reason": "stop"}]}), DONE]
            return THINKS if prompt.rstrip().endswith("<think>") else ANSWERS

        prompts = []
        upstream.routes["/props"] = {"default_generation_settings": {}}
        upstream.routes["/apply-template"] = lambda body: {"prompt": render(body)}
        upstream.routes["/v1/completions"] = upstream.routes["/v1/chat/completions"] = generate
        return through("llamacpp", **settings), prompts

    return start


@pytest.mark.parametrize(
    ("engine", "raw"),
    [
        ({}, False),
        ({"markers": ("<think>\n", "\n</think>\n")}, False),
        ({"markers": None}, False),
        ({"trims": True}, True),
        ({"markers": ("<think>\n", "\n</think>\n\n")}, False),
    ],
)
def test_the_block_is_opened_and_closed_in_the_models_own_bytes(upstream, llamacpp, engine, raw):
    gateway, prompts = llamacpp(**engine)
    reply = gateway.chat("llamacpp/SmolLM3-3B", SYSTEM, reasoning=CUT)
    assert [prompt.rpartition(TURN)[2] for prompt in prompts] == [
        "<think>\n",
        "<think>\nOkay then\n\nSo:\n</think>\n",
    ]
    assert (reply.answer, reply.headers["thinkwire-ignored"], "prompt" in upstream.sent[1]) == (
        "Tokyo",
        None,
        raw,
    )


def test_the_raw_route_gets_the_schema_in_the_field_that_it_reads(upstream, llamacpp):
    gateway, _ = llamacpp(trims=True)
    wanted = {"type": "json_schema", "json_schema": {"name": "city", "schema": {"type": "string"}}}
    gateway.chat("llamacpp/SmolLM3-3B", SYSTEM, reasoning=CUT, response_format=wanted)
    # The scripted answer is not JSON, so corrections follow these two calls.
    assert [body.get("json_schema") for body in upstream.sent[:2]] == [None, {"type": "string"}]


def test_a_wrapper_is_opened_too_and_markers_of_several_tokens_are_left_in_the_text(upstream, llamacpp):
    gateway, prompts = llamacpp()
    gateway.chat("llamacpp/granite-3.3-2b-instruct", SYSTEM, reasoning=CUT)
    assert [prompt.rpartition(TURN)[2] for prompt in prompts] == [
        "<think>",
        "<think>Okay then\n\nSo:</think><response>",
    ]
    assert upstream.sent[0]["reasoning_format"] == "none"


@pytest.mark.parametrize(
    ("asked", "settings", "ignored"),
    [
        ({"reasoning_effort": "high"}, {}, "reasoning_effort"),
        ({"reasoning": CUT}, {}, "reasoning.max_tokens"),
        ({"reasoning": {"max_seconds": 9}}, {}, None),
        ({}, {"budget": 192}, None),
    ],
)
def test_no_block_is_forced_on_a_model_that_does_not_think_with_tools(llamacpp, asked, settings, ignored):
    gateway, prompts = llamacpp(**settings)
    reply = gateway.chat("llamacpp/granite-3.3-2b-instruct", SYSTEM, tools=TOOLS, **asked)
    assert [prompt.rpartition(TURN)[2] for prompt in prompts] == [""]
    assert (reply.thinking, reply.answer, reply.headers["thinkwire-ignored"]) == ("", "Tokyo", ignored)


@pytest.mark.parametrize("name", ["SmolLM3-3B", "granite-3.3-2b-instruct"])
@pytest.mark.parametrize("obeys_with_tools", [True, False])
def test_the_rendered_prompt_outranks_the_name_on_thinking_with_tools(
    upstream, llamacpp, name, obeys_with_tools
):
    gateway, _ = llamacpp()
    render = upstream.routes["/apply-template"]

    def with_a_switch(body):
        on = any(body.get("chat_template_kwargs", {}).values())
        told = "Think. " if on and (obeys_with_tools or "tools" not in body) else ""
        return {"prompt": told + render(body)["prompt"].removesuffix("<think>\n\n</think>\n")}

    upstream.routes["/apply-template"] = with_a_switch
    reply = gateway.chat(f"llamacpp/{name}", SYSTEM, tools=TOOLS, reasoning=CUT)
    expected = (True, None) if obeys_with_tools else (False, "reasoning.max_tokens")
    assert (bool(reply.thinking), reply.headers["thinkwire-ignored"]) == expected


def test_the_block_is_still_opened_when_no_tool_may_be_called(llamacpp):
    gateway, prompts = llamacpp()
    gateway.chat("llamacpp/granite-3.3-2b-instruct", SYSTEM, tools=TOOLS, tool_choice="none", reasoning=CUT)
    assert prompts[0].endswith("<think>")


def test_the_switch_has_the_name_that_the_template_reads(upstream, through):
    template = "{% if add_generation_prompt %}{% if reasoning %}<think>{% endif %}{% endif %}"
    upstream.routes["/props"] = {"default_generation_settings": {}, "chat_template": template}
    upstream.chat(ANSWERS)
    through("llamacpp").chat("llamacpp/Qwen3-8B", reasoning={"enabled": True})
    assert upstream.sent[0]["chat_template_kwargs"] == {"reasoning": True}


def test_a_block_that_cannot_be_opened_is_reported_or_refused(llamacpp):
    gateway, _ = llamacpp(markers=("<think></think>", ""))
    reply = gateway.chat("llamacpp/SmolLM3-3B", SYSTEM, tools=TOOLS, reasoning={"enabled": True})
    assert (reply.answer, reply.headers["thinkwire-ignored"]) == ("Tokyo", "reasoning.enabled")
    gateway, _ = llamacpp(markers=("<think></think>", ""), strict=True)
    assert gateway.chat("llamacpp/SmolLM3-3B", SYSTEM, tools=TOOLS, reasoning=CUT).status == 400


def test_a_request_that_does_not_ask_is_left_to_the_template(llamacpp):
    gateway, prompts = llamacpp()
    assert gateway.chat("llamacpp/SmolLM3-3B", SYSTEM).thinking == ""
    assert prompts == [f"Be brief.Hi{TURN}"]


@pytest.mark.parametrize("system", ["Be brief.", "/think"])
def test_off_is_off_whatever_the_messages_say(llamacpp, system):
    gateway, prompts = llamacpp()
    messages = [{"role": "system", "content": system}, SYSTEM[1]]
    assert gateway.chat("llamacpp/SmolLM3-3B", messages, reasoning_effort="none").answer == "Tokyo"
    assert prompts == [f"{system}Hi{TURN}<think>\n\n</think>\n"]
