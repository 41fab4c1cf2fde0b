"""On a request with tools, a probe writes the whole reply, and one that has settled is sent as it is."""

import json
import math

import pytest

from tests.support.gateway import gateway
from tests.support.records import ledger
from tests.support.settler import PROMPT, kind_of, sentences, settler
from thinkwire.reasoning.save.tool_steps import confidence

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
TOOLS = [{"type": "function", "function": {"name": "read", "parameters": SCHEMA}}]
WHOLE = "".join(sentences(30))


def calls(name="read", **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return [
        {"tool_calls": [{"index": 0, "id": "c1", "type": "function", "function": function}]}
    ], "tool_calls"


def says(text, finish="stop"):
    return [{"content": text}], finish


def at_the_end(last, before):
    return lambda words: last if words == 240 else before(words)


@pytest.fixture(params=["llamacpp", "vllm"])
def dialect(request):
    return request.param


@pytest.fixture
def ask(upstream, through, dialect):
    def ask(reply, words=None, probability=0.6, **fields):
        upstream.chat(settler(lambda at: ("", probability), words, reply=reply))
        fields = {"tools": TOOLS, "reasoning": {"early_stop": True}} | fields
        return through(dialect).chat(f"{dialect}/Qwen3-8B", **fields)

    return ask


def probes(upstream):
    return [body for body in upstream.sent if kind_of(body) == "answer"]


def paths(reply):
    """The path of the one call that the reply may have."""
    pieces = [
        call["function"]["arguments"] for one in reply.messages() for call in one.get("tool_calls") or ()
    ]
    return [json.loads("".join(pieces))["path"]] if pieces else []


def test_a_settled_call_is_the_reply_and_is_not_generated_again(ask, upstream, dialect, stream):
    reply = ask(lambda words: calls(path="a"), stream=stream)
    tokens, told = reply.count[0], reply.body["thinkwire"]
    assert (paths(reply), reply.finishes, reply.ended) == (["a"], ["tool_calls"], "settled")
    assert (len(probes(upstream)), reply.thinking) == (2, "".join(sentences(tokens // 8)))
    assert (reply.usage["prompt_tokens"], reply.usage["completion_tokens"]) == (PROMPT, tokens + 1)
    assert not any(choice.get("logprobs") for choice in reply.choices())
    assert told["probe_tokens"] == PROMPT + 1 + 2 * (dialect == "llamacpp")


def test_a_probe_forces_nothing_and_keeps_the_callers_sampling(ask, upstream):
    reply = ask(lambda words: says("Which file?"), temperature=0.7)
    assert (reply.answer, paths(reply), reply.ended) == ("Which file?", [], "settled")
    for probe in probes(upstream):
        assert (probe["tools"], probe["temperature"], probe["max_tokens"]) == (TOOLS, 0.7, 128)
        assert not {"tool_choice", "response_format", "stream_options"} & probe.keys()
        assert not probe["messages"][-1]["content"].rpartition("</think>")[2].strip()


def test_a_call_that_the_engine_left_as_text_settles_too(ask):
    reply = ask(lambda words: says('<tool_call>\n{"name": "read", "arguments": {"path": "a"}}\n</tool_call>'))
    assert (paths(reply), reply.ended, reply.body["thinkwire"]["repaired"]) == (
        ["a"],
        "settled",
        ["tool_call"],
    )


@pytest.mark.parametrize(
    ("before", "most"),
    [
        (lambda words: calls(path=str(words)), 6),
        (lambda words: says(f"It is {words}."), 6),
        (lambda words: calls(), 1),
        (lambda words: calls(path=[]), 1),
        (lambda words: calls("remove", path="a"), 1),
        (lambda words: says('<tool_call>\n{"name": "read", "arguments": {"path": "a', "length"), 1),
    ],
    ids=["changing call", "changing words", "incomplete", "wrong type", "unknown tool", "long"],
)
def test_a_step_that_does_not_settle_is_the_models_own(ask, upstream, before, most, stream):
    reply = ask(at_the_end(calls(path="z"), before), stream=stream)
    assert (reply.thinking, reply.answer or "", paths(reply), reply.ended) == (WHOLE, "", ["z"], "model")
    assert (0 < len(probes(upstream)) <= most, reply.body["thinkwire"].get("repaired")) == (True, None)


@pytest.mark.parametrize("probability", [0.3, None])
def test_a_call_that_the_model_is_not_sure_to_make_does_not_settle(ask, upstream, probability):
    reply = ask(at_the_end(says("No tool fits."), lambda words: calls(path="a")), probability=probability)
    assert (reply.answer, paths(reply), reply.ended) == ("No tool fits.", [], "model")
    assert len(probes(upstream)) == 1


def test_a_call_that_becomes_sure_late_in_long_thinking_still_settles(ask, upstream):
    reply = ask(lambda words: calls(path="a") if words > 200 else calls(), sentences(120))
    assert (paths(reply), reply.ended, len(probes(upstream))) == (["a"], "settled", 3)


def test_only_the_tokens_up_to_the_tools_name_have_to_be_likely():
    logprobs = [("<call>", -0.1), ("re", -0.5), ("ad", 0), ('("a")', -3)]
    assert [confidence(logprobs, tool) for tool in ("read", None, "f")] == [math.exp(-0.5), math.exp(-3), 0]


def test_a_call_in_the_thinking_is_not_split_by_a_probe(ask, upstream):
    start = [*sentences(1), "\n", "<tool_call>", "\n", '{"name": "read", "arguments": {"path": "']
    reply = ask(lambda words: ([], "stop"), [*start, *sentences(9), '"}}', "\n", "</tool_call>"])
    assert (paths(reply), probes(upstream)) == (["".join(sentences(9))], [])


def test_a_settled_call_does_not_exceed_max_tokens(ask, upstream):
    def reply(words):
        deltas, finish = calls(path="a")
        return [{"content": " so"}] * 120 + deltas, finish

    ask(reply, max_tokens=148, reasoning={"early_stop": True, "answer_reserve": 1})
    assert upstream.sent[-1]["max_tokens"] <= 148 - 32


@pytest.mark.parametrize("changes", [False, True])
def test_the_books_have_what_a_tool_step_would_have_saved(upstream, changes):
    upstream.chat(
        settler(
            lambda at: ("", 1), reply=at_the_end(calls(path="ab"[changes]), lambda words: calls(path="a"))
        )
    )
    models = {"*8B": {"early_stop": True}, "*8B-held": {"early_stop_holdout": 1}}
    with gateway({"llamacpp": upstream.url}, models=models) as client:
        cut, held = (client.chat(f"llamacpp/Qwen3-8B{end}", tools=TOOLS) for end in ("", "-held"))
    assert (cut.ended, held.ended, paths(held)) == ("settled", "model", ["ab"[changes]])
    assert ledger("early_stop, saved_tokens, answer_changed") == [
        ("on", 0, None),
        ("holdout", 240 - 32, changes),
    ]
    assert ledger("billed_prompt_tokens, billed_completion_tokens")[0] == (3 * PROMPT, 32 + 2 + 2)
