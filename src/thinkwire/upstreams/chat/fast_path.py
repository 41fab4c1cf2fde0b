"""The fast path for the commonest chunk: one piece of text and its token count, with no other field.

Decoding it to a struct is several times cheaper than to dicts. Any other field or type fails the decoding,
and that chunk takes the general path.
"""

from typing import Annotated

from msgspec import Meta, Raw, Struct, json

_NULL = Raw(b"null")


class _Strict(Struct, gc=False, forbid_unknown_fields=True):
    pass


class _Message(_Strict):
    role: str | None = None
    content: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    tool_calls: None = None


class _Token(Struct, gc=False):
    token: str


class Logprobs(Struct, gc=False):
    """Only the tokens are read. Ollama reports its token count this way."""

    content: list[_Token]


class Timings(Struct, gc=False):
    """Only llama.cpp's running total of tokens is read."""

    predicted_n: Annotated[int, Meta(ge=0, lt=2**31)]


# msgspec matches fields fastest when they are declared in the order that engines write them.
class _Choice(_Strict, kw_only=True):
    index: int = 0
    delta: _Message
    logprobs: Logprobs | None = None
    finish_reason: None = None
    token_ids: list[Annotated[int, Meta(ge=0, lt=2**32)]] | None = None
    matched_stop: None = None


class TextChunk(_Strict, kw_only=True):
    # These are the same in every chunk, so they are not decoded again.
    id: Raw = _NULL
    object: Raw = _NULL
    created: Raw = _NULL
    model: Raw = _NULL
    choices: tuple[_Choice]
    system_fingerprint: Raw = _NULL
    usage: None = None
    timings: Timings | None = None


decode_text_chunk = json.Decoder(TextChunk).decode
