"""Every shape of thinking in, one shape out, and the answer that was trapped in it."""

import pytest

from tests.support.fake_vllm import END, Tokens
from tests.support.scripted import DONE, chunk, says, usage

pytestmark = pytest.mark.usefixtures("reloaded_gateway")

QWEN = "vllm/Qwen3-8B"
OFF = {"reasoning_effort": "none"}
SCHEMA = {
    "type": "json_schema",
    "json_schema": {"name": "a", "schema": {"type": "object", "required": ["n"]}},
}


def fields(*pairs):
    return [dict([pair]) for pair in pairs]


@pytest.mark.parametrize(
    ("row", "deltas"),
    [
        ({}, [{"reasoning": "ha ha", "reasoning_content": "ha ha", "content": "Yes"}]),
        ({}, fields(("reasoning", "ha ha"), ("content", "\n</th"), ("content", "ink>Y"), ("content", "es"))),
        (
            {"cumulative": True},
            fields(("reasoning", "ha"), ("reasoning", "ha ha"), ("content", "Y"), ("content", "Yes")),
        ),
        (
            {"cumulative": True},
            fields(("reasoning", "ha"), ("reasoning", " "), ("reasoning", "ha"), ("content", "Yes")),
        ),
        (
            {"thinking_twice": True},
            [
                {"reasoning": "ha", "content": "<think>ha"},
                {"reasoning": " ha", "content": " ha</th"},
                {"content": "ink>Yes"},
            ],
        ),
        (
            {"thinking_twice": True},
            fields(("content", "<think>ha ha"), ("reasoning", "ha ha"), ("content", "</think>Yes")),
        ),
    ],
)
def test_thinking_is_delivered_once(upstream, through, row, deltas):
    upstream.chat(says(deltas))
    reply = through("mine", dialects={"mine": row}).chat("mine/m", stream=True)
    assert (reply.thinking, reply.answer) == ("ha ha", "Yes")


@pytest.mark.parametrize("answer", ["<", "</thi", "<b>Yes</b>"])
def test_an_answer_that_only_starts_like_a_closer_is_whole(upstream, through, answer):
    upstream.chat(says([{"reasoning": "hm"}, *({"content": letter} for letter in answer)]))
    assert through().chat(QWEN, stream=True).answer == answer


def test_signed_blocks_go_out_once_and_whole(upstream, through):
    pieces = [{"text": "ha"}, {"text": " ha"}, {"text": "", "signature": "c2ln"}]
    upstream.chat(
        says([{"reasoning_details": [{"type": "reasoning.text", "index": 0} | piece]} for piece in pieces])
    )
    reply = through("openrouter").chat("openrouter/m", stream=True)
    blocks = [block for message in reply.messages() for block in message.get("reasoning_details", [])]
    assert blocks == [{"type": "reasoning.text", "index": 0, "text": "ha ha", "signature": "c2ln"}]


@pytest.mark.parametrize("index", [{}, {"index": 0}])
def test_parallel_calls_that_share_an_index_stay_apart(upstream, through, index):
    calls = [index | {"id": name, "function": {"name": "f", "arguments": "{}"}} for name in "ab"]
    upstream.chat(says([{"tool_calls": [call]} for call in calls], "tool_calls"))
    messages = through("gemini").chat("gemini/m", stream=True).messages()
    assert [(call["index"], call["id"]) for one in messages for call in one.get("tool_calls", [])] == [
        (0, "a"),
        (1, "b"),
    ]


@pytest.mark.parametrize(
    ("shape", "seen"),
    [
        ("both", ("hm", "hm", "Yes")),
        ("reasoning", ("hm", "", "Yes")),
        ("reasoning_content", ("", "hm", "Yes")),
        ("inline", ("", "", "<think>hm</think>Yes")),
    ],
)
def test_the_shape_is_chosen_by_config_key_or_header(upstream, through, stream, shape, seen):
    upstream.chat(says(fields(("reasoning", "h"), ("reasoning", "m"), ("content", "Yes"))))
    by_key = through(thinking_as="reasoning", callers={"ui": {"api_key": "k", "thinking_as": shape}})
    for reply in (
        through(thinking_as=shape).chat(QWEN, stream=stream),
        by_key.chat(QWEN, stream=stream, headers={"Authorization": "Bearer k"}),
        by_key.chat(QWEN, stream=stream, headers={"thinkwire-thinking-as": shape}),
    ):
        assert (reply.thinking, reply.text("reasoning_content"), reply.answer) == seen


@pytest.mark.parametrize("hide", [{"reasoning": {"exclude": True}}, {"include_reasoning": False}])
def test_hidden_thinking_is_counted_and_the_upstream_is_not_told(upstream, through, stream, hide):
    upstream.chat(Tokens().generates(["a", "b", "</think>", "Yes", END], count=2))
    reply = through(reasoning_parser="minimax_m2_append_think").chat("vllm/m", stream=stream, **hide)
    assert (reply.thinking, reply.answer, reply.count[0]) == ("", "Yes", 2)
    assert hide.keys().isdisjoint(upstream.sent[0])


def test_a_stream_is_kept_alive_while_its_thinking_is_hidden(upstream, through, monkeypatch):
    monkeypatch.setattr("thinkwire.server.reply._HIDDEN_PING_SECONDS", 0.05)
    upstream.chat([chunk({"reasoning": "hm"}), 0.5, chunk({"content": "Yes"}, "stop"), DONE])
    raw = through().chat(QWEN, stream=True, include_reasoning=False).raw
    assert b"\n\n: thinking\n\n" in raw.partition(b"Yes")[0]


@pytest.mark.parametrize(
    ("request_fields", "text", "finish", "freed"),
    [
        (OFF, "It is 4.", "stop", True),
        (OFF, "Let me", "length", False),
        ({"response_format": SCHEMA}, '{"n": 4}', "stop", True),
        ({"response_format": SCHEMA}, '{"m": 4}', "stop", False),
        ({"response_format": SCHEMA}, '{"n": 4} is my draft', "stop", False),
        ({}, '{"n": 4}', "stop", False),
        ({}, "I stop in mid-thought", "stop", False),
    ],
)
def test_a_trapped_answer_is_freed_only_where_that_is_certain(
    upstream, through, stream, request_fields, text, finish, freed
):
    first, later = says([{"reasoning": letter} for letter in text], finish, usage(5, 9, 8)), '{"n": 5}'
    upstream.chat(lambda body: (first if len(upstream.sent) == 1 else says([{"content": later}]))(body))
    reply = through().chat(QWEN, stream=stream, **request_fields)
    assert (reply.thinking, reply.answer) == (("", text) if freed else (text, later * (finish == "stop")))
    assert reply.usage["completion_tokens_details"]["reasoning_tokens"] == (0 if freed else 8)


def test_thinking_that_came_although_it_was_off_stays_thinking_if_an_answer_follows(
    upstream, through, stream
):
    upstream.chat(says(fields(("reasoning", "hm"), ("content", "Yes"))))
    reply = through().chat(QWEN, stream=stream, **OFF)
    assert (reply.thinking, reply.answer) == ("hm", "Yes")


def test_usage_on_every_chunk_is_given_once(upstream, through):
    steps = [
        chunk({"reasoning": "hm"}, top={"usage": usage(5, 1)}),
        chunk({"content": "Yes"}, "stop", top={"usage": usage(5, 4, 1)}),
    ]
    upstream.chat([*steps, DONE])
    chunks = through("other").chat("other/m", stream=True).chunks
    assert [one["usage"] for one in chunks if "usage" in one] == [usage(5, 4, 1)]


@pytest.mark.parametrize(("raw", "thinking"), [('hm</think>{"n": 4}', "hm"), ('{"n": 4}', "")])
def test_a_server_may_or_may_not_let_the_model_think_before_its_json(
    upstream, through, stream, raw, thinking
):
    upstream.chat(says([{"role": "assistant"}, *({"content": letter} for letter in raw)]))
    reply = through("other").chat("other/DeepSeek-R1", stream=stream, response_format=SCHEMA)
    assert (reply.thinking, reply.answer) == (thinking, '{"n": 4}')


def test_token_ids_do_not_spell_out_hidden_thinking(upstream, through):
    tokens = Tokens()
    upstream.chat(tokens.generates(["a", "</think>", "Yes"]))
    reply = through().chat("vllm/DeepSeek-R1", include_reasoning=False, return_token_ids=True)
    assert reply.choices()[0]["token_ids"] == tokens.ids(["Yes"])


def test_cached_tokens_in_a_providers_own_field_are_given_in_the_standard_one(upstream, through):
    upstream.chat(says([{"content": "Yes"}], counts=usage(100, 2) | {"prompt_cache_hit_tokens": 80}))
    assert through("deepseek").chat("deepseek/m").usage["prompt_tokens_details"] == {"cached_tokens": 80}
