"""Make the gateway's settings from flags, then the config file, then the environment."""

import argparse
import math
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from thinkwire.config.settings import EmbeddedSettings, Settings, UpstreamSettings
from thinkwire.core.errors import ConfigError

# A flag with one of these names sets the key of that name, in any command that has it.
_KEYS = ("host", "port", "workers", "require_keys", "without_keys", "reasoning_parser", "tokenizer")


def add_config_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="a TOML config file; flags override it")


def add_upstream_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--upstream",
        action="append",
        default=[],
        metavar="NAME[=URL]",
        help="an engine or provider, whose models are named NAME/MODEL; may be repeated",
    )


def add_format_flags(
    parser: argparse.ArgumentParser, meaning: str, formats: tuple[str, ...] = ("text", "json")
) -> None:
    """`--format`, whose default is the first, and `--json`, which is short for `--format json`."""
    parser.add_argument("--format", choices=formats, default=formats[0], help=f"(default: {formats[0]})")
    parser.add_argument("--json", dest="format", action="store_const", const="json", help=meaning)


def add_gateway_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags that say which engines there are and how to read them."""
    add_upstream_flag(parser)
    parser.add_argument(
        "--model",
        dest="embedded_model",
        metavar="REPO_OR_PATH",
        help="run this model on the embedded engine",
    )
    parser.add_argument(
        "--context",
        type=number_type(int, 1, "a number of tokens"),
        metavar="N",
        help="the embedded engine's context window (default: what the model and the memory allow); "
        "without that engine, the default `context_window` of every model",
    )
    parser.add_argument(
        "--reasoning-parser",
        metavar="NAME",
        help="the format of the thinking (default: picked from the model's name and chat template)",
    )
    parser.add_argument(
        "--tokenizer", metavar="REPO_OR_PATH", help="count with this tokenizer where the engine cannot"
    )
    add_config_flag(parser)


def number_type(read: Callable[[str], float], minimum: float, wanted: str) -> Callable[[str], float]:
    """The type of a flag whose value is a finite number of at least `minimum`."""

    def number(text: str) -> float:
        with suppress(ValueError):
            if minimum <= (value := read(text)) < math.inf:
                return value
        raise argparse.ArgumentTypeError(f"{text!r} is not {wanted}")

    return number


def settings_from(args: argparse.Namespace) -> Settings:
    """The settings for a command that has any of the flags above."""
    flags = vars(args)
    settings = Settings()
    if flags.get("config"):
        from thinkwire.config.load import load_settings

        settings = load_settings(args.config)
    for field in msgspec.structs.fields(Settings):
        if field.name in _KEYS and (value := flags.get(field.name)) is not None:
            try:
                setattr(settings, field.name, msgspec.convert(value, field.type))
            except msgspec.ValidationError as error:
                raise ConfigError(f"--{field.name.replace('_', '-')} cannot be {value}. {error}.") from None
    if flags.get("log_format"):
        settings.log.format = args.log_format
    if flags.get("embedded_model"):
        settings.embedded = settings.embedded or EmbeddedSettings()
        settings.embedded.model = args.embedded_model
    for name, url in _named_urls(flags.get("upstream", [])).items():
        upstream = settings.upstreams.setdefault(name, UpstreamSettings())
        upstream.url = url or upstream.url
    _add_vllm_from_environment(settings)
    if flags.get("context"):
        if settings.embedded or not settings.upstreams:
            settings.embedded = settings.embedded or EmbeddedSettings()
            settings.embedded.context = args.context
        else:
            settings.context_window = args.context
    return settings


def _named_urls(flags: list[str]) -> dict[str, str]:
    urls: dict[str, str] = {}
    for flag in flags:
        name, equals, url = flag.partition("=")
        if not name or "/" in name or ":" in name:
            raise ConfigError("--upstream needs a name before the URL, as in vllm=http://127.0.0.1:8000/v1.")
        if equals and not url:
            raise ConfigError(f"--upstream {name}= has no URL after the `=`.")
        if name in urls:
            raise ConfigError(f"--upstream {name} is given twice. Each upstream needs a name of its own.")
        urls[name] = url
    return urls


def _add_vllm_from_environment(settings: Settings) -> None:
    """As in Llama Stack, a VLLM_URL that is not empty adds `vllm`, with VLLM_API_TOKEN as its key."""
    if url := os.environ.get("VLLM_URL"):
        vllm = settings.upstreams.setdefault("vllm", UpstreamSettings())
        if vllm.url is None:
            vllm.url = url
            vllm.api_key = vllm.api_key or os.environ.get("VLLM_API_TOKEN") or None
