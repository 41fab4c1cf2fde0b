"""Replies, as the anthropic SDK reads them."""

import anthropic
import pytest

from tests.support.gateway import HELLO
from tests.support.scripted import DONE, RESET, chunk, completion, error, says, usage
from tests.support.thinker import thinker

pytestmark = pytest.mark.usefixtures("reloaded_gateway")

THINKS = [{"reasoning": "Two and "}, {"reasoning": '"two".\n'}, {"content": "It is"}, {"content": " 4 ✓"}]
SIGNED = {"type": "reasoning.text", "text": "Hmm. " * 400, "signature": "abc", "format": "f", "index": 0}
ENCRYPTED = {"type": "reasoning.encrypted", "data": "xyz", "format": "f", "index": 1}


def call(index, arguments, name=None):
    head = {"id": f"call_{index}", "type": "function"} if name else {}
    function = {"arguments": arguments} | ({"name": name} if name else {})
    return {"index": index, "function": function} | head


def blocks(message):
    keys = ("thinking", "text", "input")
    return [
        (one.type, next((getattr(one, key) for key in keys if hasattr(one, key)), None))
        for one in message.content
    ]


def returned(message):
    content = [block.to_dict(exclude_none=True) for block in message.content]
    return [*HELLO, {"role": "assistant", "content": content}, *HELLO]


def test_thinking_answer_and_counts_arrive(caller, upstream):
    upstream.chat(says(THINKS, counts=usage(30, 9, 5) | {"prompt_tokens_details": {"cached_tokens": 20}}))
    message = caller()()

    assert blocks(message) == [("thinking", 'Two and "two".\n'), ("text", "It is 4 ✓")]
    assert (message.model, message.stop_reason) == ("vllm/qwen3", "end_turn")
    counts = message.usage
    assert (counts.input_tokens, counts.cache_read_input_tokens, counts.output_tokens) == (10, 20, 9)
    assert counts.output_tokens_details.thinking_tokens == 5


def test_events_come_in_the_order_of_the_api(caller, upstream):
    upstream.chat(says([*THINKS, {"tool_calls": [call(0, "{}", "f")]}], "tool_calls", usage(3, 9, 5)))
    events = caller().events()

    assert [event.get("delta", event).get("type", event["type"]) for event in events] == [
        "message_start",
        *("content_block_start", "thinking_delta", "thinking_delta", "signature_delta", "content_block_stop"),
        *("content_block_start", "text_delta", "text_delta", "content_block_stop"),
        *("content_block_start", "input_json_delta", "content_block_stop"),
        *("message_delta", "message_stop"),
    ]
    assert events[-2]["thinkwire"] == {"count": "upstream", "thinking_ended": "model"}


def test_interleaved_calls_become_whole_blocks(caller, upstream):
    pieces = [call(0, '{"a"', "f"), call(1, '{"b"', "g"), call(0, ": 1}"), call(1, ": 2}")]
    upstream.chat([chunk({"content": "\n\n"}), *(chunk({"tool_calls": [one]}) for one in pieces), DONE])
    ask = caller()
    ask.stream = True
    message = ask()

    assert [(one.id, one.name, one.input) for one in message.content] == [
        ("call_0", "f", {"a": 1}),
        ("call_1", "g", {"b": 2}),
    ]
    assert message.stop_reason == "tool_use"


@pytest.mark.parametrize("arguments", ["{'a': 1}", '{"a": "cut', "[1]", ""])
def test_arguments_that_are_no_object_are_wrapped(caller, upstream, arguments):
    upstream.chat(says([{"tool_calls": [call(0, arguments, "f")]}], "tool_calls"))
    assert blocks(caller()()) == [("tool_use", {"INVALID_JSON": arguments} if arguments else {})]


@pytest.mark.parametrize(
    ("delta", "finish", "reason"),
    [
        ({"content": "No"}, "length", "max_tokens"),
        ({"content": "No"}, "content_filter", "refusal"),
        ({"refusal": "No"}, "stop", "refusal"),
    ],
)
def test_stop_reasons(caller, upstream, delta, finish, reason):
    upstream.chat(says([delta], finish))
    message = caller()()
    assert (message.stop_reason, blocks(message)) == (reason, [("text", "No")])


def test_a_stop_sequence_ends_only_the_answer_and_is_named(caller, upstream):
    upstream.chat(says([{"reasoning": "END?"}, {"content": "a E"}, {"content": "ND b"}]))
    message = caller()(stop_sequences=["X", "END"])

    assert blocks(message) == [("thinking", "END?"), ("text", "a ")]
    assert (message.stop_reason, message.stop_sequence) == ("stop_sequence", "END")


@pytest.mark.parametrize(("matched", "named"), [("END", "END"), (151645, None)])
def test_the_engines_own_stop_string_is_named(caller, upstream, stream, matched, named):
    whole = completion({"content": "a"}, stop_reason=matched)
    upstream.chat([chunk({"content": "a"}, "stop", stop_reason=matched), DONE] if stream else whole)
    message = caller(model="llama")(stop_sequences=["END"])
    assert (message.stop_reason, message.stop_sequence) == ("stop_sequence" if named else "end_turn", named)


def test_a_budget_is_enforced_as_on_chat(caller, upstream):
    upstream.chat(thinker())
    ask, thinking = caller(), {"type": "enabled", "budget_tokens": 6}
    message, by_chat = ask(thinking=thinking), ask.client.chat(ask.model, thinking=thinking)

    assert [one.type for one in message.content] == ["thinking", "text"]
    assert message.content[1].text == "It is 4"
    assert (message.content[0].thinking, by_chat.ended) == (by_chat.thinking, "budget")
    assert message.usage.output_tokens_details.thinking_tokens == by_chat.count[0]


def test_omitted_thinking_is_not_shown_but_comes_back(caller, upstream):
    upstream.chat(says(THINKS))
    ask = caller()
    message = ask(thinking={"type": "adaptive", "display": "omitted"})
    assert blocks(message)[0] == ("thinking", "")

    ask(returned(message))
    assert upstream.sent[-1]["messages"][1]["reasoning"] == 'Two and "two".\n'


def test_a_providers_blocks_come_back_from_a_short_signature(caller, upstream):
    upstream.chat(says([{"reasoning_details": [SIGNED, ENCRYPTED]}, {"content": "4"}]))
    ask = caller("openrouter", "some/model")
    message = ask()
    assert blocks(message) == [("thinking", SIGNED["text"]), ("text", "4")]
    assert len(message.content[0].signature) < len(SIGNED["text"]) / 2

    ask(returned(message))
    assert upstream.sent[-1]["messages"][1]["reasoning_details"] == [SIGNED, ENCRYPTED]
    ask(returned(message), key="another")
    assert "reasoning_details" not in upstream.sent[-1]["messages"][1]


def test_another_upstream_gets_the_text_and_none_of_the_blocks(caller, upstream):
    upstream.chat(says([{"reasoning_details": [SIGNED, ENCRYPTED]}, {"content": "4"}]))
    message = caller("openrouter", "some/model")()
    caller("other", "some/model", {"dialect": "openrouter"})(returned(message))
    assert upstream.sent[-1]["messages"][1] == {
        "role": "assistant",
        "content": "4",
        "reasoning": SIGNED["text"],
    }


def test_a_block_with_no_text_is_redacted_thinking(caller, upstream):
    upstream.chat(says([{"content": "4"}, {"reasoning_details": [ENCRYPTED]}]))
    ask = caller("openrouter", "some/model")
    message = ask()
    assert sorted(one.type for one in message.content) == ["redacted_thinking", "text"]

    ask(returned(message))
    assert upstream.sent[-1]["messages"][1]["reasoning_details"] == [ENCRYPTED]


def test_a_cut_stream_ends_in_an_error(caller, upstream):
    upstream.chat([chunk({"content": "a"}), 0.05, RESET])
    last = caller().events()[-1]
    assert (last["type"], last["error"]["type"]) == ("error", "api_error")


@pytest.mark.parametrize(
    ("status", "said", "kind", "start"),
    [
        (429, "Slow down", "rate_limit_error", "Slow down"),
        (
            400,
            "This model's maximum context length is 8",
            "invalid_request_error",
            "prompt is too long: This",
        ),
    ],
)
def test_an_upstreams_error_has_anthropics_shape(caller, upstream, status, said, kind, start):
    upstream.chat(lambda body: error(status, said))
    with pytest.raises(anthropic.APIStatusError) as caught:
        caller()()
    body = anthropic.types.ErrorResponse.model_validate(caught.value.body, strict=True)
    assert (caught.value.status_code, body.error.type) == (status, kind)
    assert body.error.message.startswith(start)


def test_the_sdk_lists_models(caller, upstream):
    upstream.lists("qwen3")
    models = caller(aliases={"sonnet": "vllm/qwen3"}).sdk().models
    assert [one.display_name for one in models.list()] == ["vllm/qwen3", "sonnet"]
    assert models.retrieve("vllm/qwen3").type == "model"


def test_a_stop_sequence_is_named_although_the_upstream_would_not_name_it(upstream, through):
    upstream.chat(says([{"content": "One. Two"}, {"content": ". Three."}]))
    asked = {"model": "generic/m", "max_tokens": 9, "messages": HELLO, "stop_sequences": ["Two"]}
    body = through("generic").send("/v1/messages", asked).body
    assert (body["content"][0]["text"], body["stop_reason"], body["stop_sequence"]) == (
        "One. ",
        "stop_sequence",
        "Two",
    )
