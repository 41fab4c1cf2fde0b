"""Each case is what an upstream sends, and what the client gets of it. A cut at any place changes nothing."""

from copy import deepcopy

import pytest
from msgspec.structs import replace

from tests.reasoning.driver import drive
from tests.reasoning.models import HELLO, TOOLS, model, request
from thinkwire.core.errors import ApiError
from thinkwire.core.events import Delta, Usage
from thinkwire.reasoning.call import CallReader
from thinkwire.reasoning.plan import plan

QWEN, OPENED, R1 = model(), model(format="qwen3_5"), model(format="deepseek_r1")
GLM, GEMMA, OSS = model("ollama", "glm47"), model(format="gemma4"), model(format="gpt-oss")
ON, OFF = {"reasoning": {"enabled": True}}, {"reasoning_effort": "none"}
JSON = {"response_format": {"type": "json_object"}}
AFTER_TOOL = {"messages": [*HELLO, {"role": "tool", "tool_call_id": "a", "content": "9 °C"}]}
DOUBT = "Let me read the question once more, to be sure of it. "


def calling(name="f", arguments="{}"):
    return Delta(calls=[{"index": 0, "id": "a", "function": {"name": name, "arguments": arguments}}])


def pieces(parts, size):
    for part in deepcopy(parts):
        part = Delta(answer=part) if isinstance(part, str) else part
        for key in ("thinking", "answer"):
            text = getattr(part, key)
            yield from (Delta(**{key: text[at : at + size]}) for at in range(0, len(text), size))
        if part.calls:
            yield part


class Reply:
    """Any second call answers "Next"."""

    def __init__(self, profile, fields, parts, *, size=1000, finish="stop", usage=None, repair=True):
        asked = replace(request(**fields), repair=repair)
        first = [*([usage] if usage else []), *pieces(parts, size), Delta(finish=finish)]
        turn = drive(asked, profile, first, *([Delta(answer="Next"), Delta(finish="stop")] for _ in range(3)))
        out, self.plans = turn.out, turn.plans
        self.thinking, self.answer = (
            "".join(getattr(one, key) for one in out) for key in ("thinking", "answer")
        )
        (self.finish,) = (one.finish for one in out if one.finish)
        self.repaired, calls = turn.repaired, {}
        for call in (call for one in out for call in one.calls or ()):
            name, arguments = calls.get(call["index"], (call["function"].get("name"), ""))
            calls[call["index"]] = name, arguments + str(call["function"]["arguments"])
        self.calls = list(calls.values())


def thought(text):
    return Delta(thinking=text)


TEXTS = {
    "a plain answer, where the block was only assumed": (OPENED, {}, ["It is 4."], "", "It is 4.", None),
    "a block that the prompt did open": (OPENED, {}, ["Hm.</think>4"], "Hm.", "4", None),
    "a stop in mid-thought": (QWEN, {}, [thought("Hm.")], "Hm.", "Next", "unfinished_thinking"),
    "a stop inside a block": (QWEN, {}, ["<think>Hm."], "Hm.", "Next", "unfinished_thinking"),
    "a stop after the closer": (QWEN, {}, ["<think>Hm.</think>"], "Hm.", "Next", "unfinished_thinking"),
    "a stop in mid-sentence, where the model must think": (
        R1, {}, ["So first I have to"], "So first I have to", "Next", "unfinished_thinking",
    ),
    "a marker of a call, named with no tools": (
        QWEN, {}, ["<think>No <tool_call> here.</think>4"], "No <tool_call> here.", "4", None,
    ),
    "an answer filed as thinking": (QWEN, OFF, [thought("It is 4.")], "", "It is 4.", "trapped_answer"),
    "the same after a tag": (
        QWEN, {"messages": [{"role": "user", "content": "Sum? /no_think"}]}, [thought("4")], "", "4",
        "trapped_answer",
    ),
    "a lone closer": (GLM, OFF, ["Hm, a sum.</think>4"], "Hm, a sum.", "4", "lone_closer"),
    "in a stream": (GLM, OFF | {"stream": True}, ["Hm.</think>4"], "", "Hm.\n\n4", "lone_closer"),
    "a closer in quotes": (GLM, OFF, ["Write `</think>` last"], "", "Write `</think>` last", None),
    "a closer in a fence": (GLM, OFF, ["```\n</think>\n```"], "", "```\n</think>\n```", None),
    "a closer after its opener": (QWEN, {}, ["Use <think>a</think>."], "", "Use <think>a</think>.", None),
    "Gemma after a tool": (GEMMA, ON | AFTER_TOOL, ["Cold.<channel|>9 °C"], "Cold.", "9 °C", None),
    "Gemma after a tool, not thinking": (GEMMA, AFTER_TOOL, ["9 °C"], "", "9 °C", None),
    "stripped harmony": (OSS, {}, ["analysisA sum.assistantfinal4"], "A sum.", "4", "stripped_markers"),
    "an answer about analysis": (OSS, {}, ["analysis is a noun"], "", "analysis is a noun", None),
    "fenced JSON": (QWEN, JSON, ['Here:\n```json\n{"a": "```"}\n```\n'], "", '{"a": "```"}', "code_fence"),
    "a fence where no JSON was asked for": (QWEN, {}, ["```\n{}\n```"], "", "```\n{}\n```", None),
}  # fmt: skip


@pytest.mark.parametrize(
    ("profile", "fields", "parts", "thinking", "answer", "repair"), TEXTS.values(), ids=TEXTS
)
def test_the_text_ends_up_where_it_belongs(profile, fields, parts, thinking, answer, repair):
    for size in 1, 3, 1000:
        reply = Reply(profile, fields, parts, size=size)
        assert (reply.thinking, reply.answer, reply.finish) == (thinking, answer, "stop")
        assert (reply.repaired, len(reply.plans)) == ({repair} - {None}, 1 + (answer == "Next"))
    off = Reply(profile, fields, parts, repair=False)
    assert (off.repaired, len(off.plans)) == (set(), 1)


def test_thinking_that_the_context_cut_short_is_no_answer():
    reply = Reply(OPENED, {}, ["It may be 4."], finish="length")
    assert (reply.thinking, reply.answer, reply.finish) == ("It may be 4.", "", "length")


@pytest.mark.parametrize(("most", "thinks"), [(20, 10), (3000, 1976), (16000, 14000)])
def test_a_reserve_is_kept_by_default(most, thinks):
    assert plan(request(max_tokens=most), QWEN).limits.tokens == thinks
    assert plan(replace(request(max_tokens=most), repair=False), QWEN).limits.tokens is None


def test_the_default_reserve_gives_an_answer():
    reply = Reply(QWEN, {"max_tokens": 20}, [thought("abcdefghijklmno")], size=1, finish="length")
    assert (reply.thinking[:11], reply.answer, reply.repaired) == ("abcdefghij\n", "Next", {"answer_reserve"})
    assert reply.plans[1].request.max_tokens == 10


@pytest.mark.parametrize(("size", "finish"), [(5, "stop"), (10_000, "length")])
def test_thinking_that_repeats_is_ended_and_continued_without_its_repeats(size, finish):
    reply = Reply(QWEN, {}, [thought("A sum. " + DOUBT * 40)], size=size, finish=finish)
    assert (reply.answer, reply.finish, reply.repaired) == ("Next", "stop", {"loop"})
    assert 1 <= reply.plans[1].prefill.thinking.count(DOUBT[:20]) <= 2


@pytest.mark.parametrize(
    ("fields", "thinking"),
    [
        ({}, DOUBT * 5),
        ({}, "".join(f"Step {step}: {DOUBT}" for step in range(40))),
        ({"reasoning": {"break_loops": False}}, DOUBT * 40),
    ],
)
def test_a_looser_loop_is_left_alone_and_so_is_any_on_request(fields, thinking):
    assert Reply(QWEN, fields, [thought(thinking), "4"], size=5).answer == "4"


CALL = '<tool_call>\n{"name": "f", "arguments": {"a": 1}}\n</tool_call>'
OTHER = CALL.replace("1", "2")
MADE_UP = f"{OTHER}\n<tool_response>1</tool_response>\n{CALL}"
WRITTEN = {
    "in the answer": ([thought("Hm."), f"I look.\n{CALL}"], "Hm.", "I look.", 1),
    "two": ([f"{CALL}\n{CALL}"], "", "", 2),
    "after a closer": ([f"<think>Hm.</think>{CALL}"], "Hm.", "", 1),
    "at the end of a block": ([f"<think>Hm.\n{CALL}"], "Hm.", "", 1),
    "at the end of a closed block": ([f"<think>Hm.\n{CALL}\n</think>"], "Hm.", "", 1),
    "at the end of the engine's thinking": ([thought(f"Hm.\n\n{CALL}\n")], "Hm.", "", 1),
    "after a result in the thinking": ([thought(MADE_UP)], MADE_UP, "Next", 0),
    "after a result in a block": ([f"<think>{MADE_UP}"], MADE_UP, "Next", 0),
    "after a result in the answer": ([MADE_UP], "", MADE_UP, 0),
    "after thinking that has a result": ([thought(MADE_UP), CALL], MADE_UP, CALL, 0),
    "after a draft in the thinking": ([thought(f"{OTHER}\nNo."), CALL], f"{OTHER}\nNo.", "", 1),
    "with text after it": ([f"{CALL}\nI ignore that."], "", f"{CALL}\nI ignore that.", 0),
    "only considered": ([thought(f"Hm.\n{CALL}"), "4"], f"Hm.\n{CALL}", "4", 0),
    "considered in a block": ([f"<think>{CALL}\nNo.</think>4"], f"{CALL}\nNo.", "4", 0),
    "only its marker": (["<think>No <tool_call> here.</think>4"], "No <tool_call> here.", "4", 0),
    "quoted": ([f"```\n{CALL}\n```"], "", f"```\n{CALL}\n```", 0),
    "cut short": ([CALL[:-17]], "", CALL[:-17], 0),
    "cut short in the thinking": ([thought(CALL[:-17])], CALL[:-17], "Next", 0),
}


@pytest.mark.parametrize(("parts", "thinking", "answer", "calls"), WRITTEN.values(), ids=WRITTEN)
def test_only_a_call_that_is_meant_becomes_one(parts, thinking, answer, calls):
    for size in 1, 7, 1000:
        reply = Reply(QWEN, {"tools": TOOLS}, parts, size=size)
        assert (reply.thinking, reply.answer, reply.calls) == (thinking, answer, [("f", '{"a": 1}')] * calls)
        assert (reply.finish, "tool_call" in reply.repaired) == (
            "tool_calls" if calls else "stop",
            bool(calls),
        )


@pytest.mark.parametrize(
    ("fields", "repair"),
    [({}, True), ({"tools": TOOLS, "tool_choice": "none"}, True), ({"tools": TOOLS}, False)],
)
def test_a_call_stays_text_where_none_is_wanted(fields, repair):
    assert Reply(QWEN, fields, [CALL], repair=repair).answer == CALL


def test_a_closer_in_a_calls_arguments_closes_nothing():
    reply = Reply(QWEN, {"tools": TOOLS}, [CALL.replace("1", '"a.</think>b"')], size=3)
    assert (reply.thinking, reply.calls) == ("", [("f", '{"a": "a.</think>b"}')])


def test_a_call_that_the_limit_ends_counts_only_if_another_had_begun():
    assert Reply(QWEN, {"tools": TOOLS}, [CALL], finish="length").answer == CALL
    reply = Reply(QWEN, {"tools": TOOLS}, [CALL + OTHER[:30]], finish="length")
    assert (reply.calls, reply.answer, reply.finish) == ([("f", '{"a": 1}')], OTHER[:30], "length")


def test_text_before_a_call_that_the_engine_parsed_stays_text():
    reply = Reply(QWEN, {"tools": TOOLS}, [CALL, calling()], finish="tool_calls")
    assert (reply.answer, reply.calls) == (CALL, [("f", "{}")])


def after_a_long_wait(text):
    """The reader of a stream that has had this text, and what the end of the wait gave."""
    reader = CallReader(plan(request(stream=True, tools=TOOLS), QWEN), set())
    assert not any(one.calls or one.answer for one in reader.feed([Delta(answer=text)]))
    assert reader.holding
    return reader, reader.stop_holding()


def arguments_in(deltas):
    return "".join(call["function"]["arguments"] for one in deltas for call in one.calls or ())


def test_a_slow_call_streams_as_it_comes_and_is_whole_only_when_the_turn_ends():
    reader, out = after_a_long_wait(CALL[:-20])
    assert out[0].calls[0]["function"]["name"] == "f"
    out += reader.feed([Delta(answer=CALL[-20:])])
    assert arguments_in(out) == '{"a": '
    out += reader.feed([*pieces([OTHER], 3), Delta(finish="stop")])
    assert (arguments_in(out), out[-1].finish) == ('{"a": 1}{"a": 2}', "tool_calls")


@pytest.mark.parametrize(
    ("rest", "finish"), [(f"{CALL[-20:]} is an example.", None), ("", "stop"), ("", "length"), ("?", None)]
)
def test_a_slow_call_that_proves_to_be_none_ends_the_reply_in_an_error(rest, finish):
    reader, _ = after_a_long_wait(CALL[:-20] if "?" not in rest else CALL[:-14])
    with pytest.raises(ApiError, match="must not be run") as raised:
        reader.feed([Delta(answer=rest, finish=finish)])
    assert (raised.value.code, reader.flush()) == ("invalid_output", [])


def test_a_whole_call_is_held_however_long_the_turn_takes_to_end():
    reader, out = after_a_long_wait(CALL)
    out += reader.feed([Delta(answer=" is an example.", finish="stop")])
    assert [(one.answer, one.calls) for one in out if one.answer or one.calls] == [
        (f"{CALL} is an example.", None)
    ]


def test_a_call_in_a_stream_that_breaks_stays_text():
    reader, _ = after_a_long_wait(CALL)
    assert reader.flush() == [Delta(answer=CALL)]


CALLS = {
    "a good call": (calling(), "tool_calls", {}, ("f", "{}"), "tool_calls", None),
    "an object": (calling("f", {"a": 1}), "tool_calls", {}, ("f", '{"a":1}'), "tool_calls", "tool_arguments"),
    "a token": (calling("f<|channel|>commentary"), "tool_calls", {}, ("f", "{}"), "tool_calls", "tool_name"),
    "a namespace": (calling("functions.f"), "tool_calls", {}, ("f", "{}"), "tool_calls", "tool_name"),
    "stop": (calling(), "stop", {}, ("f", "{}"), "tool_calls", "finish_reason"),
    "stop after a named tool": (
        calling(), "stop", {"tool_choice": TOOLS[0]}, ("f", "{}"), "stop", None,
    ),
    "cut": (calling("f", "{"), "tool_calls", {"max_tokens": 50}, ("f", "{"), "length", "finish_reason"),
    "cut by the context": (calling("f", '{"a"'), "tool_calls", {}, ("f", '{"a"'), "length", "finish_reason"),
    "whole, at the limit": (calling(), "tool_calls", {"max_tokens": 50}, ("f", "{}"), "tool_calls", None),
}  # fmt: skip


@pytest.mark.parametrize(("sent", "said", "fields", "call", "finish", "repair"), CALLS.values(), ids=CALLS)
def test_a_parsed_call_is_mended(sent, said, fields, call, finish, repair):
    fields, usage = {"tools": TOOLS} | fields, Usage(completion=50)
    reply = Reply(QWEN, fields, [sent], finish=said, usage=usage)
    assert (reply.calls, reply.finish, reply.repaired) == ([call], finish, {repair} - {None})
    off = Reply(QWEN, fields, [sent], finish=said, usage=usage, repair=False)
    assert (off.calls, off.finish) == ([tuple(map(str, sent.calls[0]["function"].values()))], said)
