"""Pick the command, run it, and turn its errors into an exit status."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from keyword import iskeyword

from thinkwire import __version__
from thinkwire.cli.terminal import print_notice
from thinkwire.core.errors import ThinkwireError

# Each name is a module of this package, with `add_arguments(parser)` and `run(args) -> exit status`.
COMMANDS = {
    "serve": "Run the gateway.",
    "chat": "Ask a model, and watch it think.",
    "split": "Separate the thinking in a text, or in JSON Lines of saved replies.",
    "launch": "Run Claude Code, Codex or OpenCode against the gateway.",
    "sweep": "Run prompts at several thinking budgets, and find the smallest that is good enough.",
    "keys": "Create, list and revoke the keys that callers use.",
    "doctor": "Check what becomes of the thinking on each upstream, and name the fixes.",
    "usage": "Show tokens and cost from the ledger, by model, key or day.",
    "requests": "List recent requests, by outcome, repair, model, key or time.",
    "explain": "Show what happened to one request.",
    "import": "Write the config that matches one of LiteLLM's, and name what did not carry over.",
}

# What a shell reports for a program that SIGINT or SIGPIPE ended.
INTERRUPTED = 130
PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if sys.platform == "win32":
        import asyncio

        # libcurl cannot use the loop that Windows has by default.
        asyncio.set_event_loop_policy(asyncio.WindowsSelectorEventLoopPolicy())
    try:
        args = _parse(sys.argv[1:] if argv is None else argv)
        status: int = args.run(args)
        sys.stdout.flush()
    except ThinkwireError as error:
        print_notice(str(error))
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes stdout again as it exits, and would report the same failure.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    return status


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="thinkwire", description="Separate, count, cap and carry the thinking of reasoning models."
    )
    parser.add_argument("--version", action="version", version=f"thinkwire {__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        # Only the command that runs is imported, so none pays for another's libraries.
        if name in argv[:1]:
            module = import_module(f"thinkwire.cli.{name}{'_' * iskeyword(name)}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    args = parser.parse_args(argv)
    if "run" not in args:
        parser.error(f"name a command: {', '.join(COMMANDS)}")
    return args
