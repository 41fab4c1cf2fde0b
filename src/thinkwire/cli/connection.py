"""Find the gateway that a command should ask, or run one for as long as the command needs it."""

import argparse
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from thinkwire.cli.terminal import print_notice
from thinkwire.config.settings import EmbeddedSettings, Settings
from thinkwire.tools.client import GatewayClient

DEFAULT_ADDRESS = (Settings().host, Settings().port)
DEFAULT_MODEL = "default"


class Connection(NamedTuple):
    client: GatewayClient
    # The gateway's name for the model.
    model: str
    # Identifies the gateway across runs, which the random port of an embedded one would not.
    place: str


def add_connection_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        default=DEFAULT_MODEL,
        metavar="M",
        help="a model of the gateway; with no gateway up, the model for the embedded engine",
    )
    parser.add_argument(
        "--url",
        metavar="U",
        help="the gateway (default: THINKWIRE_URL, or http://{}:{})".format(*DEFAULT_ADDRESS),
    )


def api_key() -> str:
    return os.environ.get("THINKWIRE_API_KEY", "").strip()


def running_gateway(args: argparse.Namespace) -> str | None:
    """The URL that the user gave, or else the default one if a server is there."""
    url: str | None = args.url or os.environ.get("THINKWIRE_URL")
    return url or ("http://{}:{}".format(*DEFAULT_ADDRESS) if _is_listening(DEFAULT_ADDRESS) else None)


@contextmanager
def connect(args: argparse.Namespace) -> Iterator[Connection]:
    if url := running_gateway(args):
        client = GatewayClient(url, api_key())
        yield Connection(client, args.model, client.address)
        return

    from thinkwire.server.run import background

    print_notice("No gateway is up at {}:{}, so the embedded engine is starting.".format(*DEFAULT_ADDRESS))
    embedded = EmbeddedSettings(model=None if args.model == DEFAULT_MODEL else args.model)
    with background(Settings(port=0, embedded=embedded)) as url:
        yield Connection(GatewayClient(url, api_key()), DEFAULT_MODEL, f"embedded:{args.model}")


def _is_listening(address: tuple[str, int]) -> bool:
    with suppress(OSError), socket.create_connection(address, timeout=2):
        return True
    return False
