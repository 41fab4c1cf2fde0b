"""Turn TeX into a tree of MathML, from which the web page builds nodes without parsing markup."""

import re
from html.parser import HTMLParser
from typing import Any

from math_core import LatexError, LatexToMathML

_MAX_DEPTH = 64
# Macros could nest a formula far deeper than its length allows.
_DEFINITION = re.compile(r"\\(?:\w*command|[egx]?def|let|Declare\w*)\b")
_OUTERMOST = re.compile(r"\s*\\begin\{(?:align|equation|gather|multline)\*?\}")
_BARE_PERCENT = re.compile(r"(?<!\\)%")
_CONVERTER = LatexToMathML(fancy_error=False)


class _Tree(HTMLParser):
    """Not an XML parser, since the converter writes HTML's entities."""

    def __init__(self) -> None:
        super().__init__()
        self.open: list[list[Any]] = [[]]
        self.usable = True

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        # An equation reference would be a link, and its label an id that could collide with the page's.
        self.usable &= tag.startswith("m") and len(self.open) <= _MAX_DEPTH
        node = [tag, {name: value for name, value in attrs if name != "id"}]
        self.open[-1].append(node)
        self.open.append(node)

    def handle_endtag(self, tag: str) -> None:
        self.open.pop()

    def handle_data(self, data: str) -> None:
        self.open[-1].append(data)


def mathml_tree(tex: str, *, display: bool) -> list[Any] | None:
    """`[tag, attributes, *children]`, or None for TeX that is better shown as it was written."""
    if _DEFINITION.search(tex):
        return None
    # TeX would drop the rest of the line after a %, and a line break outside an environment.
    tex = _BARE_PERCENT.sub(r"\\%", tex)
    if "\\\\" in tex and not _OUTERMOST.match(tex):
        tex = rf"\begin{{gathered}}{tex}\end{{gathered}}"
    tree = _Tree()
    try:
        tree.feed(_CONVERTER.convert_with_local_state(tex, displaystyle=display))
    except LatexError:
        return None
    return tree.open[0][0] if tree.usable else None
