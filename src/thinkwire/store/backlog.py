"""Batches that wait for the database: a private file for each, or memory where the disk fails too."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from thinkwire.core.record import Record
from thinkwire.store.sync import sync_folder, write_synced

log = logging.getLogger("thinkwire")

_MAX_HELD_BYTES = 32 * 2**20


class Backlog:
    """Workers share the folder. Two may replay one batch, which the ledger counts once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._held: dict[Path, bytes] = {}

    async def add(self, batch: Sequence[Record]) -> None:
        path, data = self._folder / f"{batch[0].id}.json", msgspec.json.encode(batch)
        try:
            await asyncio.to_thread(self._save, path, data)
        except OSError as error:
            if sum(map(len, self._held.values())) + len(data) <= _MAX_HELD_BYTES:
                self._held[path] = data
            else:
                log.error("%d records of the ledger are lost. Cannot write %s: %s.", len(batch), path, error)

    async def replay(self, write: Callable[[Sequence[Record]], Awaitable[None]]) -> None:
        """Stops at the first failure. The order is random, so that no batch can hold the rest up for good."""
        for path, data in list(self._held.items()):
            await write(msgspec.json.decode(data, type=list[Record]))
            del self._held[path]
        paths = list(self._folder.glob("*.json"))
        for path in random.sample(paths, len(paths)):
            with suppress(FileNotFoundError):  # Another worker was first.
                try:
                    batch = msgspec.json.decode(await asyncio.to_thread(path.read_bytes), type=list[Record])
                except msgspec.DecodeError as error:
                    log.error("%s is damaged, and was set aside: %s.", path, error)
                    path.rename(path.with_suffix(".damaged"))
                else:
                    await write(batch)
                    path.unlink()

    def close(self) -> None:
        if self._held:
            log.error(
                "%d batches of the ledger are lost: %s cannot be written.", len(self._held), self._folder
            )

    def _save(self, path: Path, data: bytes) -> None:
        self._folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        draft = path.with_suffix(".draft")
        try:
            draft.touch(mode=0o600)
            with draft.open("wb") as file:
                write_synced(file, data)
            draft.replace(path)
            sync_folder(self._folder)
        finally:
            draft.unlink(missing_ok=True)
