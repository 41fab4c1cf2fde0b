"""Tool calls as servers have been reported to send them. Each must reach the client as it was meant."""

import json

import pytest

from tests.support.gateway import HELLO
from tests.support.protocols import chat_calls
from tests.support.scripted import DONE, chunk, error, event, says

QWEN = "vllm/Qwen3-8B"
TOOLS = [{"type": "function", "function": {"name": name}} for name in "fg"]
A, B = '{"a": 1}', '{"a": 2}'
WRITTEN = says([{"content": f'<tool_call>{{"name": "f", "arguments": {A}}}</tool_call>'}])


def piece(name=None, arguments=None, id=None, index=0):
    return {"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]}


REPORTED = {
    "name and id in every piece": ([piece("f", A[:3], "x"), piece("f", A[3:], "x")], [("f", A)]),
    "a blank name and id": ([piece("f", A[:3], "x"), piece("", A[3:], " ")], [("f", A)]),
    "the arguments once more": ([piece("f", A[:3], "x"), piece(None, A[3:]), piece("f", A, "x")], [("f", A)]),
    "the call again at another index": ([piece("f", A, "x"), piece("f", A, "x", 1)], [("f", A)]),
    "two objects at one index": ([piece("f", A, "x"), piece(None, B)], [("f", A), ("f", B)]),
    "no ids, and one index": ([piece("f", A), piece("g", B), piece("f", B)], [("f", A), ("g", B), ("f", B)]),
    "one id for two calls": ([piece("f", A, "x"), piece("g", A, "x", 1)], [("f", A), ("g", A)]),
    "the same call, meant twice": ([piece("f", A, "x"), piece("f", A, "y", 1)], [("f", A), ("f", A)]),
    "the same call twice, with no ids": ([piece("f", A), piece("f", A, None, 1)], [("f", A), ("f", A)]),
    "braces in a string": ([piece("f", '{"a":"}', "x"), piece("f", '{"}', "x")], [("f", '{"a":"}{"}')]),
    "no arguments": ([piece("f", "", "x"), piece("g", None, "y", 1)], [("f", "{}"), ("g", "{}")]),
}


def calls(reply):
    return [(call["function"]["name"], call["function"]["arguments"]) for call in chat_calls(reply)]


def test_each_shape_of_a_stream_gives_the_calls_that_were_meant(upstream, through):
    client, tools = through(), [{"name": name, "input_schema": {"type": "object"}} for name in "fg"]
    with client.anthropic_sdk(strict=False) as claude, client.sdk() as sdk:
        for name, (pieces, meant) in REPORTED.items():
            # Nor does a finish reason come.
            upstream.chat([*map(chunk, pieces), DONE])
            with sdk.chat.completions.stream(
                model=QWEN, messages=HELLO, extra_body={"tools": TOOLS}
            ) as stream:
                (choice,) = stream.get_final_completion().choices
            got = choice.message.tool_calls
            assert [(call.function.name, call.function.arguments) for call in got] == meant, name
            assert (len({call.id for call in got}), choice.finish_reason) == (len(meant), "tool_calls"), name
            with claude.messages.stream(model=QWEN, messages=HELLO, max_tokens=99, tools=tools) as stream:
                got = [(block.name, block.input) for block in stream.get_final_message().content]
            assert got == [(tool, json.loads(arguments)) for tool, arguments in meant], name


@pytest.mark.parametrize("first", [{"content": "Hi"}, {"reasoning": "Hm."}])
def test_a_finish_that_claims_calls_where_none_came(upstream, through, stream, first):
    claims = says([first], "tool_calls")
    upstream.chat(lambda body: (claims if len(upstream.sent) == 1 else says([{"content": "Hi"}]))(body))
    reply = through().chat(QWEN, stream=stream, tools=TOOLS)
    assert (reply.answer, reply.finishes) == ("Hi", ["stop"])


@pytest.mark.parametrize(
    ("dialect", "status", "message"),
    [
        (
            "vllm",
            400,
            '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set',
        ),
        ("llamacpp", 500, "Failed to parse input at pos 9: <tool_call>"),
        ("llamacpp", 500, "The model produced output that does not match the expected peg-native format"),
    ],
)
def test_where_the_engines_parser_fails_the_call_is_read_from_text(
    upstream, through, dialect, status, message
):
    upstream.chat(lambda body: WRITTEN(body) if body.get("tool_choice") == "none" else error(status, message))
    reply = through(dialect).chat(f"{dialect}/Qwen3-8B", tools=TOOLS)
    assert (calls(reply), reply.headers["thinkwire-adapted"]) == ([("f", A)], "tool_choice=none")


def test_where_it_fails_after_the_thinking_the_turn_is_continued(upstream, through):
    fails = [chunk({"reasoning": "Hm."}), event({"error": {"message": "error parsing tool call: raw='{'"}})]
    upstream.chat(lambda body: fails if len(upstream.sent) == 1 else WRITTEN(body))
    client = through("ollama")
    reply = client.chat("ollama/qwen3", stream=True, tools=TOOLS)
    assert (reply.thinking, calls(reply), reply.finishes) == ("Hm.", [("f", A)], ["tool_calls"])
    upstream.chat(fails)
    assert "error parsing" in client.chat("ollama/qwen3", stream=True, tools=TOOLS).error["message"]
