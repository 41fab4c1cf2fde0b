"""Downloads a model from the Hugging Face hub into the user's own cache."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub.errors import HfHubHTTPError
from tqdm import tqdm

from thinkwire.core.errors import ThinkwireError
from thinkwire.embedded.weights import convert, metadata
from thinkwire.embedded.weights.disk import check_room

Report = Callable[[int, int], None]

_TIMEOUT_SECONDS = 10
_PREFERRED_QUANTS = ("Q4_K_M", "Q8_0")
_SHARD = re.compile(r"-\d{5}-of-(\d{5})(?=\.gguf$)")


def download(repo: str, quant: str | None, file: str | None, *, conversions: Path, report: Report) -> Path:
    """The path of a GGUF file, or of a checkpoint's folder if the repository has no GGUF.

    A checkpoint's weights are downloaded only if `conversions` has room for what they become.
    """
    if not file:
        files = _list_files(repo)
        if not (quant or any(name.endswith(".gguf") for name in files)):
            return _download_checkpoint(repo, files, conversions, report)
        file = _choose(files, quant)
    return _download_weights(repo, _shards(file), {}, report)


def _list_files(repo: str) -> list[str]:
    """The repository's files; without the hub, those that are in the cache."""
    try:
        with _explained():
            info = hub.model_info(repo, timeout=_TIMEOUT_SECONDS)
    except ThinkwireError:
        cache = hub.scan_cache_dir().repos if Path(hub.constants.HF_HUB_CACHE).is_dir() else ()
        for cached in cache:
            if cached.repo_id == repo and (main := cached.refs.get("main")):
                return [file.file_path.relative_to(main.snapshot_path).as_posix() for file in main.files]
        raise
    return [sibling.rfilename for sibling in info.siblings or ()]


def _choose(files: list[str], quant: str | None) -> str:
    # An mmproj file is a vision model's projector, and a sharded model goes by its first shard.
    models = [f for f in sorted(files) if f.endswith(".gguf") and "mmproj" not in f and f == _shards(f)[0]]
    for wanted in (quant,) if quant else _PREFERRED_QUANTS:
        ending = re.compile(rf"(^|[-._/]){re.escape(wanted)}\.gguf$", re.IGNORECASE)
        if matches := [name for name in models if ending.search(_SHARD.sub("", name))]:
            return min(matches, key=len)
    if len(models) == 1 and not quant:
        return models[0]
    if not models:
        raise ThinkwireError("the repository has no GGUF file")
    raise ThinkwireError(f"name one of its files, as org/repo/file.gguf: {', '.join(models)}")


def _shards(file: str) -> list[str]:
    shard = _SHARD.search(file)
    if not shard:
        return [file]
    return [_SHARD.sub(f"-{number:05}-of-{shard[1]}", file) for number in range(1, int(shard[1]) + 1)]


def _download_checkpoint(repo: str, files: list[str], conversions: Path, report: Report) -> Path:
    weights = [name for name in files if fnmatchcase(name, convert.WEIGHTS)]
    if not weights or "config.json" not in files:
        raise ThinkwireError("the repository has neither a GGUF file nor a safetensors checkpoint")
    small = [_download_file(repo, name, lambda size: None) for name in metadata.FILES if name in files]
    folder = small[0].parent
    if missing := [name for name in weights if not (folder / name).exists()]:
        _download_weights(repo, missing, {conversions: convert.converted_size(folder)}, report)
    return folder


def _download_weights(repo: str, files: list[str], later_needs: dict[Path, int], report: Report) -> Path:
    """The path of the first file."""
    with _explained():
        cached = {name: hub.try_to_load_from_cache(repo, name) for name in files}
        paths = {name: Path(path) for name, path in cached.items() if isinstance(path, str)}
        # Unlike a download, this gives up at once when the hub is out of reach.
        sizes = {
            name: hub.get_hf_file_metadata(hub.hf_hub_url(repo, name), timeout=_TIMEOUT_SECONDS).size or 0
            for name in files
            if name not in paths
        }
    done, total = 0, sum(sizes.values())
    check_room({Path(hub.constants.HF_HUB_CACHE): total} | later_needs)
    for name, size in sizes.items():
        paths[name] = _download_file(repo, name, partial(_report_after, report, done, total))
        done += size
        report(done, total)
    return paths[files[0]]


def _report_after(report: Report, before: int, total: int, size: int) -> None:
    report(min(before + size, total), total)


def _download_file(repo: str, name: str, report: Callable[[int], None]) -> Path:
    bars: list[tqdm] = []

    class Bar(tqdm):  # type: ignore[misc]
        """Reports instead of drawing. A file may have two bars: bytes received, and bytes written."""

        def __init__(self, total: int | None = None, initial: int = 0, **_: object) -> None:
            bars.append(self)
            super().__init__(total=total, initial=initial, disable=False, file=io.StringIO())

        def display(self, msg: str | None = None, pos: int | None = None) -> None:
            report(int(max(bar.n for bar in bars)))

    with _explained():
        return Path(hub.hf_hub_download(repo, name, tqdm_class=Bar))


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The library passes on the errors of whichever HTTP client it uses.
        for cause in (error, error.__cause__):
            if isinstance(cause, HfHubHTTPError):
                response = cause.response
                raise ThinkwireError(
                    f"the hub answered {response.status_code} {response.reason_phrase}"
                ) from error
        reason = str(error.__cause__ or error).partition("\n")[0].rstrip(".")
        raise ThinkwireError(f"the download failed ({reason})") from error
