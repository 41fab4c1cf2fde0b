"""Draws the chat figures as an SVG: a panel for each measure, a dot for each gateway, on log scales."""

import math

from benchmarks.gateways.figures import REST, START, SUBJECT, Figures, figure
from benchmarks.gateways.peers import UNBATCHED

PANELS = ("paced chat", "burst chat", "short chat", "agent chat", REST, START)
WIDTH, ROW, LEFT, RIGHT = 420, 20, 100, 64
# It has its own ground, because a page's theme need not be the system's.
STYLE = """
svg { --ground: #fff; --ink: #1f2328; --faint: #59636e; --grid: #d8dee4; --ours: #0969da }
@media (prefers-color-scheme: dark) {
  svg { --ground: #0d1117; --ink: #e6edf3; --faint: #9198a1; --grid: #30363d; --ours: #58a6ff }
}
rect { fill: var(--ground) }
text { font: 12px system-ui, sans-serif; fill: var(--ink) }
line { stroke: var(--grid) }
circle, .tick { fill: var(--faint) }
.tick { font-size: 10px; text-anchor: middle }
.value { paint-order: stroke; stroke: var(--ground); stroke-width: 4px }
.title { font-size: 13px; font-weight: 600 }
.ours text, .ours circle { fill: var(--ours); font-weight: 600 }
"""


def panel(title: str, values: dict[str, float]) -> list[str]:
    low = math.floor(math.log10(min(values.values())))
    high = math.floor(math.log10(max(values.values()))) + 1
    bottom = 36 + ROW * len(values)

    def x(value: float) -> int:
        return round(LEFT + (math.log10(value) - low) / (high - low) * (WIDTH - LEFT - RIGHT))

    parts = [f'<text class="title" x="16" y="24">{title}</text>']
    for tick in (10**power for power in range(low, high + 1)):
        parts.append(f'<line x1="{x(tick)}" x2="{x(tick)}" y1="34" y2="{bottom}"/>')
        parts.append(f'<text class="tick" x="{x(tick)}" y="{bottom + 13}">{figure(tick)}</text>')
    for row, (name, value) in enumerate(values.items()):
        y = 46 + ROW * row
        parts.append(
            f'<g class="{"ours" if name == SUBJECT else "peer"}"><text x="16" y="{y + 4}">{name}</text>'
            f'<circle cx="{x(value)}" cy="{y}" r="4.5"/>'
            f'<text class="value" x="{x(value) + 9}" y="{y + 4}">{figure(value)}</text></g>'
        )
    return parts


def shown(figures: Figures, measure: str) -> list[str]:
    return [name for name in figures.samples if name != UNBATCHED.name or measure == "paced chat"]


def plot(figures: Figures, titles: dict[str, str]) -> str:
    panels = [
        panel(titles[measure.split()[0]], values)
        for measure in PANELS
        if (
            values := {
                name: one for name in shown(figures, measure) if (one := figures.middle(name, measure))
            }
        )
    ]
    each = 60 + ROW * len(figures.samples)
    width, height = 2 * WIDTH, each * math.ceil(len(panels) / 2) + 32
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" viewBox="0 0 {width} {height}">',
        f'<style>{STYLE}</style><rect width="{width}" height="{height}" rx="6"/>',
        f'<text x="16" y="{height - 12}">Chat API, medians. Log scales; further left is better.</text>',
    ]
    for index, drawn in enumerate(panels):
        parts += [f'<g transform="translate({index % 2 * WIDTH} {index // 2 * each})">', *drawn, "</g>"]
    return "\n".join([*parts, "</svg>\n"])
