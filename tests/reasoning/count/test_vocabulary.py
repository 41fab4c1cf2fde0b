import pytest

from tests.support.tokenizers import byte_fallback, byte_level
from thinkwire.core.errors import ThinkwireError
from thinkwire.reasoning.count.vocabulary import BROKEN, Vocabulary


def test_special_tokens_survive_a_round_trip():
    vocabulary = Vocabulary(byte_level(special=["<think>"])[0])
    assert vocabulary.encode("<think>hi") == [256, *b"hi"]
    assert vocabulary.decode([256, *"猫".encode()]) == "<think>猫"


def test_takes_a_compiled_tokenizer():
    tokenizer, _ = byte_level()
    if not hasattr(tokenizer, "compile"):
        pytest.skip("tokenizers before 1.0 compiles nothing")
    assert Vocabulary(tokenizer.compile()).encode("hi") == [*b"hi"]


def test_truncation_and_padding_are_ignored_and_left_as_they_were():
    tokenizer, _ = byte_level(
        truncation={"direction": "Right", "max_length": 2, "strategy": "LongestFirst", "stride": 0},
        padding={
            "strategy": {"Fixed": 9},
            "direction": "Right",
            "pad_id": 0,
            "pad_type_id": 0,
            "pad_token": "Ā",
        },
    )
    assert Vocabulary(tokenizer).encode("hello") == [*b"hello"]
    assert tokenizer.truncation is not None


def test_pieces_keep_their_leading_space():
    tokenizer, ids = byte_fallback([" a", " ", "b", b"\xe7"])
    assert Vocabulary(tokenizer).pieces(ids) == [" a", " ", "b", BROKEN]


def test_refuses_what_is_no_tokenizer():
    with pytest.raises(ThinkwireError, match="not str"):
        Vocabulary("Qwen/Qwen3-0.6B")


def test_refuses_a_negative_id():
    with pytest.raises(ThinkwireError, match="Token ids"):
        Vocabulary(byte_level()[0]).decode([-100])
