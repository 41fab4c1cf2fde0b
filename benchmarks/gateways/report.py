"""Turns the figures into Markdown tables, and writes them and the plot into the manual."""

from dataclasses import dataclass

from benchmarks.gateways.apis import APIS
from benchmarks.gateways.delays import KINDS, PERCENTILES
from benchmarks.gateways.figures import BASELINE, REST, START, SUBJECT, Figures, figure
from benchmarks.gateways.peers import UNBATCHED
from benchmarks.gateways.plot import plot
from benchmarks.gateways.servers import ROOT
from benchmarks.gateways.workloads import VARIANTS, WORKLOADS

PAGE, PLOT = ROOT / "docs/measurements/performance.md", ROOT / "docs/images/performance.svg"
BEGIN, END = "<!-- figures: begin -->", "<!-- figures: end -->"
UNITS = {"chunk": "CPU µs per chunk", "request": "CPU µs per request", "stream": "KB per stream"}
TITLES = {
    name: f"{name}, {UNITS[workload.unit]}" for name, workload in WORKLOADS.items() if not workload.plain
}
TITLES |= {REST: "Memory at rest, MB", START: "Start to healthy, s"}


@dataclass(frozen=True)
class Target:
    """thinkwire's figure is at most `limit` times the peer's; with no peer, at most `limit`."""

    measure: str
    limit: float
    peer: str | None = BASELINE


TARGETS = (
    Target("paced", 1.3, "nginx"),
    Target("paced", 1, "vllm-router"),
    Target("burst", 1 / 200),
    Target("short", 1 / 25),
    Target("agent", 1 / 12),
    Target("open", 100, None),
    Target(REST, 1 / 5),
    Target(START, 1 / 15),
)


def ratio(value: float) -> str:
    return f"1/{figure(1 / value)}" if 0 < value < 1 else f"{figure(value)}×"


def table(head: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))


def verdict(figures: Figures, target: Target, api: str) -> str:
    on_api = target.measure in WORKLOADS
    measure = f"{target.measure} {api}" if on_api else target.measure
    value, mark = figures.middle(SUBJECT, measure), ""
    if value is None:
        return "failed" if measure in figures.samples.get(SUBJECT, {}) else "–"
    if target.peer:
        theirs = figures.middle(target.peer, measure)
        if theirs is None:
            theirs, mark = figures.middle(target.peer, f"{target.measure} chat"), " †"
        if not theirs:
            return "–"
        value /= theirs
    shown = ratio(value) if target.peer else figure(value)
    return f"{shown}, {'met' if value <= target.limit else '**missed**'}{mark}"


def targets_table(figures: Figures) -> str:
    rows = [
        [
            TITLES[target.measure],
            f"{ratio(target.limit)} {target.peer}'s" if target.peer else figure(target.limit),
            *(verdict(figures, target, api) for api in APIS),
        ]
        for target in TARGETS
    ]
    return table(["Measure", "Target, at most", *APIS], rows)


def variants_table(figures: Figures) -> str:
    def times(plain: str, variant: str) -> str:
        own, base = (figures.middle(SUBJECT, f"{name} chat") for name in (f"{plain}-{variant}", plain))
        return f"{figure(own / base)}×" if own and base else "–"

    rows = [[plain, *(times(plain, variant) for variant in VARIANTS)] for plain in ("paced", "burst")]
    return table(["A chunk's CPU, against the plain stream's", *VARIANTS], rows)


def delays_table(figures: Figures) -> str:
    def delay(gateway: str, kind: str, api: str) -> str:
        return " / ".join(f"{figures.middle(gateway, f'{kind} p{one} {api}'):,.1f}" for one in PERCENTILES)

    names = {UNBATCHED.name: f"{SUBJECT}, `stream_interval = 0`"}
    rows = [
        [names.get(who, who), api, cell(own[f"paced {api}"], cpu), *(delay(who, kind, api) for kind in KINDS)]
        for who, own in figures.samples.items()
        for api in APIS
        if (cpu := figures.middle(who, f"paced {api}"))
    ]
    caption = "On `paced`, a token's delay from the upstream's write to the client's read, in ms (p50 / p99):"
    return f"{caption}\n\n" + table(["Gateway", "API", UNITS["chunk"], *KINDS.values()], rows)


def cell(values: list[float] | None, middle: float | None) -> str:
    if not values:
        return "–" if values is None else "failed"
    return figure(middle) + (f" ({figure(min(values))}–{figure(max(values))})" if len(values) > 1 else "")


def samples_table(figures: Figures) -> str:
    rows, gateways = [], {who: own for who, own in figures.samples.items() if who != UNBATCHED.name}
    for name, title in TITLES.items():
        for api in APIS if name in WORKLOADS else [""]:
            measure = f"{name} {api}".strip()
            if name != "paced" and any(measure in own for own in gateways.values()):
                cells = [
                    cell(own.get(measure), figures.middle(who, measure)) for who, own in gateways.items()
                ]
                rows.append([title, api, *cells])
    return table(["Measure", "API", *(f"{name} {figures.versions[name]}" for name in gateways)], rows)


def tables(figures: Figures) -> str:
    targets = targets_table(figures)
    if "†" in targets:
        targets += "\n\n† Against the peer's chat figure, as it has none on this API."
    return (
        f"{targets}\n\n{delays_table(figures)}\n\n{variants_table(figures)}\n\n{samples_table(figures)}\n\n"
        "Medians, with the least and the most where there are several samples. A dash was not measured.\n"
        f"Hardware: {figures.hardware}."
    )


def write(figures: Figures) -> None:
    PLOT.parent.mkdir(exist_ok=True)
    PLOT.write_text(plot(figures, TITLES), "utf-8")
    page = PAGE.read_text("utf-8")
    before, after = page[: page.index(BEGIN)], page[page.index(END) :]
    image = f"![CPU time and memory of each gateway](../images/{PLOT.name})"
    PAGE.write_text(f"{before}{BEGIN}\n\n{image}\n\n{tables(figures)}\n\n{after}", "utf-8")
