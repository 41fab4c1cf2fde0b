"""The raw samples of a run, kept as JSON so that a later run can replace some of them."""

import os
import platform
import re
from pathlib import Path
from statistics import median

import psutil
from msgspec import Struct, json

from benchmarks.gateways.servers import CACHE

SAVED = CACHE / "figures.json"
SUBJECT, BASELINE = "thinkwire", "litellm"
REST, START = "rest", "start"


def figure(value: float) -> str:
    """Three significant digits, with no exponent."""
    return f"{float(f'{value:.3g}'):,.10g}"


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return (
        f"{os.cpu_count()} cores of {named[1] if named else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}, "
        f"Python {platform.python_version()}"
    )


class Figures(Struct):
    hardware: str
    # By gateway, then by measure: REST, START, "WORKLOAD API", or a delay such as "thinking p99 API".
    # A measure that failed has an empty list.
    samples: dict[str, dict[str, list[float]]] = {}
    versions: dict[str, str] = {}

    def middle(self, gateway: str, measure: str) -> float | None:
        values = self.samples.get(gateway, {}).get(measure)
        return median(values) if values else None

    def updated(self, newer: "Figures") -> "Figures":
        """These figures with the newer ones over them. Another machine's or version's are dropped."""
        if newer.hardware != self.hardware:
            return newer
        samples = dict(self.samples)
        for name, own in newer.samples.items():
            same = self.versions.get(name) == newer.versions[name]
            samples[name] = (samples[name] if same else {}) | own
        return Figures(self.hardware, samples, self.versions | newer.versions)


def load() -> Figures:
    return json.decode(SAVED.read_bytes(), type=Figures) if SAVED.exists() else Figures(hardware())


def save(figures: Figures) -> None:
    SAVED.parent.mkdir(parents=True, exist_ok=True)
    SAVED.write_bytes(json.format(json.encode(figures)))
