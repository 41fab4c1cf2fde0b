"""Append each reply to a file as it arrives, so that a sweep can be interrupted and resumed."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import msgspec

from thinkwire.core.errors import ThinkwireError

FORMAT = 1
_START = b'{"thinkwire_sweep":'


class Result(msgspec.Struct, kw_only=True):
    """One reply. It is not graded here, so a change of the expected answers costs no request."""

    thinkwire_sweep: int = FORMAT
    key: str
    model: str
    line: int
    budget: int | None
    repeat: int
    concurrency: int
    answer: str
    finish_reason: str | None
    thinking_ended: str | None
    thinking_tokens: int | None
    total_tokens: int | None
    seconds: float
    # None in a sweep that was begun by a release that has no early stop.
    early_stop: bool | None = None
    # None where the gateway did not try one.
    probe_tokens: int | None = None
    prompt_tokens: int = 0
    cost: float | None = None
    # The gateway's digest of the model and its config, if it gave one.
    fingerprint: str | None = None
    # Each tool call's `name` and `arguments`.
    calls: list[dict[str, Any]] = []


class _Version(msgspec.Struct):
    thinkwire_sweep: int


def result_key(*causes: Any) -> str:
    """A digest of everything that determines a reply. A result is reused only for the same key."""
    return hashlib.sha256(json.dumps(causes, sort_keys=True).encode()).hexdigest()[:32]


class Results:
    """The file is only ever appended to."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # Every result in the file, and those that `select` matched to the current model.
        self.all: list[Result] = []
        self.by_key: dict[str, Result] = {}
        self._fingerprint: str | None = None

    def __enter__(self) -> Self:
        with self._file_errors():
            self.path.touch()
            with self.path.open("rb") as lines:
                last = b"\n"
                for number, last in enumerate(lines, 1):
                    self._load(number, last)
            self._file = self.path.open("ab", buffering=0)
        self._ends_mid_line = not last.endswith(b"\n")
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def select(self, model: str, fingerprint: str) -> None:
        """Use only this model's results. One with no fingerprint counts if it asked for the model by name."""
        self._fingerprint, names = fingerprint, (model, model.partition("/")[2])
        self.by_key = {
            one.key: one
            for one in self.all
            if one.fingerprint == fingerprint or (one.fingerprint is None and one.model in names)
        }

    def select_latest(self, keys: set[str]) -> None:
        """Where the gateway cannot say, use the results of the model that last answered these requests."""
        own = [one for one in self.all if one.key in keys]
        self.by_key = {one.key: one for one in own if one.fingerprint == own[-1].fingerprint}

    def add(self, result: Result) -> None:
        result.fingerprint = self._fingerprint
        data = b"\n" * self._ends_mid_line + msgspec.json.encode(result) + b"\n"
        with self._file_errors():
            while data:
                data = data[self._file.write(data) :]
            os.fsync(self._file.fileno())
        self._ends_mid_line = False
        self.all.append(result)
        self.by_key[result.key] = result

    def _load(self, number: int, line: bytes) -> None:
        where = f"{self.path} line {number}"
        try:
            version = msgspec.json.decode(line, type=_Version).thinkwire_sweep
            if version != FORMAT:
                raise ThinkwireError(
                    f"{where} has format {version}, and this thinkwire reads {FORMAT}. "
                    "Name another file with --results."
                )
            self.all.append(msgspec.json.decode(line, type=Result))
        except (msgspec.DecodeError, UnicodeDecodeError):
            # A line truncated by a crash still starts like a result. Its request is made again.
            if not _START.startswith(line.strip(b"\0\r\n")[: len(_START)]):
                raise ThinkwireError(
                    f"{where} is not a result of a sweep. Name another file with --results."
                ) from None

    @contextmanager
    def _file_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ThinkwireError(
                f"Cannot keep results in {self.path}: {error.strerror}. Name another file with --results."
            ) from None
