import logging
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.gateway import HELLO
from tests.support.scripted import says

TOOLS = [{"type": "function", "function": {"name": "stock"}}]
MODEL = "deepseek/deepseek-v4-pro"


def call(id="call_0a1b2c3d4e5f6a7b", arguments='{"a":1,"b":2}'):
    return {"id": id, "type": "function", "function": {"name": "stock", "arguments": arguments}}


def after(assistant, question=HELLO):
    return [*question, {"role": "assistant", "content": None} | assistant, {"role": "tool", "content": "14"}]


def thinks_then_calls(upstream, one, text="Check the stock."):
    upstream.chat(says([{"reasoning_content": text}, {"tool_calls": [one | {"index": 0}]}], "tool_calls"))


def sent_back(upstream):
    return upstream.sent[-1]["messages"][1]


def store():
    return Path(os.environ["THINKWIRE_HOME"], "thinking.sqlite3")


KEPT = [
    {"reasoning": "hm"},
    {"reasoning_content": "hm"},
    {"reasoning": "hm", "reasoning_content": "hm"},
    {"reasoning_details": [{"type": "reasoning.text", "text": "hm"}]},
    {"content": "<think>hm</think>\n\nYes"},
    {"content": [{"type": "text", "text": "<think>hm</think>Yes"}]},
]


@pytest.mark.parametrize("kept", KEPT)
@pytest.mark.parametrize(
    ("history", "expected"),
    [
        (["reasoning"], {"content": "Yes", "reasoning": "hm"}),
        (["reasoning_content"], {"content": "Yes", "reasoning_content": "hm"}),
        (["inline"], {"content": "<think>\nhm\n</think>\n\nYes"}),
        (
            ["part"],
            {
                "content": [
                    {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]},
                    {"type": "text", "text": "Yes"},
                ]
            },
        ),
        ([], {"content": "Yes"}),
    ],
)
def test_any_form_of_history_becomes_the_dialects(upstream, through, kept, history, expected):
    upstream.chat(says([{"content": "Hi"}]))
    turn = {"role": "assistant", "content": "Yes", "name": "x"}
    through("mine", dialects={"mine": {"history": history}}).chat("mine/m", [*HELLO, turn | kept, *HELLO])
    assert sent_back(upstream) == turn | expected


def test_dropped_thinking_is_restored_after_a_restart(upstream, through, stream):
    thinks_then_calls(upstream, call())
    through("deepseek").chat(MODEL, tools=TOOLS, stream=stream)
    through("deepseek").chat(MODEL, after({"tool_calls": [call()]}), tools=TOOLS)
    assert sent_back(upstream)["reasoning_content"] == "Check the stock."
    assert {oct(file.stat().st_mode)[-3:] for file in store().parent.glob("thinking.*")} == {"600"}


def test_thinking_that_was_hidden_is_still_carried(upstream, through):
    thinks_then_calls(upstream, call())
    gateway = through("deepseek")
    assert gateway.chat(MODEL, tools=TOOLS, reasoning={"exclude": True}).thinking == ""
    gateway.chat(MODEL, after({"tool_calls": [call()]}), tools=TOOLS)
    assert sent_back(upstream)["reasoning_content"] == "Check the stock."


def test_another_key_gets_the_placeholder_and_the_miss_is_logged(upstream, through, caplog):
    thinks_then_calls(upstream, call())
    gateway = through("deepseek")
    gateway.chat(MODEL, tools=TOOLS, headers={"Authorization": "Bearer one"})
    for headers in ({"Authorization": "Bearer two"}, {}):
        gateway.chat(MODEL, after({"tool_calls": [call()]}), tools=[], headers=headers)
        assert sent_back(upstream)["reasoning_content"] == " "
    assert [record.levelno for record in caplog.records if "placeholder" in record.message] == [
        logging.WARNING
    ] * 2


def test_an_id_that_is_only_a_counter_does_not_mix_conversations(upstream, through):
    gateway, other = through("deepseek"), [{"role": "user", "content": "Other"}]
    for question, text in ((HELLO, "First."), (other, "Second.")):
        thinks_then_calls(upstream, call("call_0"), text)
        gateway.chat(MODEL, question, tools=TOOLS)
    gateway.chat(MODEL, after({"tool_calls": [call("call_0", '{"b": 2, "a": 1}')]}), tools=TOOLS)
    assert sent_back(upstream)["reasoning_content"] == "First."


def test_earlier_turns_are_the_same_bytes_whether_kept_or_restored(upstream, through):
    thinks_then_calls(upstream, call(), "\nCheck é.\n")
    gateway = through()
    message = gateway.chat("vllm/Qwen3-8B", tools=TOOLS).messages()[0]
    for kept in (
        {},
        {"reasoning": message["reasoning"]},
        {"content": f"<think>{message['reasoning']}</think>"},
    ):
        gateway.chat("vllm/Qwen3-8B", after({"tool_calls": [call()]} | kept), tools=TOOLS)
        assert sent_back(upstream)["reasoning"] == "\nCheck é.\n"


def test_keep_thinking_tells_the_template_and_restores_plain_turns(upstream, through):
    upstream.chat(says([{"reasoning": "hm"}, {"content": "\n\nYes"}]))
    gateway = through(keep_thinking=True)
    gateway.chat("vllm/Qwen3-8B")
    gateway.chat("vllm/Qwen3-8B", [*HELLO, {"role": "assistant", "content": "Yes"}, *HELLO])
    assert sent_back(upstream)["reasoning"] == "hm"
    assert upstream.sent[-1]["chat_template_kwargs"] == {"preserve_thinking": True, "clear_thinking": False}


@pytest.mark.parametrize(
    ("name", "settings", "tools"),
    [("deepseek", {"carry": {"store": False}}, TOOLS), ("deepseek", {}, None), ("other", {}, TOOLS)],
)
def test_nothing_is_stored_where_it_is_off_or_not_needed(upstream, through, name, settings, tools):
    thinks_then_calls(upstream, call())
    assert through(name, **settings).chat(f"{name}/m", tools=tools).thinking
    assert not store().exists()


def test_a_store_from_a_newer_release_is_left_alone_and_requests_go_on(upstream, through, caplog):
    store().parent.mkdir()
    with closing(sqlite3.connect(store())) as database:
        database.execute("PRAGMA user_version = 99")
    thinks_then_calls(upstream, call())
    assert through("deepseek").chat(MODEL, after({"tool_calls": [call()]}), tools=TOOLS).status == 200
    assert "A newer thinkwire wrote" in caplog.text


def test_turns_that_look_the_same_keep_their_own_thinking(upstream, through):
    gateway, messages = through("deepseek"), HELLO
    for step in range(4):
        thinks_then_calls(upstream, call("call_0"), f"Step {step}")
        gateway.chat(MODEL, messages, tools=TOOLS)
        messages = after({"tool_calls": [call("call_0")]}, messages)
    assert [turn["reasoning_content"] for turn in upstream.sent[-1]["messages"][1::2]] == [
        "Step 0",
        "Step 1",
        "Step 2",
    ]


def user(content):
    return {"role": "user", "content": content}


def image(name):
    return [
        user([{"type": "text", "text": "Hi"}, {"type": "image_url", "image_url": {"url": f"data:,{name}"}}])
    ]


def in_tool_result(name):
    return [*after({"tool_calls": [call("call_9")]})[:-1], {"role": "tool", "content": name}, user("Go on")]


DIFFERENCES = {
    "system": lambda name: {"messages": [{"role": "system", "content": name}, *HELLO]},
    "earlier turn": lambda name: {"messages": [user(name), {"role": "assistant", "content": "Yes"}, *HELLO]},
    "tool result": lambda name: {"messages": in_tool_result(name)},
    "image": lambda name: {"messages": image(name)},
    "end user": lambda name: {"user": name},
    "tools": lambda name: {
        "tools": [{"type": "function", "function": {"name": "stock", "description": name}}]
    },
}
TURNS = {
    "answer": {"content": "Yes"},
    "counter": {"tool_calls": [call("call_0")]},
    "repeated random id": {"tool_calls": [call()]},
}


def converse(gateway, upstream, fields, turn, thinking=None):
    """With `thinking`, have the model take the turn. Without, return the thinking that goes back with it."""
    fields = {"messages": HELLO, "tools": TOOLS} | fields
    if thinking is not None:
        upstream.chat(
            says([{"reasoning_content": thinking}, turn], "tool_calls" if "tool_calls" in turn else "stop")
        )
        return gateway.chat(MODEL, **fields)
    upstream.chat(says([{"content": "Done"}]))
    then = (
        {"role": "tool", "tool_call_id": turn["tool_calls"][0]["id"], "content": "14"}
        if "tool_calls" in turn
        else user("And?")
    )
    gateway.chat(MODEL, **fields | {"messages": [*fields["messages"], {"role": "assistant"} | turn, then]})
    return upstream.sent[-1]["messages"][-2]["reasoning_content"]


@pytest.mark.parametrize("turn", TURNS.values(), ids=TURNS)
def test_conversations_that_differ_anywhere_get_their_own_thinking(upstream, through, turn):
    gateway = through("deepseek")
    for difference, fields in DIFFERENCES.items():
        thoughts = {"Ann": f"Ann's {difference}", "Bob": f"Bob's {difference}", "Cy": ""}
        for name, thinking in thoughts.items():
            converse(gateway, upstream, fields(name), turn, thinking)
        assert {
            name: converse(gateway, upstream, fields(name), turn).strip() for name in thoughts
        } == thoughts


@pytest.mark.parametrize("turn", ["answer", "counter"])
def test_a_turn_that_was_never_stored_gets_no_thinking_of_a_like_one(upstream, through, turn):
    gateway, fields = through("deepseek"), DIFFERENCES["system"]
    converse(gateway, upstream, fields("Ann"), TURNS[turn], "Ann's")
    assert converse(gateway, upstream, fields("Bob"), TURNS[turn]) == " "


@pytest.mark.parametrize(("second", "restored"), [("I pick 3.", " "), ("I pick 7.", "I pick 7.")])
def test_identical_conversations_get_thinking_only_if_it_was_identical(upstream, through, second, restored):
    gateway = through("deepseek")
    for thinking in ("I pick 7.", second):
        converse(gateway, upstream, {}, TURNS["answer"], thinking)
    assert converse(gateway, upstream, {}, TURNS["answer"]) == restored


def test_a_random_id_finds_its_thinking_after_the_history_was_edited(upstream, through):
    gateway, fields, turn = through("deepseek"), DIFFERENCES["system"], {"tool_calls": [call()]}
    converse(gateway, upstream, fields("It is noon."), turn, "Mine.")
    assert converse(gateway, upstream, fields("It is one."), turn) == "Mine."


def test_a_turn_is_found_after_tools_are_added_and_cache_marks_move(upstream, through):
    gateway, turn = through("deepseek"), TURNS["counter"]
    marked = [user([{"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}])]
    converse(gateway, upstream, {"messages": marked}, turn, "Mine.")
    assert (
        converse(gateway, upstream, {"messages": [user("Hi")]} | DIFFERENCES["tools"]("new"), turn) == "Mine."
    )
