import pytest

from thinkwire.profiles.formats import FORMATS
from thinkwire.reasoning.repair.answer_filter import AnswerFilter

KEPT = [
    "\nTokyo.",
    "Write `</think>` or '<think>'.",
    "<think> opens it, and </think> closes it.",
    "An example.\nassistant\n<think>\nHm.\n</think>\nTokyo.<|im_end|>\nLike so.",
    "assistant\nuser\nsystem\n",
    "user\nWhat is the capital?\nassistant\nTokyo.",
    "model",
    "<|im_end|> ends a turn.",
    "1 < 2 and <b>bold</b> <",
    '<tool_call>\n{"name": "f"}\n</tool_call>',
]


def filtered(text, size, name="smollm3"):
    answer = AnswerFilter(FORMATS[name])
    pieces = [answer.feed(text[at : at + size], last=False) for at in range(0, len(text), size)]
    return "".join(pieces) + answer.feed("", last=True)


@pytest.mark.parametrize("size", [1, 3, 1000])
@pytest.mark.parametrize(
    ("text", "answer"),
    [
        *((text, text) for text in KEPT),
        ("assistant\n<think>\nOkay, the user asks.\n</think>Tokyo.", "Tokyo."),
        ("<|im_end|>\n<|im_start|>assistant\n<think>\nOkay.\n</think>Tokyo.", "Tokyo."),
        ("\n<think>\nOkay, the user", ""),
    ],
)
def test_only_a_new_block_at_the_start_is_removed_however_the_text_is_cut(text, answer, size):
    assert filtered(text, size) == answer


def test_a_wrapper_that_the_model_writes_again_is_dropped():
    assert filtered("<response>Tokyo.</response>", 2, "granite3_3") == "Tokyo."
