"""Tell from the prose before a call whether it is quoted."""

import re

# This character takes the place of a call in the prose.
_CALL = "\ufffc"
_PARAGRAPH = r"\n[ \t\r]*+\n"
# What opens a quotation, and what ends it. A mark that is never closed lasts no longer than its paragraph.
_SPANS = (
    (r"(?<![\w.,!?)\]}\\])\"", rf"(?<!\\)\"|(?={_PARAGRAPH})"),
    (r"(?<![^\s(\[:=])'(?!\d)", r"'(?!\w)|(?=\n)"),
    *((opener, f"{closer}|(?={_PARAGRAPH})") for opener, closer in ("“”", "‘’", "«»", "「」", "『』")),
    ("„", f"[“”]|(?={_PARAGRAPH})"),
    (r"<code\b", f"</code>|(?={_PARAGRAPH})"),
    (r"<pre\b", f"</pre>|(?={_PARAGRAPH})"),
    # Thinking that was left in the answer.
    (r"(?<=\A\n)\s*+<think>", "</think>"),
    # A block quote, a table's row, and a list's item that starts with the call.
    (r"^[ \t]*+[>|]", r"(?=\n)"),
    (rf"^[ \t]*+(?:[-*+•]|\d{{1,3}}[.)])[ \t]++(?={_CALL})", r"(?=\n)"),
    (r"(?<=\S\n\n)(?:    |\t)", r"(?=\n(?![ \t\n]))"),
)
_OPENER = re.compile(
    r"(?:^[ \t]*+(?=~~~|`{3,}+[^`\n]*+\n)|(?<!`)(?=`{3,}+[\w+-]*+\r?\n))(?P<fence>`++|~++)"
    r"|(?P<code>(?<![\w`])`++|(?<!`)`++(?!\w))|" + "|".join(f"({opener})" for opener, _ in _SPANS),
    re.MULTILINE | re.ASCII,
)
_CLOSERS = [re.compile(closer, re.ASCII) for _, closer in _SPANS]
_IN_CODE = re.compile(f"`++|(?={_PARAGRAPH})")
_IN_FENCE = re.compile(
    rf"(?P<line>^[ \t]*+)?(?P<fence>`++|~++)(?:(?P<language>\w)|(?P<end>(?=[ \t\r]*+[\n{_CALL}])))?",
    re.MULTILINE,
)
_MID_SENTENCE = re.compile(r"(?:[\w,] |[(，]|[^\W\x00-\x7f])\Z")


def is_mid_sentence(prose: str) -> bool:
    return _MID_SENTENCE.search(prose[-2:]) is not None


class Quoting:
    """Follows Markdown's code and quotation marks through one output. Only a call makes it read the prose."""

    def __init__(self) -> None:
        self._before = "\n"
        self._closer: re.Pattern[str] | None = None
        self._backticks = ""
        # Models nest fences of one length, as in a README that has examples.
        self._fences: list[str] = []

    def quotes_call_after(self, prose: str) -> bool:
        """`prose` is all the text since the last call."""
        text, at = self._before + prose + _CALL, 1
        self._before = _CALL
        while found := (_IN_FENCE if self._fences else self._closer or _OPENER).search(text, at):
            at = found.end()
            if self._fences:
                self._follow_fence(found)
            elif self._closer:
                if self._closer is not _IN_CODE or found[0] in ("", self._backticks):
                    self._closer = None
            elif found["fence"]:
                self._fences.append(found["fence"])
            elif found["code"]:
                self._closer, self._backticks = _IN_CODE, found["code"]
            else:
                self._closer = _CLOSERS[(found.lastindex or 0) - _OPENER.groupindex["code"] - 1]
        return bool(self._fences or self._closer)

    def _follow_fence(self, found: re.Match[str]) -> None:
        if found["fence"].startswith(self._fences[-1]):
            if found["line"] is not None and found["language"]:
                self._fences.append(found["fence"])
            elif found["line"] is not None or found["end"] is not None:
                self._fences.pop()
