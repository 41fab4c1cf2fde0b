"""`thinkwire usage`: the ledger's sums, as a table, JSON or CSV."""

import argparse
import asyncio
import csv
import json
import sys
from collections.abc import Iterator, Sequence
from datetime import date

from thinkwire.cli.columns import in_columns
from thinkwire.cli.flags import add_config_flag, add_format_flags, settings_from
from thinkwire.cli.terminal import printable
from thinkwire.core.errors import ThinkwireError
from thinkwire.core.events import Json
from thinkwire.store.database.connect import open_database_for
from thinkwire.store.report import advice, figures
from thinkwire.store.usage import COSTS, COUNTS, GROUPS, REPAIR_SUMS, Scope

# A spreadsheet runs a cell that begins with one of these.
_FORMULA = ("=", "+", "-", "@")
# What was done for the replies, and what became of them.
_DONE = ("replies", "truncated", "repaired", "repair_tokens", "repair_cost", "cached_share")
_CSV = COUNTS + COSTS + _DONE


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
    parser.add_argument("--model", metavar="UPSTREAM/NAME", help="only the requests that this model served")
    add_format_flags(parser, "print JSON", ("table", "json", "csv"))
    add_config_flag(parser)


def run(args: argparse.Namespace) -> int:
    if args.since > args.until:
        raise ThinkwireError(f"--since {args.since} is after --until {args.until}.")

    async def read() -> tuple[list[Json], Json, list[Json]]:
        scope = Scope(args.since, args.until, args.key, args.model)
        async with open_database_for(settings_from(args).database_url) as database:
            rows, (total,) = await figures(database, scope, args.by), await figures(database, scope, ())
            return rows, total, await advice(database, scope)

    rows, total, lines = asyncio.run(read())
    if args.format == "json":
        print(json.dumps(rows))
    elif args.format == "csv":
        _write_csv(args.by, rows)
    elif rows:
        print(printable("\n\n".join(map("\n".join, _sections(args.by, rows, total, lines)))))
    else:
        print("The ledger has no such requests.")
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


def _sections(by: Sequence[str], rows: list[Json], total: Json, lines: list[Json]) -> Iterator[list[str]]:
    total = total | dict.fromkeys(by, " ") | {by[0]: "total"}
    yield _table(by, [*rows, total], COUNTS + COSTS)
    if any(total[name] for name in _DONE[1:]):
        yield _table(by, [*rows, total], _DONE)
    if repairs := [row | one for row in rows for one in row["repairs"]]:
        yield _table((*by, "repair"), repairs, REPAIR_SUMS)
    if lines:
        yield [one["text"] for one in lines]
    if total["unpriced"]:
        models = ", ".join(total["unpriced_models"])
        yield [f"No price for {total['unpriced']:,} of {total['requests']:,} requests: {models}"]
    stops = {", ".join(row[name] or "-" for name in by): row for row in rows if "early_stop" in row}
    for group, row in (*stops.items(), *[("all together", total)] * (len(stops) > 1)):
        yield [f"Early stop for {group}", *(f"  {line}" for line in _savings(row["early_stop"]))]


def _table(names: Sequence[str], rows: list[Json], numbers: Sequence[str]) -> list[str]:
    def cell(row: Json, name: str) -> str:
        form = ",.4f" if name.endswith("cost") else ".0%" if name.endswith("share") else ","
        return "-" if row[name] is None else format(row[name], form)

    head = [(name.removesuffix("_tokens") if name in COUNTS else name).replace("_", " ") for name in numbers]
    body = [[row[name] or "-" for name in names] + [cell(row, name) for name in numbers] for row in rows]
    return in_columns([[*names, *head], *body], left=len(names))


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
    if stop["unmeasured"]:
        yield f"That leaves out {stop['unmeasured']:,} stops and their probes, on models without a holdout."
    if stop["changed_share"] is not None:
        spread = "95% interval: {:.0%} to {:.0%}".format(*stop["changed_interval"])
        yield f"A stop changes the answer in about {stop['changed_share']:.0%} of cases ({spread})."
    yield f"Holdouts that settled, on which this is based: {stop['samples']:,} of {stop['holdouts']:,}."


def _write_csv(by: Sequence[str], rows: list[Json]) -> None:
    # The quotes keep a name with a comma or a semicolon in one cell.
    writer = csv.writer(sys.stdout, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow((*by, *_CSV))
    for row in rows:
        names = ("'" + row[name] if row[name].lstrip().startswith(_FORMULA) else row[name] for name in by)
        writer.writerow((*map(printable, names), *(row[name] for name in _CSV)))
