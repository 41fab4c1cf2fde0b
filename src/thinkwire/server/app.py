"""The ASGI app. Each request gets a route, an admission, and a reply and a record whatever happens."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from contextvars import Context
from typing import Any

from thinkwire.apis.messages.errors import error_body as messages_error
from thinkwire.core.errors import ApiError, ThinkwireError
from thinkwire.server import cors
from thinkwire.server.http import ANTHROPIC_HEADER, Http, Message, Receive, Response, Send, json_response
from thinkwire.server.routes.table import RouteTable
from thinkwire.server.services import Route, Services

_CLIENT_LEFT = 499
# Watching for a client to leave takes a task. A request that is over by then is spared that.
_WATCH_AFTER_SECONDS = 0.02
# For the requests that a shutdown has cut, to tell their clients.
_LAST_WORD_SECONDS = 1
_NO_WEBSOCKET = {"type": "websocket.close"}


class App:
    """It opens its services when the server starts or, mounted in another app, at the first request.

    `own_server` is for uvicorn with nothing in between. There `send` needs no task, and only the end of
    draining cancels a request.
    """

    def __init__(
        self, open_services: Callable[[], AbstractAsyncContextManager[Services]], *, own_server: bool = False
    ) -> None:
        self._open_services, self._own_server = open_services, own_server
        self._services: Services | None = None
        self._keeper: asyncio.Task[None] | None = None
        self._opened: asyncio.Future[Services]
        self._loop: asyncio.AbstractEventLoop
        # Whether it will be told of the shutdown.
        self._has_lifespan = False
        self._unwatched: dict[Http, asyncio.Task[Any]] = {}
        self._watchers: dict[Http, asyncio.Task[None]] = {}
        self._timer: asyncio.TimerHandle | None = None

    async def start(self) -> Services:
        loop, keeper = asyncio.get_running_loop(), self._keeper
        if keeper is None or keeper.done() or keeper.get_loop().is_closed():
            self._services, self._opened, self._closing = None, loop.create_future(), asyncio.Event()
            # In a context of its own, so that nothing of the first request's stays with it.
            self._keeper = loop.create_task(self._keep_open(), context=Context())
        elif keeper.get_loop() is not loop:
            raise ThinkwireError("This app is in use on another event loop. Create one for each loop.")
        return await asyncio.shield(self._opened)

    async def close(self) -> None:
        if self._services and (active := self._services.active):
            for task in (await asyncio.wait(active, timeout=_LAST_WORD_SECONDS))[1]:
                task.cancel()
            await asyncio.gather(*active, return_exceptions=True)
        if self._keeper and not self._keeper.done():
            self._closing.set()
            await self._keeper

    async def _keep_open(self) -> None:
        """A task, since the loop cancels those as it ends. A mounted app gets no other notice."""
        opened = self._opened
        try:
            async with self._open_services() as services:
                self._services, self._routes, self._timer = services, RouteTable(services), None
                self._loop = opened.get_loop()
                opened.set_result(services)
                try:
                    await self._closing.wait()
                finally:
                    self._services = None
                    if self._timer:
                        self._timer.cancel()
        except Exception as error:
            if opened.done():
                raise
            opened.set_exception(error)
        finally:
            opened.cancel()

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await (self._lifespan(receive, send) if scope["type"] == "lifespan" else send(_NO_WEBSOCKET))
            return
        services, task = self._services, asyncio.current_task()
        assert task
        if services is None or task.get_loop() is not self._loop:
            services = await self.start()
        http = Http(scope, receive, send, services.settings.limits.body_bytes, self._own_server)
        services.active.add(task)
        try:
            if response := await self._serve(services, http, task):
                await http.write(response)
            if not self._has_lifespan:
                # A server waits for its requests as it stops, and may then end the process at once.
                await asyncio.shield(services.ledger.flush())
        finally:
            services.active.discard(task)
            http.wait_for("idle")

    async def _serve(self, services: Services, http: Http, task: asyncio.Task[Any]) -> Response | None:
        route, context = self._routes.find(http), http.context
        context.record.api = route.api
        try:
            services.telemetry.begin(context)
            if b"origin" in http.headers:
                http.reply_headers |= cors.headers(http, services.settings)
            await services.admit(http, route)
            self._unwatched[http] = task
            self._timer = self._timer or task.get_loop().call_later(_WATCH_AFTER_SECONDS, self._watch)
            response = await route.handler(http)
            if not http.begun:
                context.record.status = response.status
            return response
        except (Exception, asyncio.CancelledError) as failure:
            if error := http.error_for(failure):
                return _refusal(http, route, error)
            context.record.outcome, context.record.status = "cancelled", _CLIENT_LEFT
            others = task.uncancel() if http.left else task.cancelling()
            if others and not self._own_server:
                raise
            return None
        finally:
            if not self._unwatched.pop(http, None) and (watcher := self._watchers.pop(http, None)):
                watcher.cancel()
            http.error_event = None  # It refers back to `http`, and the cycle would hold the request.
            context.record.duration = context.elapsed()
            if route.api:
                # A stranger is counted, but cannot fill the ledger.
                if http.stranger:
                    services.ledger.count(context.record)
                for observe in services.telemetry.observers if http.stranger else services.observers:
                    observe(context.record)
            elif lines := services.telemetry.lines:
                lines.other_request(context.record, http.method, http.path, polled=route.access != "key")

    def _watch(self) -> None:
        for http, task in self._unwatched.items():
            self._watchers[http] = asyncio.create_task(http.cancel_on_disconnect(task))
        self._unwatched.clear()
        self._timer = None

    async def _lifespan(self, receive: Receive, send: Send) -> None:
        self._has_lifespan = True
        for step, run in (("startup", self.start), ("shutdown", self.close)):
            await receive()
            try:
                await run()
            except Exception as error:
                await send({"type": f"lifespan.{step}.failed", "message": str(error)})
                raise
            await send({"type": f"lifespan.{step}.complete"})


def _refusal(http: Http, route: Route, error: ApiError) -> Response:
    if error.status > 599:  # An upstream's own, which HTTP does not have.
        error.status = 502
    http.context.failed(error)
    if error.code == "model_not_found" and http.context.models is not None:
        # The full message lists models that this key may not know of.
        error = ApiError(404, "There is no such model. See /v1/models.", code=error.code, param="model")
    if http.begun and http.error_event:
        return Response(http.error_event(error), {})
    # The routes that are no one API's, such as the list of models, answer in the caller's.
    shape = messages_error if not route.api and ANTHROPIC_HEADER in http.headers else route.error_body
    return json_response(shape(error), error.status, error.headers)
