"""Tell a marker that a model only mentions from one that it means, by the text around it."""

import re
from io import StringIO

# Only the end of a longer line is read, so that many markers on one line take linear time.
_MAX_LINE = 8000
# Each pattern starts with a literal where it can, because `re` then finds that quickly in a long line.
# A quotation mark or a backtick after one of these characters closes something.
_CLOSING = r"""[A-Za-z0-9)\]}>.,;!?`'"\\]"""
_FENCE = re.compile(r"```+")
_CODE_SPAN = re.compile(r"(`(?<!``)`*+).+?(?<!`)\1(?!`)")
_OPEN_CODE = re.compile(rf"`(?<!{_CLOSING}`)`*+(?!\s)")
_OPEN_QUOTES = (" '", ' "', "('", '("', *"“‘«「『")
_STRING = re.compile(r'"(?<!\\")(?:[^"\\]|\\.)*+"')
_OPEN_STRING = re.compile(rf"\"(?<!{_CLOSING}\")(?!\s)|[(=]\s?r?'[^']*+\Z")
# A block quote, or a line of code that is indented and is no item of a list.
_QUOTED_LINE = re.compile(r"\s*+>|(?: {4}|\t)\s*+[^-*\d]")
_AFTER_WORD = re.compile(r"[\w,] ")
# A space that follows no sentence, an opening mark, a letter of a script that may need no spaces, or the
# number of a list's item.
_UNFINISHED = re.compile(
    r"(?:[^.!?…。！？:：] |[-+=|/\\,，、(\[{<（【]|(?:\A|\s)[*_~]++|<\w++>"
    r"|[^\W\x00-\x7f]|[\u0900-\u0963\u0e00-\u0e7f]|\A\s*+\d++\. )\Z"
)
_PUNCTUATION = tuple(",.;:)]，。、；：）」』”»")
# How many characters after a marker `continues_sentence` reads.
LOOKAHEAD = 2


def continues_sentence(after: str) -> bool:
    """Whether the text after a marker is the rest of a sentence, as in "</think> ends the block"."""
    if after.startswith(" "):
        return after[1:2].islower()
    # A word may start with a full stop, as ".gitignore" does.
    return after.startswith(_PUNCTUATION) and not (after[0] == "." and after[1:2].strip())


class Prose:
    """The text before a marker. `add` only stores it, since most outputs never ask about it."""

    def __init__(self) -> None:
        self._unread = StringIO()
        self.add = self._unread.write
        self._fenced = False
        # The line that is being written, and the last one before it that was not blank.
        self._line = self._previous = ""

    def is_quoting(self) -> bool:
        """Whether a marker would be in inline code, or straight after an opening quotation mark."""
        line = _CODE_SPAN.sub("x", _FENCE.sub("x", self._read()))
        return line.endswith(_OPEN_QUOTES) or bool(_OPEN_CODE.search(line))

    def is_naming(self) -> bool:
        """Whether a marker would be quoted, in a code fence, or the next word of a sentence."""
        line = self._read()
        return bool(_AFTER_WORD.match(line[-2:])) or self._fenced != _has_fence(line) or self.is_quoting()

    def is_unfinished(self) -> bool:
        """Whether a marker would be named, or anywhere else where no thought ends."""
        line = self._read()
        if line.strip() and (_UNFINISHED.search(line, max(len(line) - 32, 0)) or _QUOTED_LINE.match(line)):
            return True
        return self.is_naming() or bool(_OPEN_STRING.search(_STRING.sub("x", line)))

    def is_mentioning(self) -> bool:
        """Whether the text is unfinished, or ends in a colon that may introduce an example."""
        return self.is_unfinished() or (self._read().rstrip() or self._previous.rstrip()).endswith(
            (":", "：")
        )

    def _read(self) -> str:
        """Take in what was added, and return the current line."""
        *lines, line = (self._line + self._unread.getvalue()).split("\n")
        self._unread.truncate(self._unread.seek(0))
        for ended in filter(str.strip, lines):
            self._fenced ^= _has_fence(ended)
            self._previous = ended
        self._line = line[-_MAX_LINE:]
        return self._line


def _has_fence(line: str) -> bool:
    return len(_FENCE.findall(line)) % 2 == 1 or line.lstrip().startswith("~~~")
