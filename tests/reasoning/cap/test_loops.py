import random
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from thinkwire.reasoning.cap.loops import LoopDetector, RepeatDetector

OPENING = "The user wants to know when the ferry leaves, so I should read the timetable first.\n\n"
DOUBT = "Wait, I may have misread the question, so let me look at it again. "
WORDS = ["ferry", "tide", "leaves", "before", "the", "harbour", "noon", "perhaps", "a", "late", "wind", "so"]


def alarm(text):
    """How many characters it takes for the detector to fire."""
    detector = LoopDetector()
    return next((read for read, character in enumerate(text, 1) if detector.feed(character)), None)


def rambling(words):
    return " ".join(random.Random(words).choices(WORDS, k=words)) + ".\n\n"


def lines(template, numbers):
    return "".join(template.format(number) for number in numbers)


@pytest.mark.parametrize(
    "unit",
    [
        DOUBT,
        "等一下，我可能把题目看错了，让我从头再读一遍，然后把每一个条件都重新仔细地检查一次才行。",
        "เดี๋ยวก่อนฉันอาจจะอ่านโจทย์ผิดขอลองอ่านใหม่อีกครั้งหนึ่ง",
        "रुकिए, शायद मैंने सवाल गलत पढ़ा है, इसे फिर से देखता हूँ। ",
        "لحظة، ربما أخطأت في قراءة السؤال، سأقرأه من جديد. ",
        "So 120 + 360 = 480, and 480 / 12 = 40. Is it really 40?\n",
        rambling(60) + rambling(200) + rambling(300),
        DOUBT * 2 + "No. " + DOUBT * 2 + "Yes. ",
    ],
    ids=["English", "Chinese", "Thai", "Hindi", "Arabic", "fixed numbers", "paragraphs", "inner repeats"],
)
def test_a_loop_is_caught_in_its_fourth_repeat(unit):
    assert 3 * len(unit) < alarm(OPENING + unit * 6) - len(OPENING) <= 4 * len(unit)


@pytest.mark.parametrize(
    ("unit", "length"),
    [("wait ", 1024), ("不对，再想一想。", 128), ("    total += step;\n", 1024), ("9", 2048), ("\n", 2048)],
)
def test_a_short_unit_is_a_loop_once_it_has_gone_on_long_enough(unit, length):
    assert length <= alarm(unit * 3000) < length + 16


@pytest.mark.parametrize("digits", ["0123456789", "٠١٢٣٤٥٦٧٨٩", "๐๑๒๓๔๕๖๗๘๙", "０１２３４５６７８９"])
def test_steps_that_differ_only_in_their_number_are_a_loop(digits):
    text = OPENING + lines("Step {}: " + DOUBT + "\n", range(8, 12))
    assert alarm(text.translate(str.maketrans("0123456789", digits)))


@pytest.mark.parametrize(
    "text",
    [
        lines("Maybe the answer is {0}. No, {0} does not feel right to me. ", [7, 312, 45, 9, 88, 1, 60] * 2),
        "".join(f"Step {n}: Fill the small jug.\nStep {n + 1}: Empty it again.\n" for n in range(1, 14, 2)),
        lines("第{}步：我们需要把上面得到的结果再仔细检查一遍。\n", range(1, 14)),
        lines("Attempt {} failed. ", range(200)),
    ],
    ids=["a guess", "two steps a repeat", "Chinese", "short"],
)
def test_text_in_which_only_a_number_changes_is_a_loop(text):
    assert alarm(text)


SOUND = {
    "prose": rambling(5000),
    "table": lines("| shipment number {} | waiting at the northern warehouse | unpaid |\n", range(300)),
    "equal rows": "| unknown | not measured | none |\n" * 20,
    "code": lines("    register_handler(channel_{0}, on_message, name='channel {0}')\n", range(300)),
    "equal CSV rows": "unknown,not measured,0,none\n" * 20,
    "unrolled code": "buffer.append(read_next_byte(stream));\n" * 16,
    "zeros": "[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0],\n" * 16,
    "sums": "".join(f"{n} * 37 = {n * 37}\n" for n in range(500)),
    "sums in words": "".join(
        f"Adding {n} to what we had before brings the running total to {n * (n + 1) // 2}.\n"
        for n in range(300)
    ),
    "trial division": lines("Is 10007 divisible by {}? No.\n", range(3, 100, 2)),
    "counting": lines("{}, ", range(3000)),
    "enumeration": lines("Locker {} stays open.\n", (n * n for n in range(1, 61))),
    "long numbers": lines("Then the next term of the sequence would be {}" + "17" * 500 + ". ", [1, 2]),
    "rule": "Results\n" + "-" * 400 + "\n" + "=-" * 200,
    "said three times": OPENING + DOUBT * 3 + rambling(30),
    "short refrain": "Row, and row again.\n" * 4 + rambling(30),
    "refrain between verses": "".join(rambling(words) + DOUBT for words in range(20, 60)),
    "broken characters": "\ud83d and then some more words " * 2 + rambling(30),
}


@pytest.mark.parametrize("kind", SOUND)
def test_sound_text_is_not_a_loop(kind):
    assert alarm(SOUND[kind]) is None


@pytest.mark.parametrize("kind", SOUND)
def test_sound_text_is_no_repeat_either(kind):
    detector = RepeatDetector()
    assert not any(map(detector.feed, SOUND[kind].splitlines(keepends=True)))


def test_a_number_too_long_for_int_does_not_raise():
    digits = "".join(random.Random(0).choices("0123456789", k=5000))
    assert alarm(lines("Step {}: " + DOUBT + "\n", [1, 2, digits, 4, 5, 6])) is not None


def test_the_verdict_stands_when_the_text_moves_on():
    detector = LoopDetector()
    assert [detector.feed(text) for text in ("", OPENING, DOUBT * 5 + OPENING, "")] == [
        False,
        False,
        True,
        True,
    ]


@settings(max_examples=50)
@given(st.sampled_from([DOUBT, "Step {}: " + DOUBT + "\n", "{} "]), st.lists(st.integers(0, 900)))
def test_the_verdict_does_not_depend_on_the_chunks(template, cuts):
    text = OPENING + lines(template, range(99_990, 100_010))
    expected, detector, start = alarm(text), LoopDetector(), 0
    for end in [*sorted(cuts), len(text)]:
        assert detector.feed(text[start:end]) == (expected is not None and end >= expected)
        start = end


def test_memory_does_not_grow_with_the_text():
    text, detector = rambling(10_000), LoopDetector()
    tracemalloc.start()
    try:
        assert not detector.feed(text)
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held < 40_000 < len(text)
