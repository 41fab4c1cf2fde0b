"""Draw a sweep's score, tokens and latency by budget, as SVG."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from html import escape

from thinkwire.cli.sweep.report import advice, budget_name, title, verdict
from thinkwire.tools.sweep.summary import Summary

Series = dict[str, Sequence[float | None]]

_LEFT, _TOP, _HEIGHT, _GUTTER = 64, 92, 220, 64
_STEP, _MIN_WIDTH = 64, 280
_COLORS = ("#0072b2", "#d55e00")
_CHOSEN = "#e3f3ea"


def plot(summary: Summary) -> str:
    rows = summary.rows
    panels: dict[str, Series] = {
        f"{summary.measure.capitalize()}, % with 95% interval": {"": [row.score for row in rows]},
        "Mean tokens": {
            "thinking": [row.thinking_tokens for row in rows],
            "total": [row.total_tokens for row in rows],
        },
        "Seconds": {"median": [row.median_seconds for row in rows], "p90": [row.p90_seconds for row in rows]},
    }
    panel_width = max(_MIN_WIDTH, _STEP * len(rows))
    shapes = [_text(_LEFT, 34, title(summary), 'font-size="17" font-weight="bold"')]
    for index, (name, series) in enumerate(panels.items()):
        shapes += [
            f'<g transform="translate({_LEFT + index * (panel_width + _GUTTER)} {_TOP})">',
            *_panel(summary, name, series, panel_width, is_score=index == 0),
            "</g>",
        ]
    y = _TOP + _HEIGHT + 76
    for line in (
        line
        for text in [*verdict(summary), *advice(summary), *summary.notes]
        for line in textwrap.wrap(text, 130)
    ):
        shapes.append(_text(_LEFT, y, line, 'font-size="13"'))
        y += 20
    width = _LEFT + len(panels) * (panel_width + _GUTTER) - _GUTTER // 2
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{y}" viewBox="0 0 {width} {y}"'
            ' font-family="sans-serif" font-size="12" fill="#222">',
            f"<title>{_escaped(title(summary))}</title>",
            f'<rect width="{width}" height="{y}" fill="#fff"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def _panel(summary: Summary, name: str, series: Series, width: int, is_score: bool) -> Iterator[str]:
    """Budgets are evenly spaced, since 0 and no limit have no place on one scale."""
    rows = summary.rows
    step = width / len(rows)
    xs = [step * (index + 0.5) for index in range(len(rows))]
    ticks = _ticks(100 if is_score else max(value or 0 for values in series.values() for value in values))

    def y(value: float) -> float:
        return _HEIGHT * (1 - value / ticks[-1])

    yield _text(0, -16, name, 'font-size="13" font-weight="bold"')
    yield _text(width / 2, _HEIGHT + 40, "thinking budget, tokens", 'text-anchor="middle" fill="#666"')
    for x, row in zip(xs, rows, strict=True):
        if summary.policy and row.budget == summary.policy.budget:
            yield f'<rect x="{x - step / 2:.1f}" width="{step:.1f}" height="{_HEIGHT}" fill="{_CHOSEN}"/>'
        yield _text(x, _HEIGHT + 20, budget_name(row.budget), 'text-anchor="middle"')
    for tick in ticks:
        yield f'<path d="M0 {y(tick):.1f}H{width}" stroke="#ddd"/>'
        yield _text(-8, y(tick) + 4, f"{tick:g}", 'text-anchor="end" fill="#666"')
    for x, row in zip(xs, rows if is_score else [], strict=False):
        low, high = map(y, row.score_interval)
        yield f'<path d="M{x - 4:.1f} {low:.1f}h8h-4V{high:.1f}h-4h8" stroke="{_COLORS[0]}" fill="none"/>'
    for index, ((label, values), color) in enumerate(zip(series.items(), _COLORS, strict=False)):
        points = [(x, y(value)) for x, value in zip(xs, values, strict=True) if value is not None]
        # An early stop is not a budget, so its point is not on the line.
        line = " ".join("{:.1f},{:.1f}".format(*at) for at in points if at[0] < step * len(summary.budgets))
        yield f'<polyline points="{line}" stroke="{color}" stroke-width="2" fill="none"/>'
        for x, height in points:
            yield f'<circle cx="{x:.1f}" cy="{height:.1f}" r="3.5" fill="{color}"/>'
        if label:
            yield _text(width - 120 + 76 * index, -16, f"● {label}", f'fill="{color}"')


def _ticks(largest: float) -> list[float]:
    """At most five round steps from 0 that reach the largest value."""
    largest = largest or 1
    unit = 10.0 ** math.floor(math.log10(largest / 5))
    step = next(unit * times for times in (1, 2, 5, 10) if unit * times * 5 >= largest)
    return [step * index for index in range(math.ceil(largest / step) + 1)]


def _text(x: float, y: float, text: str, style: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{_escaped(text)}</text>'


def _escaped(text: str) -> str:
    """Escape for XML, dropping unprintable characters, some of which XML cannot represent."""
    return escape("".join(filter(str.isprintable, text)))
