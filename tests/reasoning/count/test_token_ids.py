from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.tokenizers import byte_fallback, byte_level
from thinkwire.profiles.format import Format
from thinkwire.profiles.formats import FORMATS
from thinkwire.reasoning.count.token_ids import count_token_ids
from thinkwire.reasoning.count.vocabulary import Vocabulary


def count(parser, tokens, opened=None, build=byte_level):
    tokenizer, ids = build(tokens)
    return count_token_ids(ids, FORMATS[parser], Vocabulary(tokenizer), opened)


@pytest.mark.parametrize(
    ("parser", "tokens", "expected"),
    [
        ("qwen3", [], 0),
        ("qwen3", ["<think>", "\n", "a", "\n", "</think>", "b"], 3),
        ("qwen3", ["<think>", "\n\n", "</think>", "b"], 0),
        ("qwen3", ["a", "b"], 0),
        ("qwen3", ["a", "b", "</think>", "c", "</think>"], 2),
        ("qwen3", ["<think>", "a", "<tool_call>", "b"], 1),
        ("minimax_m2", ["a", "b", "</think>", "c"], 2),
        ("minimax_m2", ["a", "b", "[e~["], 3),
        ("minimax_m2_append_think", ["a", "b", "</think>", "c"], 2),
        ("minimax_m2_append_think", ["a", "b", "c"], 3),
        ("olmo3", ["<th", "ink", ">", "a", "b", "</", "think", ">"], 2),
        ("olmo3", ["<th", "ink", ">a", "b", ".</", "think", ">c"], 1),
        ("olmo3", ["<think>a</think>"], 0),
        ("deepseek_r1", ["a", b"\xf0\x9f"], 2),
    ],
)
def test_counts_the_tokens_strictly_between_the_markers(parser, tokens, expected):
    assert count(parser, tokens) == expected


def test_sums_the_blocks_and_leaves_out_tool_calls():
    def message(header, *body):
        return ["<|start|>", "assistant", "<|channel|>", header, "<|message|>", *body, "<|end|>"]

    tokens = message("analysis", "a", "b") + message("analysis to=f", "c") + message("analysis", "d")
    assert count("gpt-oss", tokens) == 3


def test_opened_overrides_what_the_output_suggests():
    assert count("qwen3", ["a", "b"], opened=True) == 2
    assert count("qwen3", ["a", "</think>"], opened=False) == 0


def test_byte_fallback_characters_beside_a_marker():
    tokens = ["◁".encode(), "think", "▷🧮".encode(), " a", "猫◁".encode(), "/think", "▷".encode(), " b"]
    assert count("kimi", tokens, build=byte_fallback) == 4 + 1 + 3


def test_sentencepiece_spaces_inside_a_marker():
    tokens = [
        " Here",
        " is",
        " my",
        " thought",
        " process",
        ":",
        " a",
        " b",
        " Here",
        "'s",
        " my",
        " response:",
    ]
    assert count("granite", tokens, build=byte_fallback) == 2


@given(
    format=st.sampled_from(
        [FORMATS["kimi"], FORMATS["olmo3"], FORMATS["granite"], Format(openers=("思考",), closers=("回答",))]
    ),
    thinking=st.text("a 猫é🧮", min_size=1, max_size=8).filter(str.strip),
    answer=st.text("b猫", max_size=3),
    data=st.data(),
)
def test_any_tokenization_is_counted_by_its_bytes(format, thinking, answer, data):
    raw = (format.openers[0] + thinking + format.closers[0] + answer).encode()
    start = len(format.openers[0].encode())
    end = start + len(thinking.encode())
    is_cut = data.draw(st.lists(st.booleans(), min_size=len(raw), max_size=len(raw)))
    tokens = list(pairwise([0, *(n for n in range(1, len(raw)) if is_cut[n]), len(raw)]))
    tokenizer, ids = byte_level([raw[a:b] for a, b in tokens])

    counted = count_token_ids(ids, format, Vocabulary(tokenizer), opened=False)

    assert counted == sum(start <= a and b <= end for a, b in tokens)
