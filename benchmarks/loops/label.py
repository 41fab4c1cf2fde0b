"""Label a finished text as a loop or not, with hindsight and without the detector's code or thresholds."""

import re
from dataclasses import dataclass

REPEATS = 4
CHARACTERS = 400


@dataclass(frozen=True)
class Loop:
    start: int
    exact: bool
    repeat_ends: list[int]


def find_loop(text: str) -> Loop | None:
    """The longest periodic ending, with all numbers taken as equal, if it is long enough to be a loop."""
    units = list(re.finditer(r"\d+|\D", text))[:-1]  # The last may be a number or a character cut short.
    length, period = _periodic_ending(["0" if unit[0].isdecimal() else unit[0] for unit in units])
    tail = units[len(units) - length :]
    if not tail or tail[-1].end() - tail[0].start() < CHARACTERS:
        return None
    # Constant numbers can have a longer period than their mask, as in "1, 2, 1, 2".
    exact_length, exact_period = _periodic_ending([unit[0] for unit in tail])
    if exact := 2 * exact_length > length:
        tail, period = tail[-exact_length:], exact_period
    return Loop(tail[0].start(), exact, [unit.end() for unit in tail[period - 1 :: period]])


def _periodic_ending(units: list[str]) -> tuple[int, int]:
    """Its length and period, from the Knuth-Morris-Pratt borders of the reversed text."""
    units = units[::-1]
    borders, border, best = [0], 0, (0, 0)
    for length, unit in enumerate(units[1:], 2):
        while border and unit != units[border]:
            border = borders[border - 1]
        border += unit == units[border]
        borders.append(border)
        if length >= REPEATS * (length - border):
            best = length, length - border
    return best
