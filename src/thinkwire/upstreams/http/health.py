"""Track which replicas are up, from ordinary calls and from health checks."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence

from thinkwire.core.errors import ApiError
from thinkwire.upstreams.http.replicas import Replica, Replicas


class Health:
    """Checks replicas every `seconds`.

    A single replica is checked only while it is down, or on demand. `check` raises ApiError for a replica
    that is down. `on_change` gets the replica and its previous `problem`.
    """

    def __init__(
        self, replicas: Callable[[], Replicas], check: Callable[[Replica], Awaitable[object]], seconds: float
    ) -> None:
        self._replicas, self._check, self._seconds = replicas, check, seconds
        self.on_change: Callable[[Replica, str | None], object] = lambda replica, before: None
        self._checks: dict[Replica, asyncio.Task[None]] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._closed = False
        self._schedule_checks()

    def note(self, replica: Replica, problem: str = "") -> None:
        before, replica.problem, replica.seen_at = replica.problem, problem, time.monotonic()
        if before is None or bool(before) != bool(problem):
            self.on_change(replica, before)
            self._schedule_checks()

    def is_fresh(self, replica: Replica) -> bool:
        return replica.problem is not None and time.monotonic() - replica.seen_at < self._seconds

    def refresh(self) -> list[asyncio.Task[None]]:
        """Check the replicas whose state is stale. Concurrent callers share the checks."""
        return self._start([one for one in self._replicas().all if not self.is_fresh(one)])

    def close(self) -> None:
        self._closed = True
        for pending in (self._timer, *self._checks.values()):
            if pending:
                pending.cancel()

    def _watched(self) -> Sequence[Replica]:
        replicas = self._replicas().all
        return replicas if len(replicas) > 1 or replicas[0].problem else ()

    def _schedule_checks(self) -> None:
        if self._watched() and not (self._timer or self._closed):
            self._timer = asyncio.get_running_loop().call_later(self._seconds, self._check_watched)

    def _check_watched(self) -> None:
        self._timer = None
        self._start(self._watched())
        self._schedule_checks()

    def _start(self, replicas: Sequence[Replica]) -> list[asyncio.Task[None]]:
        for replica in replicas:
            if replica not in self._checks or self._checks[replica].done():
                self._checks[replica] = asyncio.create_task(self._run_check(replica))
        return [self._checks[replica] for replica in replicas]

    async def _run_check(self, replica: Replica) -> None:
        """Any status below 500 shows that the replica is up."""
        problem = ""
        try:
            await self._check(replica)
        except ApiError as error:
            if error.status >= 500:
                self._replicas().cool_down(replica)
                problem = error.message
        self.note(replica, problem)
