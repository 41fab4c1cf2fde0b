"""`thinkwire doctor`: check how each upstream handles thinking, and print the fixes."""

import argparse
import json
import shutil
import textwrap

import msgspec

from thinkwire.cli.flags import add_format_flags, add_gateway_flags, number_type, settings_from
from thinkwire.cli.terminal import print_notice, printable
from thinkwire.core.errors import ThinkwireError
from thinkwire.tools.doctor.examine import examine
from thinkwire.tools.doctor.report import CHECKS, Report
from thinkwire.tools.doctor.requests import TIMEOUT_SECONDS

_CHECK_WIDTH = max(map(len, CHECKS))
_STATUS = {"ok": "ok", "note": "note", "miss": "MISS", "skipped": "-"}
_MARGIN = " " * (_CHECK_WIDTH + 10)
_MIN_WIDTH, _MAX_WIDTH = 50, 110


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "models", nargs="*", metavar="MODEL", help="the models to probe (default: one of each upstream)"
    )
    add_gateway_flags(parser)
    parser.add_argument(
        "--timeout",
        type=number_type(float, 1e-9, "a number of seconds above 0"),
        default=TIMEOUT_SECONDS,
        metavar="SECONDS",
        help="the time that each request has (default: %(default)s)",
    )
    add_format_flags(parser, "print the findings as one JSON object")


def run(args: argparse.Namespace) -> int:
    reports: list[Report] = []

    def show(report: Report) -> None:
        reports.append(report)
        if args.format != "json":
            print(printable("\n".join(_table(report))), end="\n\n", flush=True)

    warnings = examine(settings_from(args), args.models, show, timeout=args.timeout, notify=print_notice)
    misses = sum(report.misses for report in reports)
    if args.format == "json":
        found = {"ok": not misses, "reports": msgspec.to_builtins(reports), "warnings": warnings}
        print(json.dumps(found, indent=2))
    else:
        for warning in warnings:
            print(printable(f"Warning: {warning}"), end="\n\n")
        if not misses:
            print("No check missed.")
    if misses:
        raise ThinkwireError(f"{misses} {'check' if misses == 1 else 'checks'} missed.")
    return 0


def _table(report: Report) -> list[str]:
    width = min(max(shutil.get_terminal_size().columns, _MIN_WIDTH), _MAX_WIDTH)
    lines = [" ".join("/".join(filter(None, (report.upstream, report.model))).split())]
    for check, finding in report.checks.items():
        lines.append(f"  {check:{_CHECK_WIDTH}}  {_STATUS[finding.status]:4}  {finding.value}".rstrip())
        for text in (finding.detail, finding.fix and f"Fix: {finding.fix}"):
            lines += textwrap.wrap(
                text, width, initial_indent=_MARGIN, subsequent_indent=_MARGIN, break_on_hyphens=False
            )
        if finding.config:
            # Not wrapped, so that it can be pasted.
            lines += [] if finding.fix else [f"{_MARGIN}Fix, in the config file:"]
            lines += [f"      {line}" for line in finding.config.split("\n")]
    return lines
