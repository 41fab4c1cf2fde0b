"""Measure the loop detector: loops caught, how soon, false alarms, and its cost."""

import argparse
import bisect
import statistics
import time
import tracemalloc
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from benchmarks.loops.generate import generations
from benchmarks.loops.label import Loop, find_loop
from thinkwire.reasoning.cap.loops import LoopDetector, RepeatDetector

HALVES = {"tuning": {0}, "held-out": {1}, "both": {0, 1}}
RULES = {"break_loops": LoopDetector, "default": RepeatDetector}
CHARACTERS_A_TOKEN = 4  # For texts whose tokens are not known.


@dataclass(frozen=True)
class Outcome:
    name: str
    text: str
    loop: Loop | None
    alarm: int | None  # Characters read when the detector fired.
    tokens: int  # From the start of the loop to the alarm.
    seconds: float

    @property
    def repeat(self) -> int:
        """The repeat in which the alarm came; the first saying is the first repeat."""
        return bisect.bisect_left(self.loop.repeat_ends, self.alarm) + 1


def watch(name: str, tokens: list[str], rule: str, may_loop: bool) -> Outcome:
    text, detector = "".join(tokens), RULES[rule]()
    began = time.process_time()
    fired = next((index for index, token in enumerate(tokens) if detector.feed(token)), None)
    seconds = time.process_time() - began
    loop = find_loop(text) if may_loop else None
    if fired is None:
        return Outcome(name, text, loop, None, 0, seconds)
    ends = list(accumulate(map(len, tokens)))
    before = bisect.bisect_right(ends, loop.start) if loop else 0
    return Outcome(name, text, loop, ends[fired], max(0, fired + 1 - before), seconds)


def pieces(text: str) -> list[str]:
    return [text[start : start + CHARACTERS_A_TOKEN] for start in range(0, len(text), CHARACTERS_A_TOKEN)]


def in_half(text: str, half: str) -> bool:
    return zlib.crc32(text.encode()) % 2 in HALVES[half]


def watch_folder(folder: Path, half: str, rule: str, may_loop: bool) -> list[Outcome]:
    texts = {path: path.read_text("utf-8", "replace") for path in sorted(folder.rglob("*")) if path.is_file()}
    return [
        watch(str(path), pieces(text), rule, may_loop) for path, text in texts.items() if in_half(text, half)
    ]


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|")


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def median_and_most(values: Iterable[int]) -> str:
    ordered = sorted(values)
    return f"{statistics.median_low(ordered)} / {ordered[-1]}" if ordered else "-"


def report_loops(sources: dict[str, list[Outcome]]) -> None:
    heading("Source", "Kind", "Loops", "Caught", "Within 4 repeats", "Repeats, median / most", "Tokens, same")
    for source, outcomes in sources.items():
        for kind, exact in ("word for word", True), ("numbers change", False):
            if loops := [each for each in outcomes if each.loop and each.loop.exact == exact]:
                caught = [each for each in loops if each.alarm]
                soon = sum(each.repeat <= 4 for each in caught)
                shares = (f"{count} ({count / len(loops):.0%})" for count in (len(caught), soon))
                repeats = median_and_most(each.repeat for each in caught)
                row(
                    source,
                    kind,
                    len(loops),
                    *shares,
                    repeats,
                    median_and_most(each.tokens for each in caught),
                )


def report_alarms(sources: dict[str, list[Outcome]]) -> None:
    heading("Source", "Texts", "Characters", "Alarms")
    sound = {source: [each for each in outcomes if not each.loop] for source, outcomes in sources.items()}
    sound["All"] = [each for outcomes in sound.values() for each in outcomes]
    for source, outcomes in sound.items():
        size = sum(len(each.text) for each in outcomes)
        row(source, len(outcomes), f"{size:,}", sum(bool(each.alarm) for each in outcomes))


def report_cost(outcomes: list[Outcome], rule: str) -> None:
    tokens = sum(each.alarm or len(each.text) for each in outcomes) / CHARACTERS_A_TOKEN
    longest = pieces(max((each.text for each in outcomes if not each.alarm), key=len, default=""))
    tracemalloc.start()
    detector = RULES[rule]()
    for piece in longest:
        detector.feed(piece)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    cost = sum(each.seconds for each in outcomes) / tokens * 1e6
    print(f"\n{cost:.1f} µs of CPU a token; {held / 1000:.0f} KB held after the longest text.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    folders = {"nargs": "+", "type": Path, "default": [], "metavar": "FOLDER"}
    parser.add_argument("--texts", **folders, help="texts that are not loops, one a file")
    parser.add_argument("--thinking", **folders, help="models' thinking, of which a few may end in a loop")
    parser.add_argument("--greedy", **folders, help="greedy generations, of which only the loops count")
    parser.add_argument(
        "--generate", type=float, default=450, metavar="SECONDS", help="0 uses the cache only"
    )
    parser.add_argument("--rule", choices=RULES, default="break_loops")
    parser.add_argument("--half", choices=HALVES, default="held-out")
    parser.add_argument("--show", action="store_true", help="print each miss and each false alarm")
    args = parser.parse_args()
    for folder in *args.texts, *args.thinking, *args.greedy:
        if not folder.is_dir():
            parser.error(f"{folder} is not a folder")

    own = [tokens for tokens in generations(args.generate) if in_half("".join(tokens), args.half)]
    greedy = {"SmolLM2-135M": [watch("SmolLM2", tokens, args.rule, may_loop=all(tokens)) for tokens in own]}
    greedy |= {
        folder.name: watch_folder(folder, args.half, args.rule, may_loop=True) for folder in args.greedy
    }
    thinking = {
        folder.name: watch_folder(folder, args.half, args.rule, may_loop=True) for folder in args.thinking
    }
    sound = thinking | {
        folder.name: watch_folder(folder, args.half, args.rule, may_loop=False) for folder in args.texts
    }

    report_loops(greedy | thinking)
    if everything := [each for outcomes in sound.values() for each in outcomes]:
        report_alarms(sound)
        report_cost(everything, args.rule)
    if args.show:
        loops = [each for outcomes in (greedy | thinking).values() for each in outcomes if each.loop]
        for each in loops:
            if not each.alarm:
                print(f"Missed: {each.name}: {len(each.text) - each.loop.start} long: {each.text[-160:]!r}")
        for each in everything:
            if each.alarm and not each.loop:
                print(f"Alarm: {each.name} at {each.alarm}: {each.text[: each.alarm][-240:]!r}")


if __name__ == "__main__":
    main()
