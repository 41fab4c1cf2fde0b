"""End a running reply's thinking at its owner's request, whichever worker or gateway has it."""

from collections.abc import Callable
from typing import Any, Protocol

from thinkwire.core.errors import ApiError
from thinkwire.pipeline.loop import CallLoop
from thinkwire.server.http import Http, Response, json_response


class Peers(Protocol):
    """Other workers: those of this gateway, or all on a Valkey."""

    async def start(self, answer: Callable[..., Any]) -> None: ...

    async def ask(self, *question: str) -> Any: ...


class RunningReplies:
    """The replies that this worker is generating."""

    def __init__(self) -> None:
        # By owner and id, so that another key cannot even tell that a reply exists.
        self.loops: dict[tuple[bytes, str], list[CallLoop]] = {}
        self._peers: list[Peers] = []

    async def share(self, peers: Peers) -> None:
        """Ask these too, before any that were given earlier, and answer them."""
        self._peers.insert(0, peers)
        await peers.start(self._stop_here)

    async def stop(self, http: Http) -> Response:
        question = http.context.owner.hex(), http.param
        stopped = self._stop_here(*question)
        for peers in self._peers:
            if stopped is None:
                stopped = await peers.ask(*question)
        if stopped is None:
            raise ApiError(404, "No reply with this id is running for this key.", code="reply_not_found")
        return json_response({"id": http.param, "object": "thinking.stop", "stopped": stopped})

    def _stop_here(self, owner: str, reply_id: str) -> bool | None:
        """Whether any thinking was ended. None if this worker has no such reply."""
        loops = self.loops.get((bytes.fromhex(owner), reply_id))
        if loops is None:
            return None
        stopped = [loop.end_thinking("request") for loop in loops]
        return any(stopped)


class Running:
    """One reply's loops, listed under each of its names until `end`."""

    def __init__(self, replies: RunningReplies, owner: bytes) -> None:
        self.loops: list[CallLoop] = []
        self._listed = replies.loops
        self._owner = owner
        self._keys: set[tuple[bytes, str]] = set()

    def name(self, name: str) -> None:
        self._keys.add(key := (self._owner, name))
        self._listed[key] = self.loops

    def end(self) -> None:
        for key in self._keys:
            if self._listed.get(key) is self.loops:  # A later reply may have taken the name.
                del self._listed[key]
        self.loops.clear()
