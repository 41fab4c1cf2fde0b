"""Turn an answer that is still arriving into trees, from which the web page builds its nodes.

A tree is a string of text, or `[tag, attributes, *children]`. So the page never parses markup.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode
from msgspec import Struct

from thinkwire.server.markdown import tex
from thinkwire.server.markdown.mathml import mathml_pieces
from thinkwire.server.markdown.parser import BAR, MAX_LEVEL, PARSER, with_bars_hidden

Tree = str | list[Any]

_URL = re.compile(r"(https?://[^\s<>()`*\"]{0,2000}[A-Za-z0-9_/#=])")
_SCROLLS = {"tabindex": 0}


class Rendered(Struct):
    """No later text can change the `settled` blocks, so their `lines` need not be sent again."""

    settled: list[Tree]
    lines: int
    open: list[Tree]


def render(text: str) -> Rendered:
    tokens = PARSER.parse(with_bars_hidden(text))
    if any(token.level > MAX_LEVEL for token in _with_children(tokens)):
        return Rendered([], 0, [["p", {}, text]])
    blocks = [(node.map[0], node) for node in SyntaxTreeNode(tokens).children if node.map]
    # A block is over once another has begun on a line that is complete.
    complete = text.count("\n")
    lines = max((line for line, _ in blocks if line < complete), default=0)
    settled = _trees(node for line, node in blocks if line < lines)
    return Rendered(settled, lines, _trees(node for line, node in blocks if line >= lines))


def _with_children(tokens: list[Token]) -> Iterator[Token]:
    for token in tokens:
        yield token
        yield from _with_children(token.children or [])


def _trees(nodes: Iterable[SyntaxTreeNode], *, in_link: bool = False) -> list[Tree]:
    trees: list[Tree] = []
    ends_line = False
    for node in nodes:
        if not (ends_line and node.type == "softbreak"):
            trees += _converted(node, in_link)
        ends_line = node.type == "tex" and tex.is_display(node.content)
    return trees


def _converted(node: SyntaxTreeNode, in_link: bool) -> list[Tree]:
    content = node.content.replace(BAR, "|")
    children = _trees(node.children, in_link=in_link or node.type in ("link", "image"))
    match node.type:
        case "text" | "text_special":
            parts = [content] if in_link else _URL.split(content)
            return [_link(part, [part]) if at % 2 else part for at, part in enumerate(parts) if part]
        case "inline":
            return children
        case "softbreak" | "hardbreak":
            return ["\n"]
        case "tex":
            return [_formula(content)]
        case "code_inline":
            return [["code", {}, content]]
        case "fence" | "code_block":
            return [["pre", _SCROLLS, ["code", {}, content.removesuffix("\n")]]]
        case "link" | "image":
            # An image becomes a link, so it loads only if the user follows it.
            url = str(node.attrs.get("href") or node.attrs.get("src") or "").replace("%EF%B7%90", "%7C")
            return [_link(url, children or [url])] if url else children
        case "heading":
            # The page's own headings take the first two levels.
            return [[f"h{min(int(node.tag[1]) + 2, 6)}", {}, *children]]
        case "table":
            return [["div", {"class": "scrolls", **_SCROLLS}, ["table", {}, *children]]]
        case _:
            return [[node.tag, node.attrs, *children]]


def _link(url: str, label: list[Tree]) -> Tree:
    return ["a", {"href": url, "title": url, "target": "_blank", "rel": "noopener noreferrer"}, *label]


def _formula(source: str) -> Tree:
    display = tex.is_display(source)
    pieces = len(source) <= tex.MAX_LENGTH and mathml_pieces(tex.without_delimiters(source), display=display)
    attributes = {"class": "tex display" if display else "tex", "title": source}
    return ["span", attributes, *pieces] if pieces else ["span", attributes, source]
