"""`thinkwire import`: print the config that matches another gateway's, and what did not carry over."""

import argparse
import json
import sys
from collections import defaultdict
from pathlib import Path

import msgspec
import tomli_w

from thinkwire.cli.flags import add_format_flags
from thinkwire.cli.terminal import printable
from thinkwire.tools.litellm.convert import import_litellm
from thinkwire.tools.litellm.source import Note

_ALWAYS = (
    "Clients can also name any other model of these upstreams, unless their key is limited with --model.",
    "LiteLLM's own list of prices is not used: give each hosted model a `price`, which spending limits need.",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("gateway", choices=["litellm"], help="whose config it is")
    parser.add_argument("file", type=Path, metavar="FILE", help="its config.yaml")
    add_format_flags(parser, "print the config and the notes as one JSON object", ("toml", "json"))


def run(args: argparse.Namespace) -> int:
    config, notes, unset = import_litellm(args.file)
    if args.format == "json":
        print(
            json.dumps(
                {"config": config, "notes": msgspec.to_builtins(notes), "unset_variables": unset}, indent=2
            )
        )
        return 0
    # TOML is UTF-8, whatever the locale.
    sys.stdout.buffer.write(tomli_w.dumps(config).encode(errors="replace"))
    sys.stdout.flush()
    lines = ["Not carried over, or not as it was:", *_lines(notes), ""] if notes else []
    if unset:
        lines.append(
            f"Default addresses are used, because these are not set: {', '.join(unset)}. "
            "If LiteLLM had one, from a .env file or its container, set it and import again."
        )
    print(printable("\n".join([*lines, *_ALWAYS])), file=sys.stderr)
    return 0


def _lines(notes: list[Note]) -> list[str]:
    """The models that have the same note share its line."""
    models = defaultdict[tuple[str, str], list[str]](list)
    for note in notes:
        models[note.setting, note.problem] += filter(None, [note.model])
    places = ((f"{key} ({', '.join(names)})" if names else key, why) for (key, why), names in models.items())
    return ["  " + " ".join(f"{place}: {why}".split()) for place, why in places]
