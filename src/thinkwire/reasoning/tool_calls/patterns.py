"""Regular expressions of bounded length that can also tell whether more text may change the match."""

import re
from collections.abc import Iterable
from functools import cached_property

from thinkwire.profiles.tool_syntax import FIELD

MAX_GAP = 128
MAX_NAME = 128
_MAX_ANY = 64
_GROUP_NAME = re.compile(r"\(\?P<\w+>")


class Pattern:
    """`exact` is the expression itself, and `prefix` also matches any start of it that ends the text."""

    def __init__(self, exact: str, prefix: str) -> None:
        self.exact = exact
        self.prefix = prefix

    @cached_property
    def matcher(self) -> re.Pattern[str]:
        return re.compile(self.exact)

    @cached_property
    def undecided(self) -> re.Pattern[str]:
        """Matches where all the rest of the text is a start of the pattern."""
        return re.compile(rf"{self.prefix}\Z")


def literal(text: str) -> Pattern:
    return Pattern(re.escape(text), "".join(rf"(?:{re.escape(character)}|\Z)" for character in text))


def run(character: str, most: int, name: str | None = None, *, guard: str = "") -> Pattern:
    """From one to `most` of a class of characters."""
    body = f"{guard}{character}{{1,{most}}}"
    return Pattern(f"(?P<{name}>{body})" if name else body, rf"(?:{body}|\Z)")


def sequence(*parts: Pattern) -> Pattern:
    return Pattern("".join(part.exact for part in parts), "".join(part.prefix for part in parts))


def either(parts: Iterable[Pattern]) -> Pattern:
    """The first that matches. Their groups lose their names, which would repeat."""
    parts = list(parts) or [Pattern("(?!)", "(?!)")]
    exact = _GROUP_NAME.sub("(?:", "|".join(part.exact for part in parts))
    return Pattern(f"(?:{exact})", f"(?:{'|'.join(part.prefix for part in parts)})")


def optional(part: Pattern) -> Pattern:
    return Pattern(f"(?:{part.exact})?", f"(?:{part.prefix})?")


def ahead(*parts: Pattern) -> Pattern:
    """A lookahead, which must come last in its sequence."""
    part = either([sequence(*parts)])
    return Pattern(f"(?={part.exact})", part.prefix)


GAP = Pattern(*[rf"\s{{0,{MAX_GAP}}}+"] * 2)
END = Pattern(r"\Z", r"\Z")

_FIELDS = {
    "name": run(r"[\w.:/-]", MAX_NAME, "name"),
    "id": run(r"[\w.:-]", MAX_NAME, "id"),
    "index": run("[0-9]", 9, "index"),
    "number": run("[0-9]", 9, "number"),
    "key": run(r'[^\n<>"]', MAX_NAME, "key", guard=r"(?![/\s])"),
    "type": run(r"[a-z]", 16, "type"),
    "is_string": run(r"[a-z]", 5, "is_string"),
    # The start of a value, which is left to be read. Neither a tag nor an example's ellipsis is one.
    "value": Pattern(r"(?P<value>)(?=[^\s<…])(?!\.\.\.)", r"\.{0,2}"),
}


def template(text: str) -> Pattern:
    """What a syntax's template matches. Whitespace is free where it has some, and around fields and tags."""
    parts: list[Pattern] = []
    for place, piece in reversed(list(enumerate(FIELD.split(text)))):
        if place % 2 == 0:
            parts[:0] = [literal(word) for word in re.split(r"\s+|(?<=>)(?=<)", piece) if word]
        else:
            parts.insert(0, _until(parts[0]) if piece == "any" else _FIELDS[piece])
    return sequence(*[part for word in parts for part in (GAP, word)][1:])


def any_template(texts: Iterable[str]) -> Pattern:
    """The longest that matches."""
    return either(map(template, sorted(texts, key=lambda text: -len("".join(text.split())))))


def _until(stop: Pattern) -> Pattern:
    stop = either([stop])
    return Pattern(*(f"(?:(?!{end}).){{0,{_MAX_ANY}}}+" for end in (stop.exact, stop.prefix)))


def finder(markers: Iterable[str]) -> re.Pattern[str]:
    """Finds the next of `markers`, or the start of one that the text ends in."""
    markers = sorted(set(markers))
    initials = "".join(sorted({re.escape(marker[0]) for marker in markers}))
    # A class of characters at the start lets `re` pass over other text in its fastest loop.
    return re.compile(
        f"[{initials}](?<=(?={either(map(literal, markers)).prefix})(?s:.))" if markers else "(?!)"
    )
