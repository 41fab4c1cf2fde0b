"""Stored responses. Each holds only its own turn and names the one before it, so a chain grows linearly."""

import hashlib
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

    @property
    def response(self) -> Json:
        return msgspec.json.decode(self.rest, type=Json) | {"output": self.output}


class StoredResponses:
    """Those of one owner. With no cache there are none."""

    def __init__(self, cache: Cache | None, owner: bytes) -> None:
        self._cache = cache
        self._owner = owner

    async def get(self, response_id: str) -> Record | None:
        """A record of another format version counts as expired."""
        for value in (await self._cache.get([self._key(response_id)]) if self._cache else {}).values():
            with suppress(msgspec.DecodeError):
                return msgspec.json.decode(value, type=Record)
        return None

    async def put(self, response: Json, items: list[Json]) -> None:
        if self._cache:
            rest = msgspec.Raw(msgspec.json.encode(response | {"output": None}))
            record = Record(1, response["previous_response_id"], items, response["output"], rest)
            await self._cache.put(self._key(response["id"]), msgspec.json.encode(record))

    async def delete(self, response_id: str) -> None:
        if self._cache:
            await self._cache.delete(self._key(response_id))

    def _key(self, response_id: str) -> bytes:
        return hashlib.sha256(self._owner + response_id.encode(errors="replace")).digest()
