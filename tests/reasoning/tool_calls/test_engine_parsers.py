"""The library against the outputs in the parser tests of vLLM, llama.cpp and Ollama."""

import json
from pathlib import Path
from random import Random

import pytest

import thinkwire
from tests.reasoning.tool_calls.parsing import pieces_of

pytestmark = pytest.mark.shared

FILE = Path(__file__).parents[4] / "shared" / "cases" / "engine-parsers.jsonl"


def test_at_least_93_percent_give_the_engines_calls_whole_and_streamed():
    cases, random, right = [json.loads(line) for line in FILE.read_bytes().splitlines()], Random(1), 0
    for case in cases:
        options = {"opened": case["opened"], "tools": case["tools"]}
        calls = thinkwire.split(case["raw"], case["parser"], **options).tool_calls
        splitter = thinkwire.Splitter(case["parser"], **options)
        for piece in pieces_of(case["raw"], random):
            splitter.feed(piece)
        streamed = tuple(event for event in splitter.finish() if isinstance(event, thinkwire.ToolCall))
        assert streamed == calls, case["test"]
        right += [[call.name, json.loads(call.arguments)] for call in calls] == case["calls"]
    assert right / len(cases) >= 0.93
