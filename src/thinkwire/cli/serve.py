"""`thinkwire serve`: run the gateway until it is stopped."""

import argparse
from functools import partial

from thinkwire.cli.flags import add_gateway_flags, settings_from
from thinkwire.config.load import load_settings
from thinkwire.config.settings import Settings
from thinkwire.core.errors import ConfigError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    default = Settings()
    add_gateway_flags(parser)
    parser.add_argument("--host", help=f"the address to listen on (default: {default.host})")
    parser.add_argument(
        "--require-keys",
        action="store_true",
        default=None,
        help="serve nobody without a key, even if there are none",
    )
    parser.add_argument(
        "--without-keys",
        action="store_true",
        default=None,
        help="serve other machines although there are no keys",
    )
    parser.add_argument("--port", type=int, help=f"the port, or 0 for a free one (default: {default.port})")
    parser.add_argument(
        "--workers", type=int, metavar="N", help=f"processes that serve requests (default: {default.workers})"
    )
    parser.add_argument("--format", dest="log_format", choices=("auto", "text", "json"), help="of the log")
    parser.add_argument("--json", dest="log_format", action="store_const", const="json", help="log as JSON")


def run(args: argparse.Namespace) -> int:
    settings = settings_from(args)

    from thinkwire.server.run import serve

    serve(settings, partial(_reread, args) if args.config else None)
    return 0


def _reread(args: argparse.Namespace) -> Settings:
    """Reload the config, but reject an empty one: the file may be mid-write, or its disk full."""
    if load_settings(args.config) == Settings():
        raise ConfigError(f"{args.config} sets nothing. If that is meant, restart the gateway.")
    return settings_from(args)
