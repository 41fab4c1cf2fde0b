import pytest

from thinkwire.profiles.formats import FORMATS
from thinkwire.reasoning.repair.answer_filter import AnswerFilter

KEPT = [
    "\nTokyo.",
    "Write `</think>` or '<think>'.",
    "A <think> tag opens it, and a </think> tag closes it.",
    "```xml\n<think>\n</think>\n<|im_end|>\n```\nLike so.",
    "The roles:\nuser\nassistant\nsystem\n",
    "user",
    "1 < 2 and <b>bold</b> <",
    '<tool_call>\n{"name": "f"}\n</tool_call>',
]


def filtered(text, size, name="smollm3", *, continued=True):
    answer = AnswerFilter(FORMATS[name], continued=continued)
    pieces = [answer.feed(text[at : at + size], last=False) for at in range(0, len(text), size)]
    return "".join(pieces) + answer.feed("", last=True)


@pytest.mark.parametrize("size", [1, 3, 1000])
@pytest.mark.parametrize(
    ("text", "answer"),
    [
        *((text, text) for text in KEPT),
        ("assistant\n<think>\nOkay, the user asks.\n</think>\nTokyo.", "Tokyo."),
        ("<|im_end|><|im_start|>assistant\nTokyo.", "Tokyo."),
        ("user\nWhat is the capital?\nassistant\nTokyo.", "Tokyo."),
        ("user\nWhat is the capital?", ""),
        ("</think>\n\nTokyo.", "Tokyo."),
        ("So it is 100 </think>\n100.", "So it is 100 \n100."),
        ("Tokyo.\nassistant\n<think>\nAgain", "Tokyo."),
        ("Tokyo.<|im_end|>\n<|im_start|>user\nThanks", "Tokyo."),
    ],
)
def test_only_the_answer_is_left_however_it_is_cut(text, answer, size):
    assert filtered(text, size) == answer


def test_a_wrapper_that_the_model_writes_again_is_dropped():
    assert filtered("</think><response>Tokyo.</response>", 2, "granite3_3") == "Tokyo."


def test_a_fresh_turn_may_start_with_the_name_of_a_role():
    assert filtered("system\nuser", 2, continued=False) == "system\nuser"
