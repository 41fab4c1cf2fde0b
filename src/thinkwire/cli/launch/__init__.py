"""`thinkwire launch`: run a coding agent against a gateway."""

import argparse
import asyncio
import json
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, redirect_stderr

from msgspec.structs import replace

from thinkwire.cli.connection import DEFAULT_MODEL, add_connection_flags, api_key, running_gateway
from thinkwire.cli.flags import (
    add_config_flag,
    add_format_flags,
    add_upstream_flag,
    number_type,
    settings_from,
)
from thinkwire.cli.launch.agents import AGENTS, Agent
from thinkwire.cli.launch.command import Command, command_for
from thinkwire.cli.terminal import print_notice
from thinkwire.config.settings import EmbeddedSettings
from thinkwire.core.errors import ApiError, ConfigError, ThinkwireError
from thinkwire.core.home import home
from thinkwire.embedded.progress import Display
from thinkwire.tools.client import GatewayClient

# Agents insist on a key. A gateway that has no keys takes any.
_ANY_KEY = "thinkwire"
_POLL_SECONDS = 0.5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    agents = parser.add_subparsers(title="agents", dest="agent", metavar="AGENT", required=True)
    for name, agent in AGENTS.items():
        one = agents.add_parser(name, help=agent.title, allow_abbrev=False)
        add_connection_flags(one)
        add_upstream_flag(one)
        add_config_flag(one)
        one.add_argument(
            "--context",
            type=number_type(int, 1, "a number of tokens"),
            metavar="N",
            help="the model's context window (default: what the gateway says)",
        )
        one.add_argument("--print", action="store_true", help="show the command, and do not run it")
        add_format_flags(one, "as --print, in JSON")
        one.add_argument("arguments", nargs="*", metavar="-- ARGS", help=f"for {agent.title} itself")


def run(args: argparse.Namespace) -> int:
    agent, starts = AGENTS[args.agent], bool(args.upstream or args.config)
    if starts and args.url:
        raise ConfigError("--upstream and --config start a gateway, so they cannot go with --url.")
    running = None if starts else running_gateway(args)
    if args.print or args.format == "json":
        if not running:
            raise ConfigError("--print needs a gateway that stays up. Start one with `thinkwire serve`.")
        command = _command(args, running)
        print(json.dumps(command._asdict()) if args.format == "json" else command.for_shell(_ANY_KEY))
        return 0
    if not (program := shutil.which(args.agent)):
        raise ThinkwireError(
            f"{agent.title} is not installed, or `{args.agent}` is not on PATH. "
            f"Install it with `npm install -g {agent.package}`."
        )
    # The signals are restored last, so that one Ctrl-C too many does not cut the gateway's shutdown short.
    with ExitStack() as signals, nullcontext(running) if running else _own_gateway(args) as url:
        command = _command(args, url)
        with nullcontext() if running else _log_to_file():
            return _run_agent(program, command, signals)


@contextmanager
def _own_gateway(args: argparse.Namespace) -> Iterator[str]:
    from thinkwire.server.run import background

    settings = replace(settings_from(args), host="127.0.0.1", port=0, workers=1)
    if not (args.config or settings.upstreams):
        print_notice("No gateway is up, so the embedded engine is starting.")
        if args.model != DEFAULT_MODEL:
            settings.embedded = replace(settings.embedded or EmbeddedSettings(), model=args.model)
            args.model = DEFAULT_MODEL
    with background(settings) as url:
        yield url


@contextmanager
def _log_to_file() -> Iterator[None]:
    """Keep this process's warnings off the agent's screen. The agent still has the real stderr."""
    home().mkdir(mode=0o700, parents=True, exist_ok=True)
    with (home() / "launch.log").open("a", buffering=1, encoding="utf-8") as log, redirect_stderr(log):
        yield


def _command(args: argparse.Namespace, url: str) -> Command:
    client = GatewayClient(url, api_key())
    model, stated = asyncio.run(_look_up(client, args.model))
    # The name goes into JSON and TOML strings, in which OpenCode also expands `{file:PATH}`.
    if not model.isprintable() or set(model) & set('"\\{}'):
        raise ConfigError(f"An agent cannot be given the name {model!r}. Give the model an alias.")
    window = min(filter(None, (stated, args.context)), default=None)
    if window is None:
        raise ConfigError(
            f"The upstream does not say what context window {model} has, and the agent needs it to compact "
            "in time. Give it with --context N, or as the model's `context_window` in the config."
        )
    _check_room(AGENTS[args.agent], model, window)
    return command_for(args.agent, client.address.removesuffix("/v1"), model, window, args.arguments)


async def _look_up(client: GatewayClient, name: str) -> tuple[str, int | None]:
    """The model's name and context window. The embedded engine's progress is shown while it holds them up."""
    async with client:
        lookup, display = asyncio.create_task(client.model(name)), Display()
        while not (await asyncio.wait([lookup], timeout=_POLL_SECONDS))[0]:
            if progress := await client.progress():
                display.show("the embedded engine's model", progress)
    try:
        entry = lookup.result()
    except ApiError as error:
        if error.status == 404:
            raise ThinkwireError(f"{error.message} Choose a model with --model.") from None
        raise
    window = entry.get("context_window")
    # An alias keeps its name, since it may have options of its own.
    listed = str(entry.get("id", name)) if name == DEFAULT_MODEL else name
    return listed, window if type(window) is int else None


def _check_room(agent: Agent, model: str, window: int) -> None:
    # With less, the summary and a few tool results fill what is left, and the agent compacts without end.
    if window < (needed := 2 * agent.first_request):
        raise ConfigError(
            f"{model} has a context window of {window:,} tokens, and {agent.title} needs {needed:,}: "
            f"its first request alone takes about {agent.first_request:,}. Raise it with --context for the "
            "embedded engine or Ollama, --max-model-len for vLLM or --ctx-size for llama.cpp, "
            "or choose another --model."
        )


def _run_agent(program: str, command: Command, signals: ExitStack) -> int:
    """The agent's exit status, as a shell would report it."""
    agent: subprocess.Popen[bytes] | None = None

    def forward(number: int, frame: object) -> None:
        if agent:
            agent.send_signal(number)

    # The terminal sends Ctrl-C and Ctrl-\ to the agent too. It would inherit SIG_IGN, but not a handler.
    handlers = dict.fromkeys(("SIGINT", "SIGQUIT"), lambda number, frame: None)
    handlers |= dict.fromkeys(("SIGTERM", "SIGHUP"), forward)
    for number in signal.Signals:
        if number.name in handlers and signal.getsignal(number) != signal.SIG_IGN:  # As by `nohup`.
            signals.callback(signal.signal, number, signal.signal(number, handlers[number.name]))
    try:
        arguments = [program, *command.arguments[1:]]
        agent = subprocess.Popen(arguments, env=command.environment(api_key() or _ANY_KEY))
        status = agent.wait()
    except OSError as error:
        raise ThinkwireError(f"{program} cannot be run: {error.strerror}.") from None
    return status if status >= 0 else 128 - status
