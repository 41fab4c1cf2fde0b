"""Find the TeX in a model's Markdown, as rules for markdown-it. Models use all of TeX's delimiters."""

import re

from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

MAX_LENGTH = 2000

_BODY = rf"(?:[^$`\\\n]|\\.){{1,{MAX_LENGTH}}}+"
_BRACES = r"\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+\}"
# Each kind ends at its own next opener, so the cost of a scan is linear.
_KINDS = (
    r"\$\$(?:[^$\\]|\\[\s\S])++\$\$",
    r"\\\((?:[^\\]|\\[^()])++\\\)",
    r"\\\[(?:[^\\]|\\[^\[\]])++\\\]",
    r"\\begin\{(?P<environment>[a-z]{1,20}\*?)\}"
    rf"(?:(?!\\begin\{{(?P=environment)\}})[\s\S]){{1,{MAX_LENGTH}}}?\\end\{{(?P=environment)\}}",
    # Models write these commands in prose too.
    rf"\\(?:boxed|text|textbf|textit|emph){_BRACES}",
    # Prices and shell variables have dollars too: "$5 or $6", "5 $ or 6 $", "$HOME/$USER". So a formula
    # touches no word, except for an ending as in "$n$th", or if only TeX looks like it, as in "5$\times$3".
    rf"(?<![A-Za-z0-9$])\$(?![\s,.;:)]|\{{\w){_BODY}(?:(?<![\s(*/])|(?<=[\^_]\*))\$"
    r"(?:(?![A-Za-z0-9_{(])|(?<=[\w})]\$)(?=(?:st|nd|rd|th|s)\b))",
    rf"\$(?=\\[A-Za-z]|[^\s$]{{0,20}}\^){_BODY}(?<=[\w}}])\$",
    rf"(?<![A-Za-z0-9$])(?<!\d )\$ {_BODY}(?<= )\$(?!\w| \d)",
)
FORMULA = re.compile("|".join(_KINDS))
CODE_SPAN = r"`[^`]*`"
_OPENER = re.compile(
    rf"{FORMULA.pattern}|{CODE_SPAN}|\\[\\$]|(?P<opener>\$\$(?!\$)|\\\[|\\begin\{{[a-z]{{1,20}}\*?\}})|\$+"
)
_DELIMITER = re.compile(r"(?:\$\$?|\\[\[(])?")
_DISPLAY = ("$$", "\\[", "\\begin")


def without_delimiters(source: str) -> str:
    size = len(found[0]) if (found := _DELIMITER.match(source)) else 0
    return source[size : len(source) - size]


def is_display(source: str) -> bool:
    return source.startswith(_DISPLAY)


def formula(state: StateInline, silent: bool) -> bool:
    if state.src[state.pos] not in "$\\" or not (found := FORMULA.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.push("tex", "span", 0).content = found[0]
    state.pos = found.end()
    return True


def formula_lines(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Keep the lines of a display formula in one paragraph, though they look like a list or a heading."""
    last, rest = start, _line(state, start)
    while opener := next((found for found in _OPENER.finditer(rest) if found["opener"]), None):
        if not (closed := _closing_line(state, last, end, opener)):
            break
        last, rest = closed
    if last == start:
        return False
    if not silent:
        state.line = last + 1
        state.push("paragraph_open", "p", 1).map = [start, state.line]
        inline = state.push("inline", "", 0)
        inline.content, inline.children = (
            state.getLines(start, state.line, state.blkIndent, False).strip(),
            [],
        )
        state.push("paragraph_close", "p", -1)
    return True


def _closing_line(state: StateBlock, first: int, end: int, opener: re.Match[str]) -> tuple[int, str] | None:
    """The line that closes a formula, and the text after the closer. None if the opener is only text.

    A formula that is still open where the text ends is taken to go on, since more text may be on its way.
    """
    closer = opener[0].replace("[", "]").replace("begin", "end")
    begins_line = not opener.string[: opener.start()].strip()
    for number in range(first + 1, end):
        inside, found, rest = _line(state, number).partition(closer)
        is_too_long = state.bMarks[number] - state.bMarks[first] > MAX_LENGTH
        if is_too_long or (closer != opener[0] and opener[0] in inside):
            return None
        if found:
            return number, rest
        if not inside and not begins_line:
            return None
    return end - 1, ""


def _line(state: StateBlock, number: int) -> str:
    return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]]
