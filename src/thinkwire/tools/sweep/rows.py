"""Read a file of JSON or CSV as named values, each row with its line."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from thinkwire.core.errors import ThinkwireError

Row = tuple[int, dict[str, Any]]

_DELIMITERS = ",;\t|"
# A spreadsheet may have a title above its header.
_HEADER_WITHIN = 20
# What may stand between records: JSON Lines have line ends, and an array has brackets and commas.
_RECORD = re.compile(r"[^\s\[\],]")


class BadLine(ThinkwireError):
    """An error at one line of the prompts file."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")


class _Number(str):
    """A number of a JSON file, as it was written."""


def with_numbers(value: Any) -> Any:
    """A row's value with real numbers in it, for a part that is JSON itself, such as a tool's schema."""
    if isinstance(value, dict):
        return {key: with_numbers(one) for key, one in value.items()}
    if isinstance(value, list):
        return list(map(with_numbers, value))
    return json.loads(value) if isinstance(value, _Number) else value


def read_rows(path: Path, is_header: Callable[[list[str]], bool]) -> tuple[list[Row], str | None]:
    """The rows, and the delimiter if the file is a table. Numbers stay as they were written."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ThinkwireError(f"cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadLine(line, "this is not UTF-8 text. Save the file as JSON Lines or CSV in UTF-8.") from None
    if not text.strip():
        return [], None
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson") or text.lstrip().startswith(("{", "[")):
        return list(_json_rows(text)), None
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    # A file of one column has a header under any delimiter, and takes the first.
    headers = [header for delimiter in _DELIMITERS if (header := _header(text, delimiter, is_header))]
    if not headers:
        first = text.strip().splitlines()[0]
        raise ThinkwireError(
            f"has no header with a prompt column; it starts with {first[:80]!r}. "
            "Call the column `prompt`, or name it with --prompt-field."
        )
    delimiter, line, names = max(headers, key=lambda header: len(header[2]))
    return list(_table_rows(text, delimiter, line, names)), delimiter


def _json_rows(text: str) -> Iterator[Row]:
    decoder = json.JSONDecoder(parse_int=_Number, parse_float=_Number, parse_constant=lambda _: None)
    line, counted, end = 1, 0, 0
    while record := _RECORD.search(text, end):
        line += text.count("\n", counted, record.start())
        counted = record.start()
        try:
            value, end = decoder.raw_decode(text, record.start())
        except (json.JSONDecodeError, RecursionError) as error:
            raise BadLine(line, f"the record that starts here is not JSON ({error}).") from None
        if not isinstance(value, dict):
            raise BadLine(line, 'a record must be an object, such as {"prompt": "...", "expected": "..."}.')
        yield line, value


def _cells(lines: list[str], delimiter: str, first: int) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines[first - 1 :], delimiter=delimiter, skipinitialspace=True, strict=True)
    line = first
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = first + reader.line_num
    except csv.Error as error:
        raise BadLine(line, f"the quotes in this row do not pair up ({error}).") from None


def _header(
    text: str, delimiter: str, is_header: Callable[[list[str]], bool]
) -> tuple[str, int, list[str]] | None:
    for line, written in enumerate(text.split("\n", _HEADER_WITHIN)[:_HEADER_WITHIN], 1):
        cells = next(csv.reader([written], delimiter=delimiter, skipinitialspace=True), [])
        if is_header(names := [cell.strip() for cell in cells]):
            return delimiter, line, names
    return None


def _table_rows(text: str, delimiter: str, header_line: int, names: list[str]) -> Iterator[Row]:
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise BadLine(header_line, f"two columns are called {twice[0]!r}. Rename one.")
    for line, cells in _cells(list(io.StringIO(text)), delimiter, header_line + 1):
        if any(cells[len(names) :]):
            raise BadLine(
                line,
                f"the row has {len(cells)} cells, and the header {len(names)}. "
                f"Put quotes around a cell that has {delimiter!r} in it.",
            )
        # Joined files repeat their header.
        if any(cells) and cells != names:
            if any(names[len(cells) :]):
                raise BadLine(
                    line,
                    f"the row has {len(cells)} of the header's {len(names)} cells. "
                    "Delete it if it is not a prompt, or add the missing cells, which may be empty.",
                )
            yield line, {name: cell for name, cell in zip(names, cells, strict=False) if name}
