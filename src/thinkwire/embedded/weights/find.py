"""Decides which GGUF file the embedded engine loads."""

import json
import logging
import os
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from urllib.parse import quote

import msgspec

from thinkwire.core.errors import ThinkwireError
from thinkwire.core.events import Json
from thinkwire.core.home import home
from thinkwire.embedded.children import Children
from thinkwire.embedded.progress import Progress

Report = Callable[[str, Progress], None]

STAND_IN = "HuggingFaceTB/SmolLM2-135M-Instruct"
# The first that is available is used.
DEFAULTS = ("Qwen/Qwen3-0.6B-GGUF/Qwen3-0.6B-Q8_0.gguf", "HuggingFaceTB/SmolLM3-3B", STAND_IN)
_STAND_INS = {STAND_IN.lower(), "huggingfacetb/smollm2-360m-instruct"}
# Default limits by repository. Each lets two cores answer a short question within 90 s of a start.
_EARLY_STOP = {"budget": 2048, "early_stop": True}
_LIMITS: dict[str, Json] = {
    "qwen/qwen3-0.6b-gguf": {"budget": 512},
    "huggingfacetb/smollm3-3b": _EARLY_STOP,
    "ibm-granite/granite-3.3-2b-instruct": _EARLY_STOP,
}

HUB_NAME = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*(?<!\.gguf))(?::(?P<quant>[\w.-]+)|/(?P<file>.+\.gguf))?")

log = logging.getLogger("thinkwire")


class Source(msgspec.Struct, frozen=True):
    """A model as the user named it: an absolute path, or a hub name."""

    place: Path | str
    name: str


class Weights(msgspec.Struct, frozen=True):
    """A GGUF file that is on this machine."""

    path: Path
    name: str


def is_stand_in(name: str) -> bool:
    """Whether the model was not trained to reason, and has to be led through a think block."""
    return name.lower() in _STAND_INS


def default_limits(name: str) -> Json:
    return _LIMITS.get(name.lower(), {})


def find_sources(model: str | None) -> list[Source]:
    """The models to try in turn. This uses no network, so a malformed name fails at once."""
    return [_source(one) for one in (DEFAULTS if model is None else [model])]


def find_weights(sources: list[Source], children: Children, report: Report) -> Weights:
    for source, following in pairwise(sources):
        try:
            return _weights(source, children, report)
        except ThinkwireError as error:
            caveat = ", which was not trained to reason" if is_stand_in(following.name) else ""
            log.warning("%s Trying %s%s.", error, following.name, caveat)
    return _weights(sources[-1], children, report)


def _source(model: str) -> Source:
    path = Path(os.path.expanduser(model)).absolute()  # noqa: PTH111 (pathlib raises on an unknown user)
    if path.is_file():
        return Source(path, path.name.removesuffix(".gguf"))
    if model and path.is_dir():
        return Source(path, path.resolve().name)
    if hub := HUB_NAME.fullmatch(model):
        return Source(model, hub["repo"])
    raise ThinkwireError(
        f"There is no file or folder {model!r}. Give a .gguf file, a checkpoint's folder, "
        "or a hub name: org/repo, org/repo:QUANT or org/repo/file.gguf."
    )


def _weights(source: Source, children: Children, report: Report) -> Weights:
    if isinstance(source.place, str):
        path = _from_hub(source, children, report)
    else:
        path = _prepare(source, children, report) if source.place.is_dir() else source.place
    return Weights(path, source.name)


def _from_hub(source: Source, children: Children, report: Report) -> Path:
    """A name is looked up once, so later starts need neither the hub nor its library."""
    path_file = home() / "models" / f"{quote(str(source.place), safe='')}.path"
    with suppress(OSError):
        if (known := Path(os.fsdecode(path_file.read_bytes()))).is_file():
            return known
    path = _prepare(source, children, report)
    with suppress(OSError):  # A missing or half-written file only costs another lookup.
        path_file.parent.mkdir(parents=True, exist_ok=True)
        path_file.write_bytes(bytes(path))
    return path


def _prepare(source: Source, children: Children, report: Report) -> Path:
    """Download and convert in a child process, so that the memory is freed when it exits."""
    message = {}
    with children.spawn("weights.prepare", str(source.place)) as process:
        assert process.stdout
        for message in map(json.loads, process.stdout):
            if "phase" in message:
                report(source.name, Progress(**message))
    children.check()
    if "path" in message:
        return Path(message["path"])
    cause = message.get("fault", f"preparing it ended with status {process.returncode}")
    raise ThinkwireError(f"Cannot get {source.place}: {cause}.")
