"""`thinkwire requests`: list the ledger's newest requests that pass some filters."""

import argparse
import asyncio
import json

from thinkwire.cli.columns import in_columns
from thinkwire.cli.flags import add_config_flag, add_format_flags, number_type, settings_from
from thinkwire.cli.terminal import print_notice, printable
from thinkwire.core.events import Json
from thinkwire.core.key_rules import as_iso
from thinkwire.store.database.connect import open_database_for
from thinkwire.store.filters import OUTCOMES
from thinkwire.store.requests import recent

_MAX_LISTED = 1_000_000


def add_filter_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--outcome", choices=OUTCOMES, help="how the request ended")
    parser.add_argument("--repair", metavar="NAME", help="a repair that was made, or: any, adapted")
    parser.add_argument("--model", metavar="UPSTREAM/NAME", help="the model that served it")
    parser.add_argument("--key", metavar="NAME", help="the key that made it")
    parser.add_argument("--since", metavar="TIME", help="a span ago, such as 15m, or a day or a time in UTC")
    parser.add_argument("--until", metavar="TIME", help="likewise; a day is included")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_filter_flags(parser)
    count = number_type(int, 1, "a whole number of at least 1")
    parser.add_argument("--limit", type=count, default=50, metavar="N", help="list this many (default: 50)")
    parser.add_argument("--after", default="", metavar="ID", help="go on after this request")
    add_format_flags(parser, "print JSON", ("table", "json"))
    add_config_flag(parser)


def run(args: argparse.Namespace) -> int:
    limit = min(args.limit, _MAX_LISTED)

    async def read() -> list[Json]:
        async with open_database_for(settings_from(args).database_url) as database:
            return await recent(database, vars(args), limit + 1, args.after)

    found = asyncio.run(read())
    rows = found[:limit]
    if args.format == "json":
        print(json.dumps(rows))
    elif rows:
        head = ["time", "request", "key", "model", "outcome", "repaired", "reasoning", "seconds"]
        print(printable("\n".join(in_columns([head, *map(_cells, rows)], left=6))))
    else:
        print("The ledger has no such requests.")
    if len(found) > limit:
        print_notice(f"There are more. To go on, add --after {rows[-1]['id']}")
    return 0


def outcome_of(one: Json) -> str:
    """Of a request, or of one of its calls."""
    if one["outcome"] == "ok" and one.get("truncated"):
        return "length"
    code = one["error"] != str(one["status"]) and one["error"]
    whose = one["failure"] and f"(upstream: {one['failure']})"
    return " ".join(str(word) for word in (one["outcome"], one["status"], code, whose) if word)


def _cells(one: Json) -> list[str]:
    names = (as_iso(one["time"]), one["id"], one["key"], one["model"] or one["requested"])
    words = (*names, outcome_of(one), one["repaired"])
    return [*(word or "-" for word in words), f"{one['reasoning_tokens']:,}", f"{one['duration']:.1f}"]
