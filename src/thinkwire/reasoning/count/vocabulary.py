"""Give one interface to the tokenizers of `tokenizers`, before and after its 1.0, and of Transformers."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from thinkwire.core.errors import ThinkwireError

BROKEN = "\N{REPLACEMENT CHARACTER}"


class TokenError(ThinkwireError, ValueError):
    """A tokenizer or a token id cannot be used."""


class Vocabulary:
    """A tokenizer, reduced to what counting needs. Making one can be slow, so keep it."""

    def __init__(self, tokenizer: Any) -> None:
        # A fast Transformers tokenizer wraps one of `tokenizers`, whose decoding tidies no spaces away.
        tokenizer = getattr(tokenizer, "backend_tokenizer", tokenizer)
        if not hasattr(tokenizer, "decode") and hasattr(tokenizer, "compile"):
            tokenizer = tokenizer.compile()
        if not hasattr(tokenizer, "decode"):
            raise TokenError(
                f"Expected a tokenizer of `tokenizers` or Transformers, not {type(tokenizer).__name__}."
            )
        # A tokenizer file may ask for padding or truncation, and either would falsify a count.
        self._options: dict[str, Any] = {"add_special_tokens": False}
        if not hasattr(tokenizer, "no_truncation"):
            self._options.update(padding=None, truncation=None)
        elif tokenizer.truncation or tokenizer.padding:
            tokenizer = deepcopy(tokenizer)
            tokenizer.no_truncation()
            tokenizer.no_padding()
        self._tokenizer = tokenizer
        self._pieces: dict[int, str] = {}

    def encode(self, text: str) -> list[int]:
        """The ids of `text`, with no special tokens added. Other threads run meanwhile."""
        if not hasattr(self._tokenizer, "encode_batch"):
            return list(self._tokenizer.encode(text, add_special_tokens=False))
        # Before 1.0, only the batch call releases the GIL.
        ids: list[int] = self._tokenizer.encode_batch([text], **self._options)[0].ids
        return ids

    def decode(self, ids: Sequence[int]) -> str:
        """The text of `ids`, special tokens included."""
        try:
            text: str = self._tokenizer.decode(list(ids), skip_special_tokens=False)
        except (OverflowError, TypeError, ValueError) as error:
            raise TokenError(f"Token ids must be whole numbers in the vocabulary: {error}") from None
        return text

    def pieces(self, ids: Sequence[int]) -> list[str]:
        """Each token's text as it reads after another token, or `BROKEN` if it has part of a character."""
        for token in set(ids).difference(self._pieces):
            alone = self.decode([token])
            # SentencePiece drops the space that starts a text, so the token is read behind itself.
            self._pieces[token] = BROKEN if BROKEN in alone else self.decode([token, token])[len(alone) :]
        return [self._pieces[token] for token in ids]
