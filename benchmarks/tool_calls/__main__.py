"""Whether the parser of tool calls takes linear time, and what it adds to prose.

Run `python -m benchmarks.tool_calls`. Each text is parsed at 1 MB and at an eighth of that, whole and in
pieces of four characters. Growth is the ratio of the two costs of a character: 1 is linear, 8 quadratic.
"""

import json
import time
from collections.abc import Callable

from thinkwire.profiles.formats import FORMATS
from thinkwire.profiles.tool_syntaxes import TOOL_SYNTAXES
from thinkwire.reasoning.separate.splitter import Machine
from thinkwire.reasoning.tool_calls.events import ToolCall
from thinkwire.reasoning.tool_calls.parser import CallParser
from thinkwire.reasoning.tool_calls.render import render_calls
from thinkwire.reasoning.tool_calls.rules import Rules

SIZE = 2**20
TOOLS = [{"name": "write", "parameters": {"properties": {"text": {"type": "string"}}}}]
LINE = 'A line of <b>"text"</b> with a \\ in it.\n'
HERMES = '<tool_call>{"name": "write", "arguments": '
XML = "<tool_call>\n<function=write>\n<parameter=text>\n"
# What each text starts with, and what it then repeats.
HOSTILE = {
    "starts of markers": ("", "<tool_cal<|<｜DSML[TOOL_"),
    "markers with no call": ("", "<tool_call><｜DSML｜tool_calls><|channel|>[TOOL_CALLS] "),
    "markers and long gaps": ("", "<tool_call>" + " " * 127),
    "markers and long names": ("", "<|start|>assistant to=" + "a" * 127),
    "whitespace": ("a", "\n "),
    "quotes and fences": (XML + "</parameter></function>", "`\"'~~~\n```a\n<function=write></function>"),
    "calls": ("", HERMES + "{}}</tool_call>\n"),
    "malformed calls": ("", HERMES + "{x</tool_call>\n"),
    "calls with no marker": ("[", "write(), "),
    "closers in a value": (XML, "</parameter>\n</function"),
    "calls in a value": (XML, XML),
    "parameters": (XML, "1\n</parameter>\n<parameter=n>\n"),
    "escapes": (HERMES + '{"text": "', "\\ud83d\\ude00\n"),
    "numbers": (HERMES + '{"n": [', "1, "),
    "one number": (HERMES + '{"n": ', "1"),
    "nesting": (HERMES + '{"n": ' + "[" * 125, "[], "),
}


def cut(text: str, size: int) -> list[str]:
    return [text[at : at + size] for at in range(0, len(text), size)]


def seconds(pieces: list[str], calls: int | None) -> float:
    parser, start = CallParser(Rules(TOOLS)), time.process_time()
    for piece in pieces:
        parser.feed(piece)
    found = len(parser.finish().calls)
    assert calls in (None, found)
    return time.process_time() - start


def measure(name: str, text_of: Callable[[int], str], calls: int | None = None) -> None:
    small, large = text_of(SIZE // 8), text_of(SIZE)
    seconds([text_of(500)], calls)  # Patterns are compiled when they are first used.
    cells = []
    for size in (len(large), 4):
        before, after = (seconds(cut(text, size), calls) / len(text) for text in (small, large))
        cells.append(f"{after * SIZE:.2f} | {after / before:.1f}")
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def prose() -> None:
    tokens = [f" {word}" for word in __doc__.split()] * 10_000
    costs = []
    for feed in (Machine(FORMATS["qwen3"], True).feed, CallParser(Rules(TOOLS)).feed):
        start = time.process_time()
        for token in tokens:
            feed(token)
        costs.append((time.process_time() - start) / len(tokens))
    print(
        f"\nA token of prose: {costs[1] * 1e6:.2f} µs, {costs[1] / costs[0]:.1f} times the splitter's cost."
    )


def main() -> None:
    print("| Text | Seconds, whole | Growth | Seconds, in pieces | Growth |\n|---|--:|--:|--:|--:|")
    for name, syntax in TOOL_SYNTAXES.items():

        def call(size: int, syntax=syntax) -> str:
            return render_calls(syntax, [ToolCall("write", json.dumps({"text": LINE * (size // len(LINE))}))])

        measure(f"`{name}`", call, calls=1)
    for name, (start, unit) in HOSTILE.items():
        measure(name, lambda size, start=start, unit=unit: start + unit * (size // len(unit)))
    prose()


if __name__ == "__main__":
    main()
