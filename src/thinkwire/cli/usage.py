"""`thinkwire usage`: the ledger's sums, as a table, JSON or CSV."""

import argparse
import asyncio
import csv
import json
import sys
from collections.abc import Iterator, Sequence
from datetime import date
from operator import itemgetter

from thinkwire.cli.columns import in_columns
from thinkwire.cli.flags import add_config_flag, add_format_flags, settings_from
from thinkwire.cli.terminal import printable
from thinkwire.core.errors import ThinkwireError
from thinkwire.core.events import Json
from thinkwire.store.database.connect import open_database_for
from thinkwire.store.usage import COSTS, COUNTS, GROUPS, Scope, early_stops, totals

# A spreadsheet runs a cell that begins with one of these.
_FORMULA = ("=", "+", "-", "@")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--by",
        type=_groups,
        default=("model",),
        metavar="GROUPS",
        help="any of model, key and day, with commas between (default: model)",
    )
    parser.add_argument("--since", type=_day, default=date.min, metavar="DAY", help="the first day, in UTC")
    parser.add_argument("--until", type=_day, default=date.max, metavar="DAY", help="the last day, in UTC")
    parser.add_argument("--key", metavar="NAME", help="only the requests of this key")
    add_format_flags(parser, "print JSON", tuple(_WRITERS))
    add_config_flag(parser)


def run(args: argparse.Namespace) -> int:
    if args.since > args.until:
        raise ThinkwireError(f"--since {args.since} is after --until {args.until}.")

    async def read() -> list[Json]:
        scope, group = Scope(args.since, args.until, args.key), itemgetter(*args.by)
        async with open_database_for(settings_from(args).database_url) as database:
            rows = await totals(database, scope, args.by)
            stops = {group(one): one for one in await early_stops(database, scope, args.by)}
        return [row | {"early_stop": stops[group(row)]} if group(row) in stops else row for row in rows]

    _WRITERS[args.format](args.by, asyncio.run(read()))
    return 0


def _groups(text: str) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(name.strip() for name in text.split(",")))
    for name in names:
        if name not in GROUPS:
            raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(GROUPS)}")
    return names


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a day such as 2026-12-25") from None


def _write_table(by: Sequence[str], rows: list[Json]) -> None:
    if not rows:
        print("The ledger has no such requests.")
        return
    total: Json = dict.fromkeys(by, " ") | {by[0]: "total"}
    for name in COUNTS + COSTS:
        known = [row[name] for row in rows if row[name] is not None]
        total[name] = sum(known) if known else None
    lines = [[name.removesuffix("_tokens").replace("_", " ") for name in (*by, *COUNTS, *COSTS)]]
    lines += [
        [printable(row[name]) or "-" for name in by]
        + [f"{row[name]:,}" for name in COUNTS]
        + ["-" if row[name] is None else f"{row[name]:,.4f}" for name in COSTS]
        for row in (*rows, total)
    ]
    print("\n".join(in_columns(lines, left=len(by))))
    for row in rows:
        if "early_stop" in row:
            group = ", ".join(printable(row[name]) or "-" for name in by)
            print(f"\nEarly stop for {group}", *_savings(row["early_stop"]), sep="\n  ")


def _savings(stop: Json) -> Iterator[str]:
    yield "It ended {stopped:,} of {requests:,} requests. Probes cost {probe_tokens:,} tokens.".format_map(
        stop
    )
    if stop["saved_tokens"] is None:
        yield "No saving is claimed, since " + (
            "no holdout has settled yet."
            if stop["holdouts"]
            else "there are no holdouts: set early_stop_holdout."
        )
        return
    bounds = stop["saved_interval"]
    spread = "95% interval: {:,} to {:,}".format(*bounds) if bounds else "too few for an interval"
    yield f"It saved about {stop['saved_tokens']:,} tokens, net of those ({spread})."
    if stop["changed_share"] is not None:
        spread = "95% interval: {:.0%} to {:.0%}".format(*stop["changed_interval"])
        yield f"A stop changes the answer in about {stop['changed_share']:.0%} of cases ({spread})."
    yield f"Holdouts that settled, on which this is based: {stop['samples']:,} of {stop['holdouts']:,}."


def _write_json(by: Sequence[str], rows: list[Json]) -> None:
    print(json.dumps(rows))


def _write_csv(by: Sequence[str], rows: list[Json]) -> None:
    # The quotes keep a name with a comma or a semicolon in one cell.
    writer = csv.writer(sys.stdout, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow((*by, *COUNTS, *COSTS))
    for row in rows:
        names = ("'" + row[name] if row[name].lstrip().startswith(_FORMULA) else row[name] for name in by)
        writer.writerow((*map(printable, names), *(row[name] for name in COUNTS + COSTS)))


_WRITERS = {"table": _write_table, "json": _write_json, "csv": _write_csv}
