import doctest
import pickle
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

import thinkwire
from tests.support.tokenizers import byte_level
from thinkwire import Answer, Parts, Thinking


def test_split_keeps_whitespace_and_gives_none_for_a_missing_part():
    assert thinkwire.split("a\n</think>\n\nb", parser="deepseek_r1") == Parts("a\n", "\n\nb")
    assert thinkwire.split("<think>\n</think>b", parser="qwen3") == Parts(None, "b")
    assert thinkwire.split("", parser="qwen3") == Parts(None, None)


def test_split_reads_opened_from_the_output_unless_told():
    assert thinkwire.split("a</think>b", parser="qwen3") == Parts("a", "b")
    assert thinkwire.split("a</think>b", parser="qwen3", opened=False) == Parts(None, "a</think>b")


def test_splitter_holds_only_a_possible_marker():
    splitter = thinkwire.Splitter("qwen3")
    assert splitter.feed("<think>a</th") == [Thinking("a")]
    assert splitter.feed("ink>b") == [Answer("b")]
    assert splitter.finish() == []


def test_splitter_takes_the_default_of_the_format_unless_told():
    assert thinkwire.Splitter("deepseek_r1").feed("a") == [Thinking("a")]
    assert thinkwire.Splitter("deepseek_r1", opened=False).feed("a") == [Answer("a")]


@pytest.mark.parametrize("container", [list, tuple, iter, np.array])
def test_counts_ids_in_any_container(container):
    tokenizer, ids = byte_level(["a", "b", "</think>", "c"])
    assert thinkwire.count_reasoning_tokens(container(ids), parser="minimax_m2", tokenizer=tokenizer) == 2


def test_a_batch_of_ids_is_refused():
    with pytest.raises(thinkwire.ThinkwireError, match="flat sequence"):
        thinkwire.count_reasoning_tokens([[1, 2]], parser="qwen3", tokenizer=byte_level()[0])


def test_a_tokenizer_is_compiled_once():
    compiled = []

    class Uncompiled:
        def compile(self):
            tokenizer, _ = byte_level()
            compiled.append(tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer)
            return compiled[-1]

    tokenizer = Uncompiled()
    counts = [thinkwire.count_reasoning_tokens(ids, "minimax_m2", tokenizer) for ids in (b"ab", b"abc")]
    assert (counts, len(compiled)) == ([2, 3], 1)


@pytest.mark.parametrize(
    ("model", "parts"),
    [
        ("smollm3", Parts(None, "Four.")),
        ("HuggingFaceTB/SmolLM3-3B", Parts(None, "Four.")),
        ("/models/SmolLM3-Q4_K_M.gguf", Parts(None, "Four.")),
        ("deepseek-r1:8b", Parts("Four.", None)),
    ],
)
def test_a_models_name_stands_for_its_format(model, parts):
    assert thinkwire.split("Four.", parser=model) == parts


def test_a_relative_that_does_not_think_is_no_parser():
    with pytest.raises(ValueError, match="Unknown reasoning parser"):
        thinkwire.split("Four.", parser="Qwen/Qwen3-4B-Instruct-2507")


def test_an_unknown_parser_names_the_nearest():
    with pytest.raises(ValueError, match="nearest is 'qwen3'") as raised:
        thinkwire.split("", parser="qwne3")
    assert isinstance(raised.value, thinkwire.ThinkwireError)


def test_importing_loads_no_server_engine_or_tokenizer():
    code = "import sys, thinkwire; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "thinkwire" in loaded
    assert not loaded & {"asyncio", "numpy", "pycurl", "sqlite3", "tokenizers", "uvicorn", "xllamacpp"}


def test_the_version_is_that_of_the_package():
    assert thinkwire.__version__ == version("thinkwire")


def test_the_examples_in_the_manual_run():
    failed, attempted = doctest.testfile(
        str(Path(__file__).parents[1] / "docs/reference/library.md"), module_relative=False
    )
    assert attempted and not failed


TOOLS = [{"name": "now", "parameters": {}}]
CALL = '<tool_call>{"name": "now", "arguments": {}}</tool_call>'
NOW = thinkwire.ToolCall("now", "{}")


@pytest.mark.parametrize(
    ("raw", "reasoning", "content", "calls"),
    [
        (f"<think>a</think>b\n{CALL}", "a", "b", (NOW,)),
        (f"<think>a\n{CALL}\n{CALL}", "a", None, (NOW, NOW)),
        (f"<think>a\n{CALL}\nNo.</think>b", f"a\n{CALL}\nNo.", "b", ()),
        (f"<think>a\n{CALL}\n</think>b", f"a\n{CALL}\n", "b", ()),
        (f"<think>a\n{CALL[:40]}", f"a\n{CALL[:40]}", None, ()),
        (f"<think>a</think>{CALL[:40]}", "a", CALL[:40], ()),
    ],
)
def test_with_tools_calls_leave_the_answer_and_the_end_of_unclosed_thinking(raw, reasoning, content, calls):
    parts = thinkwire.split(raw, "qwen3", tools=TOOLS)
    assert (*parts, parts.tool_calls) == (reasoning, content, calls)
    assert pickle.loads(pickle.dumps(parts)).tool_calls == calls

    splitter = thinkwire.Splitter("qwen3", tools=TOOLS)
    events = [event for character in raw for event in splitter.feed(character)] + splitter.finish()
    assert "".join(event.text for event in events if isinstance(event, Thinking)) == reasoning
    assert "".join(event.text for event in events if isinstance(event, Answer)) == (content or "")
    assert tuple(event for event in events if isinstance(event, thinkwire.ToolCall)) == calls


def test_parts_with_other_calls_are_not_equal():
    called, again = (thinkwire.split(f"<think>a</think>{CALL}", "qwen3", tools=TOOLS) for _ in range(2))
    plain = thinkwire.split("<think>a</think>", "qwen3", tools=TOOLS)
    assert (called == plain, called != plain, called == again, called != again) == (False, True, True, False)
    assert len({called, again, plain}) == 2
    assert called == plain[:] == ("a", None)


@pytest.mark.parametrize("tools", [None, []])
def test_without_tools_a_call_is_text(tools):
    parts = thinkwire.split(f"<think>a{CALL}", "qwen3", tools=tools)
    assert (parts._asdict(), parts.tool_calls) == ({"reasoning": "a", "content": CALL}, ())


@pytest.mark.parametrize(("tools", "cause"), [(TOOLS[0], "must be a list"), ([*TOOLS, "now"], "Tool 2 of")])
def test_what_is_no_list_of_tools_is_refused(tools, cause):
    with pytest.raises(ValueError, match=cause) as raised:
        thinkwire.split("", "qwen3", tools=tools)
    assert isinstance(raised.value, thinkwire.ThinkwireError)


TABLE = {
    "name": "book",
    "strict": True,
    "parameters": {"properties": {"guests": {"type": "integer", "maximum": 8}}},
}
BOOKING = {"tools": [{"type": "function", "function": TABLE}], "tool_choice": "required"}


def booking(guests):
    return f'<tool_call>{{"name": "book", "arguments": {{"guests": {guests}}}}}</tool_call>'


@pytest.mark.parametrize("written", ["3", '"3"', "3.0"])
def test_split_and_splitter_convert_a_value_with_one_reading(written):
    expected = thinkwire.ToolCall("book", '{"guests": 3}')
    splitter = thinkwire.Splitter("qwen3", tools=BOOKING["tools"])
    assert not any(map(splitter.feed, booking(written)))
    assert splitter.finish() == [expected]
    assert thinkwire.split(booking(written), "qwen3", tools=BOOKING["tools"]).tool_calls == (expected,)


@pytest.mark.parametrize(
    ("raw", "problem"),
    [
        (booking(3), None),
        (
            booking(12),
            "the arguments of `book` are invalid: at `guests`, 12 is greater than the maximum of 8",
        ),
        (booking(1) + booking(2), "it makes 2 calls, and only one is allowed"),
        ("No.", "it calls no tool, and one must be called"),
    ],
)
def test_check_reply_says_what_breaks_the_request(raw, problem):
    parts = thinkwire.split(raw, "qwen3", tools=BOOKING["tools"])
    calls = [{"function": {"name": call.name, "arguments": call.arguments}} for call in parts.tool_calls]
    for reply in parts, {"content": parts.content, "tool_calls": calls}:
        assert thinkwire.check_reply(BOOKING | {"parallel_tool_calls": False}, reply) == problem


def test_check_reply_takes_json_and_a_refusal_and_refuses_a_wrong_schema():
    def wanting(kind):
        return {"response_format": {"type": "json_schema", "json_schema": {"schema": {"type": kind}}}}

    for reply in {"content": "[1]"}, {"content": None, "refusal": "No."}:
        assert thinkwire.check_reply(wanting("array"), reply) is None
    assert thinkwire.check_reply(wanting("array"), {"content": "1"}).startswith("the answer is invalid")
    with pytest.raises(thinkwire.ThinkwireError, match=r"json_schema\.schema\.type"):
        thinkwire.check_reply(wanting("list"), {"content": "[1]"})
