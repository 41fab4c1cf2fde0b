"""`thinkwire split`: separate the thinking in a text, or in JSON Lines of saved replies."""

import argparse
import json
import os
import re
import sys
from codecs import BOM_UTF8
from collections.abc import Generator, Iterable
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from tqdm import tqdm

from thinkwire._library import call_rules
from thinkwire.cli.flags import add_config_flag, add_format_flags, settings_from
from thinkwire.cli.split.json_lines import as_line, is_blank, parse_line
from thinkwire.cli.split.kind import kind_of
from thinkwire.cli.split.records import RecordSplitter
from thinkwire.cli.split.tools import load_tools
from thinkwire.cli.terminal import print_notice, printable
from thinkwire.core.errors import ConfigError, ThinkwireError
from thinkwire.profiles.formats import find_format
from thinkwire.tools.progress import progress_bar

_JSON_START = re.compile(r"""\s*(\[\s*[{"]|\{\s*["'])""")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", default="-", metavar="FILE", help="what to read (default: stdin)")
    parser.add_argument("--reasoning-parser", metavar="NAME", help="the format of the thinking")
    parser.add_argument(
        "--opened",
        action=argparse.BooleanOptionalAction,
        help="whether the prompt opened the thinking (default: read from each text)",
    )
    parser.add_argument(
        "--input",
        choices=("text", "jsonl"),
        help="what the input is (default: detected from its first lines)",
    )
    parser.add_argument("--field", metavar="NAME", help="the field of each record that has the reply")
    parser.add_argument(
        "--tokenizer", metavar="REPO_OR_PATH", help="add reasoning_tokens, counted with this tokenizer"
    )
    parser.add_argument(
        "--tools", type=Path, metavar="FILE", help="turn text that calls these tools into tool_calls"
    )
    add_format_flags(parser, "print JSON, as it always does", ("json",))
    add_config_flag(parser)


def run(args: argparse.Namespace) -> int:
    splitter = _splitter(args)
    name = "stdin" if args.file == "-" else args.file
    try:
        with _open(args.file) as source, closing(_lines_with_progress(source)) as lines:
            head: list[bytes] = []
            kind = args.input or kind_of(args.file, lines, head)
            if kind == "jsonl":
                return _split_lines(chain(head, lines), splitter, name, live=not source.seekable())
            result = _split_whole(b"".join(chain(head, lines)), splitter, name, is_text=kind == "text")
            sys.stdout.buffer.write(as_line(result))
            sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise ThinkwireError(f"Cannot split {name}: {error.strerror}.") from None
    return 0


def _splitter(args: argparse.Namespace) -> RecordSplitter:
    settings = settings_from(args)
    if not settings.reasoning_parser:
        raise ConfigError("Name the format of the thinking, as in --reasoning-parser deepseek_r1.")
    format = find_format(settings.reasoning_parser, extra=settings.formats)
    tools = load_tools(args.tools) if args.tools else []
    rules = call_rules(settings.reasoning_parser, format, tools, settings.tool_syntaxes)
    if not settings.tokenizer:
        return RecordSplitter(format, args.opened, rules, args.field)

    from thinkwire.upstreams.tokenizer_files import load_vocabulary

    vocabulary = load_vocabulary(settings.tokenizer)
    return RecordSplitter(format, args.opened, rules, args.field, lambda text: len(vocabulary.encode(text)))


def _open(file: str) -> BinaryIO:
    if file != "-":
        return Path(file).open("rb")
    if sys.stdin.isatty():
        print_notice("Reading stdin. End it with Ctrl-D, or name a file.")
    return sys.stdin.buffer


def _lines_with_progress(source: BinaryIO) -> Generator[bytes, None, None]:
    # Typed input, or records that scroll by on the terminal, would garble the bar.
    hidden = not sys.stderr.isatty() or sys.stdout.isatty() or source.isatty()
    size = os.fstat(source.fileno()).st_size if not hidden and source.seekable() else None
    with progress_bar(size, "B", hidden=hidden) as bar:
        for line in source:
            yield line
            bar.update(len(line))


def _split_whole(data: bytes, splitter: RecordSplitter, name: str, is_text: bool) -> Any:
    try:
        text = data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise ThinkwireError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    # An indented reply, or an array of replies, is one JSON document and not plain text.
    if not is_text and _JSON_START.match(text):
        try:
            return splitter.record(json.loads(text))
        except (ValueError, RecursionError) as error:
            raise ThinkwireError(
                f"{name} starts like JSON, but is neither one value nor JSON Lines ({error}). "
                "Pass --input jsonl or --input text."
            ) from None
    if splitter.field:
        raise ThinkwireError(f"--field needs JSON records, and {name} is a text.")
    return splitter.text(text)


def _split_lines(lines: Iterable[bytes], splitter: RecordSplitter, name: str, live: bool) -> int:
    """Write a line for each line. One that needs no change, or cannot be split, is copied."""
    output, on_screen = sys.stdout.buffer, sys.stdout.isatty()
    status = 0
    for number, line in enumerate(lines, 1):
        result = line.removeprefix(BOM_UTF8).rstrip(b"\r\n") + b"\n"
        try:
            if not is_blank(line) and (record := splitter.record(value := parse_line(line))) != value:
                result = as_line(record)
        except (ThinkwireError, RecursionError) as error:
            cause = error if isinstance(error, ThinkwireError) else "It is nested too deeply."
            with tqdm.external_write_mode(file=sys.stderr):
                print_notice(f"{name}, line {number}: {cause} The line is copied as it is.")
            status = 1
        output.write(printable(result.decode(errors="replace")).encode() if on_screen else result)
        if live or on_screen:
            output.flush()
    output.flush()
    return status
