"""What the doctor found."""

from typing import Literal

from msgspec import Struct

CHECKS = (
    *("reachable", "dialect", "format", "thinking", "count"),
    *("switch", "system", "history", "continuation", "cut"),
)


class Finding(Struct, omit_defaults=True):
    """Only a miss is a failure. A note is a limitation that is harmless, or that no known setting fixes."""

    status: Literal["ok", "note", "miss", "skipped"]
    value: str
    detail: str = ""
    # What to do, in words, and lines for thinkwire's config file.
    fix: str = ""
    config: str = ""


class Report(Struct, kw_only=True):
    """The findings on one model, by check."""

    # None where it could not be found.
    upstream: str | None = None
    model: str | None = None
    checks: dict[str, Finding] = {}

    @property
    def misses(self) -> int:
        return sum(finding.status == "miss" for finding in self.checks.values())
