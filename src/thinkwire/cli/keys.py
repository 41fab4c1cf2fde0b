"""`thinkwire keys`: create, list, edit, rotate, revoke and import the keys that callers use."""

import argparse
import asyncio
import json
import sys
from typing import get_args

from thinkwire.cli.columns import in_columns
from thinkwire.cli.flags import add_config_flag, add_format_flags, settings_from
from thinkwire.cli.terminal import printable
from thinkwire.core.errors import ConfigError
from thinkwire.core.events import Json
from thinkwire.core.key_rules import Rules, checked_rules, future_time
from thinkwire.core.options import ThinkingAs
from thinkwire.store.database.base import Database
from thinkwire.store.database.connect import open_database_for
from thinkwire.store.key_marker import mark_home
from thinkwire.store.keys import create_key, describe_keys, edit_key, list_keys, revoke_key, rotate_key
from thinkwire.store.transfer import copy_home, copy_secret

_NUMBER, _AMOUNT = {"type": int, "metavar": "N"}, {"type": float, "metavar": "AMOUNT"}
_SWITCH = {"action": argparse.BooleanOptionalAction}
# From each rule to the flag that sets it, its kind and its help.
_FLAGS: dict[str, tuple[str, Json, str]] = {
    "models": (
        "--model",
        {"action": "append", "metavar": "GLOB"},
        "allow these models, as in 'vllm/*'; may be repeated (default: all)",
    ),
    "requests_per_minute": ("--rpm", _NUMBER, "requests a minute"),
    "tokens_per_minute": ("--tpm", _NUMBER, "prompt and completion tokens a minute"),
    "max_spend": ("--max-spend", _AMOUNT, "the most it may ever cost, at your prices"),
    "max_daily_spend": ("--max-daily-spend", _AMOUNT, "the most it may cost in a UTC day"),
    "max_monthly_spend": ("--max-monthly-spend", _AMOUNT, "the most it may cost in a UTC month"),
    "max_budget": ("--max-budget", _NUMBER, "the most tokens of thinking in a reply"),
    "budget": ("--budget", _NUMBER, "the budget for thinking, where a request sets none"),
    "early_stop": ("--early-stop", _SWITCH, "end settled thinking, where a request does not say"),
    "thinking_as": (
        "--thinking-as",
        {"choices": get_args(ThinkingAs)},
        "the shape of thinking in chat replies",
    ),
    "expires": (
        "--expires",
        {"metavar": "WHEN"},
        "stop it after a span such as 30d, or at a UTC date or time",
    ),
    "admin": ("--admin", _SWITCH, "may see every key's usage and /metrics, and manage keys over HTTP"),
    "read_only": ("--read-only", _SWITCH, "as an admin, may not change keys"),
}
_RULES = {flag.removeprefix("--"): rule for rule, (flag, _, _) in _FLAGS.items()}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    def add(name: str, action: object, meaning: str, *, of_one_key: bool = True) -> argparse.ArgumentParser:
        one = actions.add_parser(name, help=meaning)
        one.set_defaults(action=action)
        add_config_flag(one)
        if of_one_key:
            one.add_argument("name", metavar="NAME", help="the key's name in the ledger")
        return one

    create = add("create", _create, "make a key, and print it this once")
    listing = add("list", _list, "show every key's name, rules and spending", of_one_key=False)
    edit = add("edit", _edit, "change some of a key's rules")
    rotate = add("rotate", _rotate, "give a key a new secret, and print it this once")
    add("revoke", _revoke, "stop a key for good")
    add("import", _import, "copy this home's keys and stored data to PostgreSQL", of_one_key=False)
    add_format_flags(listing, "print JSON", ("table", "json"))
    for one in (create, rotate):
        add_format_flags(one, "print the name and the key as JSON")
    for one in (create, edit):
        for rule, (flag, kind, meaning) in _FLAGS.items():
            one.add_argument(flag, dest=rule, help=meaning, **kind)
    edit.add_argument(
        "--unset",
        action="append",
        default=[],
        choices=_RULES,
        metavar="RULE",
        help="drop a rule, named as its flag, as in --unset rpm; may be repeated",
    )
    rotate.add_argument("--grace", metavar="WHEN", help="let the old secret work for a span such as 2h")


def run(args: argparse.Namespace) -> int:
    async def act() -> None:
        args.database_url = settings_from(args).database_url
        async with open_database_for(args.database_url) as database:
            await args.action(database, args)

    asyncio.run(act())
    return 0


async def _create(database: Database, args: argparse.Namespace) -> None:
    _print_key(args, await create_key(database, args.name, Rules(**_given_rules(args))))
    print("Keep this key: it cannot be shown again. The gateway now admits only keys.", file=sys.stderr)
    if not args.database_url:  # With PostgreSQL, the gateway's home may be on another machine.
        mark_home()


async def _edit(database: Database, args: argparse.Namespace) -> None:
    changes = _given_rules(args)
    for name in args.unset:
        if getattr(args, _RULES[name]) is not None:
            raise ConfigError(f"--{name} is both set and unset.")
        changes |= checked_rules({_RULES[name]: None}, str)
    if not changes:
        raise ConfigError("Give a rule to change, such as --rpm 60 or --unset rpm.")
    await edit_key(database, args.name, changes)


async def _rotate(database: Database, args: argparse.Namespace) -> None:
    until = None if args.grace is None else future_time(args.grace, "grace", "--grace")
    _print_key(args, await rotate_key(database, args.name, until))
    print("Keep this key: it cannot be shown again.", file=sys.stderr)


def _print_key(args: argparse.Namespace, key: str) -> None:
    print(json.dumps({"name": args.name, "key": key}) if args.format == "json" else key)


async def _revoke(database: Database, args: argparse.Namespace) -> None:
    await revoke_key(database, args.name)


async def _import(database: Database, args: argparse.Namespace) -> None:
    if not args.database_url:
        raise ConfigError("Set `database_url` to the PostgreSQL database that is to get the keys.")
    secret = settings_from(args).secret
    print(f"Copied {await copy_home(database, secret)} keys, with their spending and the ledger.")
    if not (secret or await copy_secret(database)):
        print(
            "The database already has another secret. To keep this home's stored responses and thinking, "
            "set `secret` in the config to the content of the home's file `secret`.",
            file=sys.stderr,
        )


async def _list(database: Database, args: argparse.Namespace) -> None:
    entries = await describe_keys(database, await list_keys(database))
    if args.format == "json":
        print(json.dumps(entries, indent=2))
        return
    rows = [("name", "created", "revoked", "spent", "rules")] + [
        (one["name"], one["created"], one["revoked"] or "-", f"{one['spent']:.4f}", _as_flags(one))
        for one in entries
    ]
    print(printable("\n".join(in_columns(rows, left=len(rows[0])))))


def _given_rules(args: argparse.Namespace) -> Json:
    given = {rule: value for rule in _FLAGS if (value := getattr(args, rule)) is not None}
    return checked_rules(given, lambda rule: _FLAGS[rule][0])


def _as_flags(entry: Json) -> str:
    words, unset = [], Rules()
    for rule, (flag, _, _) in _FLAGS.items():
        for value in entry[rule] if isinstance(entry[rule], tuple) else [entry[rule]]:
            if isinstance(value, bool):
                words += [flag if value else f"--no-{flag[2:]}"] * (value is not getattr(unset, rule))
            elif value is not None:
                words.append(f"{flag} {value}")
    return " ".join(words) or "-"
