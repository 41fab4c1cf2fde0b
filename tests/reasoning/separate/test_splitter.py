import json
import random
from pathlib import Path

import pytest

import thinkwire
from thinkwire.profiles.format import Format
from thinkwire.profiles.formats import FORMATS, find_format
from thinkwire.reasoning.separate.splitter import Answer, Machine, Thinking, infer_opened
from thinkwire.reasoning.separate.states import MAX_HEADER

CASES = Path(__file__).parents[4] / "shared/cases/split.jsonl"
EVERY_FORMAT = {find_format(n, sglang=s): n + "@sglang" * s for s in (True, False) for n in FORMATS}
each_format = pytest.mark.parametrize("format", EVERY_FORMAT, ids=EVERY_FORMAT.values())

ANALYSIS = "<|channel|>analysis<|message|>"
FINAL = "<|channel|>final<|message|>"
NEXT = "<|end|><|start|>assistant"


def run(format, chunks, opened):
    """The parts in order, with neighbours of one kind joined, and the spans."""
    machine = Machine(format, opened)
    parts = []
    for event in [event for chunk in chunks for event in machine.feed(chunk)] + machine.finish():
        assert event.text
        if parts and type(parts[-1]) is type(event):
            event = type(event)(parts.pop().text + event.text)
        parts.append(event)
    return parts, machine.spans


def cut(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


def joined(parts, kind):
    return "".join(part.text for part in parts if isinstance(part, kind))


def markers_of(format):
    headers = format.headers.starts + format.headers.ends if format.headers else ()
    wrapper = format.answer_openers + format.answer_closers
    ends = format.closers + format.tool_markers + format.enders + (format.pause or ())
    return [*format.openers, *ends, *wrapper, *headers]


@pytest.mark.shared
def test_labelled_cases_split_alike_whole_and_at_every_chunk_size():
    cases = [json.loads(line) for line in CASES.read_text().splitlines()]
    assert cases
    for case in cases:
        raw, expected = case["raw"], [case["reasoning"] or "", case["content"] or ""]
        whole = thinkwire.split(raw, case["parser"], opened=case.get("opened"))
        assert [(part or "").strip() for part in whole] == expected, case["id"]
        for size in range(1, len(raw) + 1):
            splitter = thinkwire.Splitter(case["parser"], opened=case.get("opened"))
            events = [event for chunk in cut(raw, size) for event in splitter.feed(chunk)] + splitter.finish()
            assert [joined(events, kind).strip() for kind in (Thinking, Answer)] == expected, (
                case["id"],
                size,
            )


@each_format
def test_chunking_never_changes_the_result(format):
    markers = markers_of(format)
    broken = [part for m in markers for part in (m[:1], m[:-1], m[1:], m[:-1] + ":a1>")]
    prose = [" ", "\n", "a", "猫", " to=f", "x" * (MAX_HEADER - 3), format.closing]
    chance = random.Random(EVERY_FORMAT[format])
    for _ in range(40):
        kinds = chance.choices([markers, broken, prose], k=chance.randint(0, 12))
        raw = "".join(map(chance.choice, kinds))
        cuts = sorted(chance.choices(range(len(raw) + 1), k=chance.randint(0, 6)))
        assert_chunking_changes_nothing(format, raw, cuts, opened=chance.random() < 0.5)


def assert_chunking_changes_nothing(format, raw, cuts, opened):
    parts, spans = whole = run(format, [raw], opened)

    assert run(format, raw, opened) == whole
    assert run(format, [raw[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)], opened) == whole
    assert all(raw[start:end].strip() for start, end in spans)
    if format.inline:
        assert joined(parts, Answer) in (raw, format.openers[0] + raw)
    else:
        assert joined(parts, Thinking) == "".join(raw[start:end] for start, end in spans)


@each_format
def test_a_written_block_splits_back(format):
    raw = format.block("Count on.") + "Ten."
    parts, [(start, end)] = run(format, [raw], opened=False)
    assert raw[start:end].strip() == "Count on."
    assert joined(parts, Answer).strip() == (raw if format.inline else "Ten.")


@each_format
def test_an_output_without_a_block_is_untouched(format):
    for raw in (" \n", f"\n Write {format.openers[0]} first. \n", " " + format.openers[0][:-2]):
        assert run(format, raw, opened=False) == ([Answer(raw)], [])


@each_format
def test_text_that_starts_no_marker_is_never_held(format):
    machine = Machine(format, opened=True)
    machine.feed("So")
    kind = Answer if format.inline else Thinking
    for text in (" \n", "a < b", "[0]", "Here we go"):
        assert machine.feed(text) == [kind(text)]


@pytest.mark.parametrize(
    ("parser", "opened", "raw", "expected"),
    [
        ("qwen3", False, "\n<think>\na\n</think>\n\nb\n", [Thinking("\na\n"), Answer("\n\nb\n")]),
        ("qwen3", False, "<think> \n</think>b", [Answer("b")]),
        ("qwen3", False, "<think> \n", []),
        ("qwen3", False, "</think>b", [Answer("</think>b")]),
        ("qwen3", True, "\n<think><think>a", [Thinking("<think>a")]),
        ("qwen3", True, "\n<tool_call>b", [Answer("<tool_call>b")]),
        ("qwen3", False, "<think>a</think><think>b</think>", [Thinking("a"), Answer("<think>b</think>")]),
        ("minimax_m2_append_think", True, "\na</think>b", [Answer("<think>\na</think>b")]),
        ("minimax_m2_append_think", True, "<think>a</think>b", [Answer("<think>a</think>b")]),
        ("hy_v4", True, "<think:6c>a</think:6c>b", [Thinking("a"), Answer("b")]),
        ("hy_v4", True, "a</think: b>", [Thinking("a</think: b>")]),
        ("k2_horizon", True, "a</ifm|think_faster>b", [Thinking("a"), Answer("b")]),
        ("mistral", False, "[THINK]a</think>[/THINK]b", [Thinking("a</think>"), Answer("b")]),
        ("mistral", False, "<think>a[/THINK]</think>b", [Thinking("a[/THINK]"), Answer("b")]),
        ("mistral", False, "[THINK]a[TOOL_CALLS]b", [Thinking("a[TOOL_CALLS]b")]),
        ("ernie45", True, "</think>\n<response>a</response> b</response>\n", [Answer("a</response> b")]),
        ("ernie45", True, "</think><response>a</response></response>", [Answer("a</response>")]),
        ("ernie45", True, "</think>\nb</response>", [Answer("\nb</response>")]),
        ("kimi_k3", False, "b<|close|>response<|sep|><|close|>message<|sep|>", [Answer("b")]),
        (
            "kimi_k3",
            True,
            "a<|open|>response<|sep|>b<|close|>response<|sep|><|open|>tools<|sep|>c",
            [Thinking("a"), Answer("b<|open|>tools<|sep|>c")],
        ),
        (
            "gpt-oss",
            False,
            f"{ANALYSIS}a{NEXT}<|channel|>commentary<|message|>b{NEXT}{ANALYSIS}c{NEXT}{FINAL}d<|return|>",
            [Thinking("a"), Answer("b"), Thinking("c"), Answer("d")],
        ),
        (
            "gpt-oss",
            False,
            f"{ANALYSIS}a{NEXT} to=python{ANALYSIS}1+1<|call|>",
            [Thinking("a"), Answer(f"<|start|>assistant to=python{ANALYSIS}1+1<|call|>")],
        ),
        ("gpt-oss", False, f"{FINAL}Stop at <|end|> here.", [Answer("Stop at <|end|> here.")]),
        ("muse", False, "<|message|>a<|eot|>", [Thinking("a")]),
        ("muse_glimmer", False, "<|message|>a<|eot|>", [Answer("a")]),
        ("muse", True, "a<|start|>assistant to=user<|message|>b", [Thinking("a"), Answer("b")]),
        (
            "inkling",
            False,
            "<|content_text|>a<|end_message|><|message_model|><|content_thinking|>b<|end_message|>",
            [Answer("a"), Thinking("b")],
        ),
        (
            "apertus2509",
            True,
            "a<|tools_prefix|>[1]<|tools_suffix|>b<|inner_suffix|>c<|inner_prefix|>d",
            [
                Thinking("a"),
                Answer("<|tools_prefix|>[1]<|tools_suffix|>"),
                Thinking("b"),
                Answer("c"),
                Thinking("d"),
            ],
        ),
    ],
)
def test_splits_exactly(parser, opened, raw, expected):
    assert run(FORMATS[parser], [raw], opened)[0] == expected
    assert run(FORMATS[parser], raw, opened)[0] == expected


def test_a_marker_that_starts_a_longer_one_waits_for_it():
    format = Format(openers=("{",), closers=("}", "}}}"))
    assert run(format, "{a}}}b", opened=False)[0] == [Thinking("a"), Answer("b")]
    assert run(format, "{a}}", opened=False)[0] == [Thinking("a"), Answer("}")]


def test_a_header_that_never_ends_is_let_go():
    machine = Machine(FORMATS["gpt-oss"], opened=False)
    raw = "<|channel|>" + "x" * 2 * MAX_HEADER
    assert joined([event for character in raw for event in machine.feed(character)], Answer) == raw


@pytest.mark.parametrize("length", range(MAX_HEADER - 2, MAX_HEADER + 14))
def test_the_header_limit_is_the_same_streamed(length):
    raw = f"<|start|>{'x' * length}<|message|>b"
    expected = [Answer("b" if length <= MAX_HEADER else raw)]
    assert run(FORMATS["gpt-oss"], raw, False)[0] == run(FORMATS["gpt-oss"], [raw], False)[0] == expected


def test_reports_where_it_is():
    machine = Machine(FORMATS["qwen3"], opened=False)
    seen = []
    for chunk in ("", "<think>", "ab", "</think", ">"):
        machine.feed(chunk)
        seen.append((machine.in_thinking, machine.done))
    assert seen == [(False, False), (True, False), (True, False), (True, False), (False, True)]
    assert machine.spans == [(7, 9)]


@pytest.mark.parametrize(
    ("parser", "raw", "opened"),
    [
        ("qwen3", "a</think>b<think>", True),
        ("qwen3", "Use <think> and </think>.", False),
        ("qwen3", "a", False),
        ("deepseek_r1", "a", True),
        ("gpt-oss", f"{FINAL}a<|end|>", False),
        ("gpt-oss", f"a{NEXT}{FINAL}b", True),
        ("muse", "a<|eot|>", False),
        ("kimi_k3", "a<|close|>response<|sep|>", False),
    ],
)
def test_a_whole_output_tells_whether_it_was_opened(parser, raw, opened):
    assert infer_opened(FORMATS[parser], raw) is opened
