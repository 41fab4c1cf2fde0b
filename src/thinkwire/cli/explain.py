"""`thinkwire explain`: what happened to one request, from the ledger."""

import argparse
import asyncio
import json
from collections.abc import Iterator
from datetime import UTC, datetime

from msgspec import Struct, structs

from thinkwire.cli.columns import in_columns
from thinkwire.cli.flags import add_config_flag, add_format_flags, settings_from
from thinkwire.cli.requests import add_filter_flags, outcome_of
from thinkwire.cli.terminal import printable
from thinkwire.core.errors import ThinkwireError
from thinkwire.core.events import Json
from thinkwire.core.explanation import Applied, Asked
from thinkwire.store.database.connect import open_database_for
from thinkwire.store.filters import conditions_for
from thinkwire.store.private import decrypted
from thinkwire.store.requests import NOT_FOUND, explain, recent
from thinkwire.store.stores import cipher_for

_TOKENS = ("prompt", "completion", "reasoning", "probe")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "id",
        metavar="ID",
        help="the reply's id or x-request-id, the client's x-request-id, or `last` for the newest request",
    )
    add_filter_flags(parser)
    add_format_flags(parser, "print JSON")
    add_config_flag(parser)


def run(args: argparse.Namespace) -> int:
    name, settings = args.id.strip(), settings_from(args)
    if name != "last" and conditions_for(vars(args)):
        raise ThinkwireError("Filters go with `thinkwire explain last`, and not with an id.")

    async def read() -> Json | None:
        async with open_database_for(settings.database_url) as database:
            wanted = await recent(database, vars(args), 1) if name == "last" else [{"id": name}]
            found = await explain(database, None, wanted[0]["id"]) if wanted else None
            return found and decrypted(found, await cipher_for(settings, database))

    if (found := asyncio.run(read())) is None:
        what = "such request" if name == "last" else f"request {name}"
        raise ThinkwireError(
            f"The ledger has no {what}. {NOT_FOUND} Use the gateway's --config and THINKWIRE_HOME."
        )
    if args.format == "json":
        print(json.dumps(found, indent=2))
    else:
        print(printable("\n".join(in_columns([row for row in _rows(found) if row[1]], left=2))))
    return 0


def _rows(one: Json) -> Iterator[tuple[str, str]]:
    yield "request", one["id"]
    yield "reply", one["reply_id"]
    yield "client's id", one["client_request_id"]
    yield "trace", (one["traceparent"] or "")[3:35]
    yield "time", f"{datetime.fromtimestamp(one['time'], UTC):%Y-%m-%dT%H:%M:%SZ}"
    yield "key", one["key"]
    yield "user", one["end_user"]
    yield "outcome", outcome_of(one)
    yield "why", one["message"] and _quoted(one["message"])
    yield "text", one["withheld"] and "It was encrypted with another secret. Use the gateway's --config."
    yield (
        "asked",
        _listed(
            one["requested"], one["api"], one["stream"] and "streamed", *_non_default(one["asked"], Asked())
        ),
    )
    dialect = one["dialect"] and f"dialect {one['dialect']}"
    yield "applied", _listed(one["model"], dialect, *_non_default(one["applied"], Applied()))
    yield "adapted", one["adapted"]
    for number, call in enumerate(one["attempts"], 1):
        purpose = " for the answer" if call["purpose"] == "answer" else ""
        when = f"from {call['start']:.3f} s for {call['seconds']:.3f} s"
        place = " at ".join(filter(None, (call["model"], call["replica"])))
        yield f"attempt {number}", f"{place}{purpose}, {when}: {outcome_of(call)}"
    yield "repaired", one["repaired"]
    for repair, spent in one["repair_costs"].items():
        cost = "" if spent["cost"] is None else f", at a cost of {spent['cost']:.6f}"
        yield "further calls", f"{spent['tokens']:,} tokens for {repair}{cost}"
    yield "thinking", one["thinking_ended"] and f"ended by {one['thinking_ended']}"
    yield "early stop", one["early_stop"]
    yield (
        "tokens",
        _listed(*(f"{one[f'{kind}_tokens']:,} {kind}" for kind in _TOKENS if one[f"{kind}_tokens"])),
    )
    yield "count", one["count"]
    billed = one["billed_prompt_tokens"], one["billed_completion_tokens"]
    if billed != (one["prompt_tokens"], one["completion_tokens"]):
        yield "billed", "{:,} prompt, {:,} completion".format(*billed)
    yield "cached", one["cached_tokens"] and f"{one['cached_tokens']:,} of {billed[0]:,} prompt tokens"
    if one["cost"] is not None:
        yield "cost", f"{one['cost']:.6f}, of which thinking {one['thinking_cost'] or 0:.6f}"
    times = {"first token": one["first_token"], "first answer": one["first_answer"], "end": one["duration"]}
    yield "timings", _listed(*(f"{name} {at:.3f} s" for name, at in times.items() if at is not None))
    yield "same id", _listed(*one["others"])
    if text := one["text"]:
        for message in text["messages"]:
            yield "message", _quoted(message)
        for choice in text["choices"]:
            yield from ((f"its {part}", _quoted(value)) for part, value in choice.items() if value)


def _non_default(fields: Json | None, defaults: Struct) -> Iterator[str]:
    for name, default in structs.asdict(defaults).items():
        if fields and (value := fields[name]) != default:
            words = " ".join(value) if isinstance(value, tuple) else str(value).lower()
            yield f"{name}={words}"


def _listed(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def _quoted(value: object) -> str:
    """Quote on one line, so that no text can pose as a row."""
    return json.dumps(value, ensure_ascii=False)
