"""llama.cpp leaves out Granite's `<|tool_call|>`, which then shows only in its running count of tokens."""

import pytest

from tests.support.scripted import DONE, chunk, usage, usage_chunk

GRANITE = "llamacpp/ibm-granite/granite-3.3-2b-instruct"
TOOLS = [{"type": "function", "function": {"name": "get_order", "parameters": {"type": "object"}}}]
HIDDEN = None
LIST = ['[{"', "name", '": "get_order", "arguments": {"id": "O1"}}', "]"]
LABELLED = ['[{"', "name", '": "get_order", "arguments": {"id": "O1"}, "label": "$1"}', "]"]


def counted(tokens):
    steps = [
        chunk({"content": text}, top={"timings": {"predicted_n": total}})
        for total, text in enumerate(tokens, 1)
        if text is not HIDDEN or total == 1  # The first token always gets a chunk, for the role.
    ]
    return [*steps, chunk(finish="stop"), usage_chunk(usage(5, len(tokens) + 1)), DONE]


def ask(upstream, through, tokens, stream):
    """If the model is asked again, it writes a right call."""
    upstream.routes["/props"] = {"default_generation_settings": {}, "chat_template": "", "build_info": "b1"}
    upstream.chat(lambda body: counted(tokens if len(upstream.sent) == 1 else [HIDDEN, *LIST]))
    return through("llamacpp").chat(GRANITE, tools=TOOLS, stream=stream)


@pytest.mark.parametrize("before", [[], ["Next", ".", "\n", "\n"], [HIDDEN, "好", "\n"]])
def test_a_list_after_the_hidden_marker_is_a_call(upstream, through, stream, before):
    reply = ask(upstream, through, [*before, HIDDEN, *LIST], stream)
    assert (reply.answer.strip(), reply.finishes) == ("".join(filter(None, before)).strip(), ["tool_calls"])
    assert b"get_order" in reply.raw and b"<|" not in reply.raw


def test_a_malformed_list_after_the_hidden_marker_is_corrected(upstream, through, stream):
    reply = ask(upstream, through, [HIDDEN, *LABELLED], stream)
    assert (reply.answer, reply.finishes, len(upstream.sent)) == ("", ["tool_calls"], 2)
    assert 'form:\n<|tool_call|>[{"name": "tool_name", ' in upstream.sent[1]["messages"][-1]["content"]


@pytest.mark.parametrize(
    "tokens",
    [
        LABELLED,
        [HIDDEN, HIDDEN, *LABELLED],
        ["You", " would", " send", "\n", *LIST],
        # With speculative decoding the count jumps at any token.
        ["You", HIDDEN, " would", " send", "\n", HIDDEN, *LIST],
        ["See", "\n", HIDDEN, "[1", "]"],
    ],
)
def test_a_list_without_that_evidence_arrives_as_it_was_written(upstream, through, stream, tokens):
    reply = ask(upstream, through, tokens, stream)
    assert (reply.answer, reply.finishes) == ("".join(filter(None, tokens)), ["stop"])
