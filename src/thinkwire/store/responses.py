"""Stored responses. Each holds only its own turn, and names the one before it."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Literal

import msgspec

from thinkwire.core.events import Json
from thinkwire.store.cache.base import Cache


class Record(msgspec.Struct):
    """One turn of a chain, as it is stored."""

    version: Literal[1]
    previous: str | None
    input: list[Json]
    output: list[Json]
    # The rest of the response, which following a chain need not decode.
    rest: msgspec.Raw
    # Where this turn's thinking is carried, so that it can be deleted with the response.
    thinking_keys: list[bytes] = []
    # Some of the turns before it, the latest first, so that they can be read in one query.
    earlier: list[str] = []

    @property
    def response(self) -> Json:
        return msgspec.json.decode(self.rest, type=Json) | {"output": self.output}


class StoredResponses:
    """The responses of one owner. With no cache there are none."""

    def __init__(self, cache: Cache | None, owner: bytes) -> None:
        self._cache = cache
        self._owner = owner

    async def get(self, response_id: str) -> Record | None:
        return (await self.get_all([response_id])).get(response_id)

    async def get_all(self, ids: Iterable[str]) -> dict[str, Record]:
        """Return those that exist. A record of another format version counts as expired."""
        keys, found = {self._key(one): one for one in ids}, {}
        for key, value in (await self._cache.get(list(keys)) if self._cache and keys else {}).items():
            with suppress(msgspec.DecodeError):
                found[keys[key]] = msgspec.json.decode(value, type=Record)
        return found

    async def chain(self, response_id: str | None) -> dict[str, Record | None]:
        """Return a response and those before it, the latest first. A missing one is None, and last."""
        chain: dict[str, Record | None] = {}
        read: dict[str, Record] = {}
        ahead: list[str] = []
        while response_id:
            if response_id not in read:
                read = await self.get_all([response_id, *ahead])
            chain[response_id] = record = read.get(response_id)
            response_id, ahead = (record.previous, record.earlier) if record else (None, [])
        return chain

    async def put(
        self, response: Json, items: list[Json], thinking_keys: Sequence[bytes], before: Sequence[str]
    ) -> None:
        """`before` has the ids of the earlier turns, the latest first."""
        if self._cache:
            # A query for each turn would take seconds on a remote database. So, as in a Fenwick tree, turn 96
            # names 32 turns and turn 97 one, and a chain takes as many queries as its length has bits set.
            earlier = list(before[: len(before) & -len(before)])
            rest = msgspec.Raw(msgspec.json.encode(response | {"output": None}))
            previous, output = response["previous_response_id"], response["output"]
            record = Record(1, previous, items, output, rest, list(thinking_keys), earlier)
            await self._cache.put(self._owner, [self._key(response["id"])], msgspec.json.encode(record))

    async def delete(self, response_id: str) -> None:
        if self._cache:
            await self._cache.delete([self._key(response_id)])

    def _key(self, response_id: str) -> bytes:
        return hashlib.sha256(self._owner + response_id.encode(errors="replace")).digest()
