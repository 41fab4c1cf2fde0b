"""Splitting and then parsing, against canitoolcall's outputs, which others labelled."""

import json
from random import Random

import thinkwire
from tests.reasoning.separate.test_canitoolcall import OUTPUTS, labelled_thinking, setting
from tests.reasoning.tool_calls.parsing import parts_of, pieces_of
from thinkwire.profiles.formats import FORMATS

# These go on after their call, so thinkwire takes it for a mention.
MISSES = [
    "gemma4/text-after-call",
    "gemma4/text-after-call-thinking",
    "gemma4/sglang-text-around-call",
    "glm/glm45-ollama-content-after-call",
    "kimi/k2i-vllm-content-after-tool-section",
    "qwen3-xml/bug-coder-text-after-call",
]


def labelled_calls(output):
    return [
        (call["name"], call["arguments"]) for call in (output.get("expected") or {}).get("tool_calls", [])
    ]


def misses(calls_of):
    """As JSON, since True equals 1."""
    assert (len(OUTPUTS), sum(bool(labelled_calls(output)) for output in OUTPUTS)) == (469, 359)
    return [
        output["id"]
        for output in OUTPUTS
        if json.dumps(calls_of(output), sort_keys=True) != json.dumps(labelled_calls(output), sort_keys=True)
    ]


def test_the_splitters_answer_gives_the_labelled_calls():
    random = Random(1)

    def calls_of(output):
        (name, opened), answer = setting(output), output["raw_output"]
        if name:
            answer = thinkwire.split(answer, name, opened=opened).content or ""
        parts = parts_of(pieces_of(answer, random), output["tools"], format=FORMATS.get(name))
        calls = [part for part in parts if isinstance(part, tuple)]
        assert calls or "".join(parts) == answer, output["id"]
        return calls

    assert misses(calls_of) == MISSES


def test_the_library_gives_them_whole_and_streamed():
    random = Random(2)

    def calls_of(output):
        (name, opened), raw, tools = setting(output), output["raw_output"], output["tools"]
        parts = thinkwire.split(raw, name or "think", opened=opened, tools=tools)
        splitter = thinkwire.Splitter(name or "think", opened=opened, tools=tools)
        events = [event for piece in pieces_of(raw, random) for event in splitter.feed(piece)]
        events += splitter.finish()
        for kind, part in zip((thinkwire.Thinking, thinkwire.Answer), parts, strict=True):
            assert "".join(e.text for e in events if isinstance(e, kind)) == (part or ""), output["id"]
        assert tuple(e for e in events if isinstance(e, thinkwire.ToolCall)) == parts.tool_calls, output["id"]
        if parts.tool_calls:
            assert (parts.reasoning or "").strip() == labelled_thinking(output), output["id"]
        return [(call.name, json.loads(call.arguments)) for call in parts.tool_calls]

    assert misses(calls_of) == MISSES
