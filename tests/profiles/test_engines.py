"""What engines refuse, from their source, on a scripted server."""

import pytest

from tests.support import providers as play
from tests.support.scripted import error, says

pytestmark = pytest.mark.usefixtures("reloaded_gateway")

ANSWER = says([{"content": "14"}])
SCALES = {
    "Qwen/Qwen3.8-27B": ("low", "medium", "xhigh"),
    "deepseek-ai/DeepSeek-V4.1-Flash": ("low", "high", "xhigh", "max"),
}


def effort_of(body):
    return body.get("reasoning_effort") or play.at(body, "chat_template_kwargs.reasoning_effort")


@pytest.mark.parametrize("engine", ["vllm", "sglang", "llamacpp", "mlx", "trtllm"])
def test_a_model_gets_only_the_efforts_of_its_own_scale(upstream, through, engine):
    client = through(engine)
    upstream.chat(ANSWER)
    for model, scale in SCALES.items():
        for effort in ("minimal", "low", "medium", "high", "xhigh", "max"):
            client.chat(f"{engine}/{model}", reasoning_effort=effort)
            assert effort_of(upstream.sent[-1]) in ((effort,) if effort in scale else scale)


def test_a_scale_is_found_by_trying_whatever_the_model_is_called(upstream, through):
    def render(body):
        if (effort := effort_of(body) or "xhigh") not in SCALES["Qwen/Qwen3.8-27B"]:
            return error(500, "Unexpected reasoning effort")
        return {"prompt": f"Effort: {effort}<|im_start|>assistant\n<think>\n"}

    upstream.routes |= {"/props": {"default_generation_settings": {}}, "/apply-template": render}
    upstream.chat(ANSWER)
    reply = through("llamacpp").chat("llamacpp/ours", reasoning_effort="high")
    assert (effort_of(upstream.sent[0]), reply.headers["thinkwire-adapted"]) == (
        "xhigh",
        "reasoning_effort=xhigh",
    )


@pytest.mark.parametrize(
    ("model", "effort", "sent", "calls"),
    [
        ("mistralai/Mistral-Small-4-119B-2603", "medium", "high", 1),
        ("mistralai/Mistral-Small-4-119B-2603", "none", "none", 1),
        ("mistralai/Mistral-Small-3.2-24B-Instruct-2506", "none", None, 1),
        ("ours", "none", None, 2),
    ],
)
def test_mistrals_tokenizer_gets_no_template_arguments(upstream, through, model, effort, sent, calls):
    refusal = "chat_template is not supported for Mistral tokenizers."
    upstream.chat(lambda body: error(400, refusal) if "chat_template_kwargs" in body else ANSWER(body))
    assert through().chat(f"vllm/{model}", reasoning_effort=effort).answer == "14"
    assert (effort_of(upstream.sent[-1]), len(upstream.sent)) == (sent, calls)


def test_tensorrt_llm_gets_no_field_that_it_forbids(upstream, through):
    def strict(body):
        unknown = [("body", key) for key in ("store",) if key in body]
        unknown += [("body", "messages", 1) for one in body["messages"] if "reasoning_content" in one]
        return (
            error(400, str([{"type": "extra_forbidden", "loc": one} for one in unknown]))
            if unknown
            else ANSWER(body)
        )

    upstream.chat(strict)
    client, history = through("trtllm"), play.history(reasoning_content="Hm.")
    assert client.chat("trtllm/qwen3", history, store=False).headers["thinkwire-adapted"] == "store"
    assert upstream.sent[-1]["messages"][1]["reasoning"] == "Hm."
    assert client.chat("trtllm/qwen3", store=False, headers={"thinkwire-repair": "off"}).status == 400


def test_mlx_is_switched_by_the_template_and_told_the_format(upstream, through):
    upstream.chat(says([{"content": "{}"}]))
    through("mlx").chat("mlx/qwen3", reasoning_effort="none", response_format={"type": "json_object"})
    (sent,) = upstream.sent
    assert (sent["chat_template_kwargs"], "response_format" in sent) == ({"enable_thinking": False}, False)
    assert "JSON" in sent["messages"][0]["content"]


def test_tgi_is_recognised_and_its_open_block_is_seen(upstream, through, stream):
    upstream.routes["/info"] = {"router": "text-generation-router", "max_total_tokens": 4096}
    upstream.routes["/chat_tokenize"] = {"templated_text": "<｜User｜>Hi<｜Assistant｜><think>\n"}
    upstream.chat(says([{"content": "Hm."}, {"content": "</think>"}, {"content": "14"}], "eos_token"))
    reply = through("other").chat("other/tgi", stream=stream, reasoning_effort="none")
    assert (reply.thinking, reply.answer, reply.finishes) == ("Hm.", "14", ["stop"])
    assert reply.headers["thinkwire-ignored"] == "reasoning_effort"
