"""Match a schema's `pattern` at a bounded cost. One that would cost more is not checked."""

import re
from functools import lru_cache
from typing import Any

_MAX_PATTERN_CHARS = 2048
# Matching takes up to the compiled size times the string's length, so a longer string allows a smaller size.
_BYTES_BY_CHARS = {2**10: 2**20, 2**13: 2**17, 2**16: 2**14, 2**18: 2**12}
# Lookaround and backreferences need an engine that backtracks, and compile each part on its own.
_BACKTRACKED_CHARS, _BACKTRACKED_BYTES, _BACKTRACK_LIMIT = 512, 2**14, 10_000
# Escapes, classes and kinds of group, in all of which the dialects of regular expressions differ.
_DIALECT = re.compile(r"\\.(?:\{[^{}]*\})?|\[(?:[^\]\\]|\\.)*+\]|(?<=\()\?(?:P?<\w+>|<?[=!]|[a-z-]*:?)", re.S)


def check_syntax(pattern: Any) -> None:
    """Raise ValueError for what is a regular expression in no dialect."""
    if not isinstance(pattern, str):
        raise ValueError("a pattern must be a string")
    if len(pattern) <= _MAX_PATTERN_CHARS:
        outline = _DIALECT.sub("x", pattern)
        try:
            re.compile(outline.replace("[", "("))
        except (re.error, OverflowError, RecursionError):
            raise ValueError(f"{pattern} is not a regular expression") from None


def fails(pattern: str, text: str) -> bool:
    """Whether the text is known not to match."""
    size = next((size for chars, size in _BYTES_BY_CHARS.items() if len(text) <= chars), None)
    if not size or len(pattern) > _MAX_PATTERN_CHARS:
        return False
    compiled = _compiled(pattern, size)
    if not compiled and len(text) <= _BACKTRACKED_CHARS:
        compiled = _compiled(pattern, None)
    if not compiled or compiled.is_valid(text):
        return False
    # The engine also says no when it has given up on backtracking.
    return all(error.kind.name == "pattern" for error in compiled.iter_errors(text))


@lru_cache(64)
def _compiled(pattern: str, size: int | None) -> Any:
    """In linear time and within this size, or with backtracking for None."""
    from jsonschema_rs import FancyRegexOptions, RegexOptions, validator_for

    options = (
        RegexOptions(size_limit=size, dfa_size_limit=2**17)
        if size
        else FancyRegexOptions(_BACKTRACK_LIMIT, size_limit=_BACKTRACKED_BYTES, dfa_size_limit=2**14)
    )
    try:
        return validator_for({"pattern": pattern}, pattern_options=options)
    except ValueError:
        return None
