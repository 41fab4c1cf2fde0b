"""What the stand-in's engine is sent for each of the gateway's calls."""

import pytest

from thinkwire.embedded.stand_in import with_open_block, with_phrase

QUESTION = {"role": "user", "content": "How do I end a paragraph in HTML?"}
BLOCK = "<think>\nWith a tag.\n</think>\n\n"
TOOLS = [{"type": "function", "function": {"name": "look"}}]


def call(prefill=None, **fields):
    last = [] if prefill is None else [{"role": "assistant", "content": prefill}]
    return {"messages": [QUESTION, *last]} | fields


def sent(body):
    return with_phrase(with_open_block(body))


def test_the_thinking_is_bound_by_nothing_that_is_meant_for_the_answer():
    body, phrase, field = sent(call(tools=TOOLS, response_format={"type": "json_object"}, stop=["."]))
    assert (phrase, field) == ("Let me think step by step.", "reasoning_content")
    assert body["messages"] == [QUESTION, {"role": "assistant", "content": f"<think>\n{phrase}"}]
    assert not {"tools", "response_format"} & body.keys() and "." not in body["stop"]


def test_thinking_that_has_begun_goes_on_without_a_phrase():
    body, phrase, field = sent(call("<think>\nFirst,"))
    assert (body["messages"][-1]["content"], phrase, field) == ("<think>\nFirst,", "", "reasoning_content")


def test_no_stop_string_of_the_answer_cuts_html():
    body, phrase, field = sent(call(BLOCK))
    assert (body["messages"][-1]["content"], field) == (BLOCK + phrase, "content")
    assert not any(stop in "<p>Use <think> and </think>.</p>\n</div>" for stop in body["stop"])


def test_with_tools_the_thinking_goes_in_as_notes():
    body, phrase, _ = sent(call(BLOCK, tools=TOOLS, continue_final_message="content"))
    (message,) = body.pop("messages")
    assert (body, phrase, message["content"].endswith("With a tag.")) == ({"tools": TOOLS}, "", True)


@pytest.mark.parametrize(
    "body", [call(chat_template_kwargs={"enable_thinking": False}), call("Write"), call(f"{BLOCK}Write")]
)
def test_a_call_with_thinking_off_or_a_begun_answer_is_sent_as_it_is(body):
    assert sent(body) == (body, "", "content")
