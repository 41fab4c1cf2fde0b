"""CommonMark with tables, changed only where it would drop characters that a model meant."""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline, emphasis

from thinkwire.server.markdown import tex

# Stands for a bar that is no border of a table's cell while the text is parsed. It is a Unicode noncharacter.
BAR = "\ufdd0"
# The parser drops what is nested a little deeper than this.
MAX_LEVEL = 24

_OPERAND = re.compile(r"[A-Za-z0-9)\]}^]")
_VERBATIM = re.compile(r"__[a-z][a-z0-9_]{0,40}__|\\\\")
_BORDER = re.compile(r"(?<!\\)\|")
_DELIMITER_ROW = re.compile(r"[-|:> \t]+")
_SPAN = re.compile(f"{tex.CODE_SPAN}|{tex.FORMULA.pattern}")


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("http://", "https://", "mailto:"))


def _verbatim(state: StateInline, silent: bool) -> bool:
    """Keep a name such as `__init__`, and two backslashes, which are TeX's line break or begin a path."""
    if not (found := _VERBATIM.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.pending += found[0]
    state.pos = found.end()
    return True


def _emphasis(state: StateInline, silent: bool) -> bool:
    """Nothing opens right after an operand, which keeps `2*3*4` and `(a)**2 + (b)**2` as they are.

    Stars next to punctuation count too, since Chinese and Japanese put no space beside it.
    """
    start, count = state.pos, len(state.delimiters)
    if not emphasis.tokenize(state, silent):
        return False
    before, after = state.src[start - 1 : start].strip(), state.src[state.pos : state.pos + 1].strip()
    is_star = state.src[start] == "*"
    for run in state.delimiters[count:]:
        run.open = (run.open or (is_star and bool(after) and not before.isascii())) and not _OPERAND.match(
            before
        )
        run.close = run.close or (is_star and bool(before) and not after.isascii())
    return True


def with_bars_hidden(text: str) -> str:
    """Hide the bars in formulas and code, as in `$|x|$`, and those past a table's last column.

    A table would be split at the first kind, and would drop the text after the second.
    """
    lines, columns = text.split("\n"), 0
    for number, line in enumerate(lines):
        if not line.strip():
            columns = 0
        elif "|" in line and _DELIMITER_ROW.fullmatch(line):
            columns = len(re.findall("-+", line))
        elif "|" in line:
            line = _SPAN.sub(_span_with_bars_hidden, line)
            if columns:
                row, border = (line.rstrip()[:-1], "|") if line.rstrip().endswith("|") else (line, "")
                borders = columns - 1 + row.lstrip("> \t").startswith("|")
                cells = _BORDER.split(row)
                if len(cells) > borders + 1:
                    line = "|".join([*cells[:borders], BAR.join(cells[borders:])]) + border
            lines[number] = line
    return "\n".join(lines)


def _span_with_bars_hidden(span: re.Match[str]) -> str:
    if span[0].startswith("`"):
        return _BORDER.sub(BAR, span[0])
    # In "| In $ | Out $ |", the dollars are in two cells.
    return span[0] if span[0].startswith("$ ") and " | " in span[0] else span[0].replace("|", BAR)


# A link reference definition is not shown, and "[Answer]: 42" is one.
PARSER = _Parser("js-default", {"maxNesting": MAX_LEVEL + 4}).disable("reference")
PARSER.inline.ruler.before("escape", "tex", tex.formula)
PARSER.inline.ruler.before("escape", "verbatim", _verbatim)
PARSER.inline.ruler.at("emphasis", _emphasis)
PARSER.block.ruler.before("lheading", "tex", tex.formula_lines, {"alt": ["paragraph"]})
