"""Tell JSON Lines from an input that is read whole: a text, or one JSON document."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from thinkwire.cli.split.json_lines import is_blank, parse_line
from thinkwire.cli.split.records import looks_like_reply
from thinkwire.core.errors import ThinkwireError

_LINES_TO_JUDGE = 9


def kind_of(file: str, lines: Iterator[bytes], head: list[bytes]) -> Literal["jsonl", "whole"]:
    """Detect the input's kind. The lines that this consumes are appended to `head`."""
    if Path(file).suffix.lower() in (".jsonl", ".ndjson"):
        return "jsonl"
    values = _first_values(lines, head)
    first = next(values, None)
    if looks_like_reply(first):
        return "jsonl"
    rest = list(values)
    if isinstance(first, dict | str):
        # Plain text may also start with a quotation or an object, so most other lines must be records.
        records = sum(isinstance(value, dict | str) for value in rest)
        return "jsonl" if 2 * records >= len(rest) else "whole"
    if 2 * sum(map(looks_like_reply, rest)) > len(rest):
        raise ThinkwireError(
            "The first line is not a record, but the next ones are. Pass --input jsonl or --input text."
        )
    return "whole"


def _first_values(lines: Iterator[bytes], head: list[bytes]) -> Iterator[Any]:
    """The JSON value of each of the first lines, or None."""
    judged = 0
    while judged < _LINES_TO_JUDGE and (line := next(lines, None)) is not None:
        head.append(line)
        if not is_blank(line):
            judged += 1
            try:
                yield parse_line(line)
            except ThinkwireError:
                yield None
