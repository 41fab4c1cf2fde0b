import json

import pytest

from tests.support.gateway import HELLO
from tests.support.scripted import DONE, chunk, completion, says, usage, usage_chunk

pytestmark = pytest.mark.usefixtures("reloaded_gateway")

IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
CALL = {"id": "call_1", "type": "function", "function": {"name": "f", "arguments": '{"a": 1}'}}


def content(*pieces):
    return says([{"content": piece} for piece in pieces], counts=usage(5, 20))


@pytest.mark.parametrize(
    ("model", "raw", "thinking", "answer"),
    [
        ("Qwen3-8B", "<think>\nhm\n</think>\n\nSay </think>.", "\nhm\n", "\n\nSay </think>."),
        ("Qwen3-8B", "<think>\n\n</think>Yes", "", "Yes"),
        ("Qwen3-8B", "Use <think> tags", "", "Use <think> tags"),
        ("DeepSeek-R1", "hm</think>Yes", "hm", "Yes"),
        ("Qwen3-8B", "End with `</think>`.", "", "End with `</think>`."),
        ("DeepSeek-R1", "It is 4.", "", "It is 4."),
        (
            "gpt-oss-20b",
            "<|channel|>analysis<|message|>hm<|end|><|start|>assistant<|channel|>final<|message|>Yes",
            "hm",
            "Yes",
        ),
        ("my-finetune", "<think>hm</think>Yes", "hm", "Yes"),
        ("Llama-3.1-8B", " It ends with </think> <", "", " It ends with </think> <"),
    ],
)
def test_inline_thinking_is_separated_by_the_models_name(
    upstream, through, stream, model, raw, thinking, answer
):
    upstream.chat(content(*raw))
    reply = through().chat(f"vllm/{model}", stream=stream)
    assert (reply.thinking, reply.text("reasoning_content"), reply.answer) == (thinking, thinking, answer)
    assert ("thinkwire" in reply.body) == bool(thinking)


def test_the_switch_tells_that_the_prompt_did_not_open_the_block(upstream, through, stream):
    upstream.chat(content("Yes"))
    reply = through().chat("vllm/Qwen3.5-9B", stream=stream, chat_template_kwargs={"enable_thinking": False})
    assert (reply.thinking, reply.answer) == ("", "Yes")


def test_a_clients_own_prefill_tells_where_the_output_starts(upstream, through, stream):
    upstream.chat(content("Yes"))
    messages = [*HELLO, {"role": "assistant", "content": "<think>hm</think>"}]
    assert (
        through().chat("vllm/DeepSeek-R1", messages, stream=stream, continue_final_message=True).answer
        == "Yes"
    )


def test_special_tokens_are_kept_for_a_format_that_needs_them(upstream, through):
    upstream.chat(content("Yes"))
    gateway = through()
    gateway.chat("vllm/gpt-oss-20b")
    gateway.chat("vllm/Qwen3-8B")
    assert [body.get("skip_special_tokens") for body in upstream.sent] == [False, None]


def test_settings_choose_the_format_by_model(upstream, through):
    upstream.chat(content("[[hm]]<think>x</think>"))
    gateway = through(
        formats={"mine": {"openers": ["[["], "closers": ["]]"]}},
        reasoning_parser="mine",
        models={"vllm/raw-*": {"reasoning_parser": "none"}},
    )
    assert gateway.chat("vllm/a").thinking == "hm"
    assert gateway.chat("vllm/raw-a").answer == "[[hm]]<think>x</think>"


def test_an_unknown_server_is_sent_exactly_what_the_client_sent(upstream, through, stream):
    upstream.chat(content("Hi"))
    messages = [{"role": "user", "content": [IMAGE], "x_note": 1}]
    fields = {
        "stream": stream,
        "tools": [{"type": "function", "function": {"name": "f"}}],
        "x": {"big": 2**70},
    }
    through("other").send("/v1/chat/completions", {"model": "other/a/b", "messages": messages} | fields)
    assert upstream.sent == [{"model": "a/b", "messages": messages} | fields]


def test_unknown_fields_of_a_whole_reply_pass_through(upstream, through):
    top = {"prompt_logprobs": [None], "kv_transfer_params": {"a": 1}}
    message = {"content": None, "refusal": None, "tool_calls": [CALL | {"x": 1}], "x_message": 2}
    sent = completion(message, "tool_calls", usage(5, 9) | {"x_cost": 3}, top, stop_reason=7, logprobs=None)
    upstream.chat(sent)
    assert through("other", metrics_in_reply=False).chat("other/m").body == sent | {"model": "other/m"}


def test_unknown_fields_of_a_stream_pass_through(upstream, through):
    entry = {"token": "a", "logprob": -1.0, "bytes": [97], "top_logprobs": []}
    writes = [
        chunk({"role": "assistant", "content": ""}, top={"x_first": 1}),
        chunk({"content": "a", "x_delta": 2}, logprobs={"content": [entry], "refusal": None}),
        chunk({"tool_calls": [CALL | {"index": 0}]}),
        chunk(finish="tool_calls", stop_reason=7),
        usage_chunk(usage(5, 9), x_last=3),
    ]
    upstream.chat([*writes, DONE])
    reply = through("other").chat("other/m", stream=True)
    assert reply.chunks == [json.loads(write[6:]) | {"model": "other/m"} for write in writes]


def test_a_stream_is_folded_for_a_client_that_wants_one_reply(upstream, through):
    upstream.chat(
        [
            chunk({"reasoning_content": "hm"}),
            chunk(
                {"tool_calls": [{"index": 0, "id": "call_1", "function": {"name": "f", "arguments": '{"a"'}}]}
            ),
            chunk({"tool_calls": [{"index": 0, "id": None, "function": {"name": "", "arguments": ": 1}"}}]}),
            chunk(finish="tool_calls"),
            DONE,
        ]
    )
    (message,) = through("llamacpp").chat("llamacpp/Qwen3-8B").messages()
    assert (message["reasoning"], message["content"], message["tool_calls"]) == ("hm", None, [CALL])


def test_done_without_a_finish_reason_is_a_clean_end(upstream, through):
    upstream.chat([chunk({"content": "<thi"}), DONE])
    reply = through().chat("vllm/Qwen3-8B", stream=True)
    assert (reply.answer, reply.finishes) == ("<thi", ["stop"])


def test_a_finish_reason_without_done_is_a_clean_end(upstream, through):
    upstream.chat([chunk({"content": "a"}, finish="eos")])
    assert through().chat("vllm/m", stream=True).finishes == ["stop"]


def test_a_server_that_ignores_n_is_asked_once_for_each_choice(upstream, through, stream):
    upstream.chat(lambda body: says([{"content": str(body["seed"])}], counts=usage(5, 2))(body))
    reply = through("ollama").chat("ollama/m", stream=stream, n=3, seed=4)
    assert [reply.text("content", index) for index in range(3)] == ["4", "5", "6"]
    assert reply.usage == usage(5, 6)


def test_the_upstreams_key_is_sent_and_the_clients_is_not(upstream, through):
    upstream.chat(content("Hi"))
    through(table={"api_key": "theirs"}).chat("vllm/m", headers={"Authorization": "Bearer mine"})
    through().chat("vllm/m", headers={"Authorization": "Bearer mine"})
    assert [headers.get("Authorization") for headers in upstream.headers] == ["Bearer theirs", None]
