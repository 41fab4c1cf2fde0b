"""Turn TeX into trees of MathML."""

import re
from html.parser import HTMLParser
from typing import Any

from math_core import LatexError, LatexToMathML

_MAX_DEPTH = 64
# Macros could nest a formula far deeper than its length allows.
_DEFINITION = re.compile(r"\\(?:\w*command|[egx]?def|let|Declare\w*)\b")
_OUTERMOST = re.compile(r"\s*\\begin\{(?:align|equation|gather|multline)\*?\}")
_BARE_PERCENT = re.compile(r"(?<!\\)%")
# The HTML in which the converter gives text its style, as for \textbf.
_TEXT_STYLES = ("b", "i", "em", "code", "span")
_BREAK_AFTER = frozenset("=≠≈≡<>≤≥→⇒⟹⇔+−±×÷⋅·")
_CONVERTER = LatexToMathML(fancy_error=False)


class _Tree(HTMLParser):
    """Not an XML parser, since the converter writes HTML's entities."""

    def __init__(self) -> None:
        super().__init__()
        self.open: list[list[Any]] = [[]]
        self.usable = True

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        # An equation reference would be a link, and its label an id that could collide with the page's.
        self.usable &= (tag.startswith("m") or tag in _TEXT_STYLES) and len(self.open) <= _MAX_DEPTH
        node = [tag, {name: value for name, value in attrs if name != "id"}]
        self.open[-1].append(node)
        self.open.append(node)

    def handle_endtag(self, tag: str) -> None:
        self.open.pop()

    def handle_data(self, data: str) -> None:
        self.open[-1].append(data)


def mathml_pieces(tex: str, *, display: bool) -> list[list[Any]] | None:
    """A formula as `math` elements, or None for TeX that is better shown as it was written.

    Browsers do not break a line inside such an element, so one ends wherever TeX could break a line.
    """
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
    if not tree.usable:
        return None
    attributes, children = {"displaystyle": str(display).lower()}, tree.open[0][0][2:]
    if len(children) == 1 and children[0][0] == "mrow" and children[0][1]:
        # A style such as \displaystyle puts one row around all that follows it.
        attributes, children = attributes | children[0][1], children[0][2:]
    pieces: list[list[Any]] = [["math", attributes]]
    for child in children:
        pieces[-1].append(child)
        is_binary = len(pieces[-1]) > 3 and child[1].get("lspace") != "0"
        if is_binary and child[0] == "mo" and "".join(child[2:]) in _BREAK_AFTER:
            # The empty row stands for the right operand, so the operator keeps its spacing.
            pieces[-1].append(["mrow", {}])
            pieces.append(["math", attributes])
    return pieces
