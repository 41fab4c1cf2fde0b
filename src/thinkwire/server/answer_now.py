"""End a running reply's thinking at its owner's request, whichever worker or gateway has it."""

import asyncio
from collections.abc import Sequence

import aiohttp
from aiohttp import web

from thinkwire.core.errors import ApiError
from thinkwire.pipeline.loop import CallLoop
from thinkwire.server.context import CONTEXT
from thinkwire.server.http import json_response
from thinkwire.store.valkey import ValkeyLink

# Marks a request from another worker, which is not passed on again.
_RELAYED = "thinkwire-relayed"
_KEY_HEADERS = ("Authorization", "x-api-key")


class RunningReplies:
    """The replies that this worker is generating."""

    def __init__(self, sibling_ports: Sequence[int]) -> None:
        # By owner and id, so that another key cannot even tell that a reply exists.
        self.loops: dict[tuple[bytes, str], list[CallLoop]] = {}
        self._sibling_ports = sibling_ports
        self._valkey: ValkeyLink | None = None

    async def share(self, valkey: ValkeyLink) -> None:
        """Ask, and answer, every gateway on this Valkey."""
        self._valkey = valkey
        await valkey.start(lambda owner, reply_id: self._stop_here(bytes.fromhex(owner), reply_id))

    async def stop(self, http: web.Request) -> web.Response:
        owner, reply_id = http[CONTEXT].owner, http.match_info["id"]
        stopped = self._stop_here(owner, reply_id)
        if stopped is None and _RELAYED not in http.headers:
            if self._sibling_ports and (body := await self._ask_siblings(http)):
                return json_response(body)
            if self._valkey:
                stopped = await self._valkey.ask(owner.hex(), reply_id)
        if stopped is None:
            raise ApiError(404, "No reply with this id is running for this key.", code="reply_not_found")
        return json_response({"id": reply_id, "object": "thinking.stop", "stopped": stopped})

    def _stop_here(self, owner: bytes, reply_id: str) -> bool | None:
        """Whether any thinking was ended. None if this worker has no such reply."""
        loops = self.loops.get((owner, reply_id))
        if loops is None:
            return None
        stopped = [loop.end_thinking("request") for loop in loops]
        return any(stopped)

    async def _ask_siblings(self, http: web.Request) -> bytes | None:
        headers = {name: http.headers[name] for name in _KEY_HEADERS if name in http.headers} | {
            _RELAYED: "1"
        }

        async def ask(port: int) -> bytes | None:
            async with session.post(f"http://127.0.0.1:{port}{http.rel_url.raw_path}") as response:
                return await response.read() if response.status == 200 else None

        async with aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout(total=5)) as session:
            replies = await asyncio.gather(*map(ask, self._sibling_ports), return_exceptions=True)
        return next((reply for reply in replies if isinstance(reply, bytes)), None)


class Running:
    """One reply's loops, listed under each of its names until `end`."""

    def __init__(self, replies: RunningReplies, owner: bytes) -> None:
        self.loops: list[CallLoop] = []
        self._listed = replies.loops
        self._owner = owner
        self._keys: list[tuple[bytes, str]] = []

    def name(self, name: str) -> None:
        self._keys.append(key := (self._owner, name))
        self._listed[key] = self.loops

    def end(self) -> None:
        for key in self._keys:
            if self._listed.get(key) is self.loops:  # A later reply may have taken the name.
                del self._listed[key]
        self.loops.clear()
