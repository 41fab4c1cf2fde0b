"""End a running reply's thinking at its owner's request, whichever worker or gateway has it."""

from collections.abc import Callable
from typing import Any, Protocol

from thinkwire.core.errors import ApiError
from thinkwire.reasoning.reply import Reply
from thinkwire.server.http import Http, Response, json_response


class Peers(Protocol):
    """Other workers: this gateway's, or all those that share a Valkey."""

    async def start(self, answer: Callable[..., Any]) -> None: ...

    async def ask(self, *question: str) -> Any: ...


class RunningReplies:
    """The replies that this worker is generating."""

    def __init__(self) -> None:
        # Keyed by owner and id, so that another key cannot even tell that a reply exists.
        self.replies: dict[tuple[bytes, str], list[Reply]] = {}
        self._peers: list[Peers] = []

    async def share(self, peers: Peers) -> None:
        """Exchange stop requests with these peers too. They are asked before any added earlier."""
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
        replies = self.replies.get((bytes.fromhex(owner), reply_id))
        if replies is None:
            return None
        stopped = [reply.end_thinking("request") for reply in replies]
        return any(stopped)


class Running:
    """One request's replies, registered under each of its ids until `end`."""

    def __init__(self, running: RunningReplies, owner: bytes) -> None:
        self.replies: list[Reply] = []
        self._listed = running.replies
        self._owner = owner
        self._keys: set[tuple[bytes, str]] = set()

    def name(self, name: str) -> None:
        self._keys.add(key := (self._owner, name))
        self._listed[key] = self.replies

    def end(self) -> None:
        for key in self._keys:
            if self._listed.get(key) is self.replies:  # A later request may have reused the id.
                del self._listed[key]
        self.replies.clear()
