"""The ASGI app: it routes and authenticates each request, and always replies to it and records it."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from contextvars import Context
from typing import Any

from thinkwire.apis.chat.errors import for_opencode
from thinkwire.apis.messages.errors import error_body as messages_error
from thinkwire.core.errors import ApiError, ThinkwireError
from thinkwire.server import cors
from thinkwire.server.http import ANTHROPIC_HEADER, Http, Message, Receive, Response, Send, json_response
from thinkwire.server.routes.table import RouteTable
from thinkwire.server.services import Route, Services
from thinkwire.server.websocket import WebSocket

_CLIENT_LEFT = 499
# Watching for a disconnect costs a task, which a request that ends sooner than this avoids.
_WATCH_AFTER_SECONDS = 0.02
# How long the requests that a shutdown cancelled get to send their error.
_FINAL_ERROR_SECONDS = 1


class App:
    """Opens its services at startup or, when mounted in another app, at the first request.

    `own_server` means that it runs directly on uvicorn, where `send` needs no task and only the drain timeout
    cancels a request.
    """

    def __init__(
        self, open_services: Callable[[], AbstractAsyncContextManager[Services]], *, own_server: bool = False
    ) -> None:
        self._open_services, self._own_server = open_services, own_server
        self._services: Services | None = None
        self._services_task: asyncio.Task[None] | None = None
        self._opened: asyncio.Future[Services]
        self._loop: asyncio.AbstractEventLoop
        # Whether the server sends lifespan events, and so will announce the shutdown.
        self._has_lifespan = False
        self._unwatched: dict[Http, asyncio.Task[Any]] = {}
        self._watchers: dict[Http, asyncio.Task[None]] = {}
        self._timer: asyncio.TimerHandle | None = None

    async def start(self) -> Services:
        loop, services_task = asyncio.get_running_loop(), self._services_task
        if services_task is None or services_task.done() or services_task.get_loop().is_closed():
            self._services, self._opened, self._closing = None, loop.create_future(), asyncio.Event()
            self._draining = asyncio.Event()
            # A fresh context, so that the task does not keep the first request's context variables.
            self._services_task = loop.create_task(self._keep_open(), context=Context())
        elif services_task.get_loop() is not loop:
            raise ThinkwireError("This app is in use on another event loop. Create one for each loop.")
        return await asyncio.shield(self._opened)

    def drain(self) -> None:
        """Close each WebSocket once its replies have ended."""
        self._draining.set()

    async def close(self) -> None:
        if self._services and (active := self._services.active):
            for task in (await asyncio.wait(active, timeout=_FINAL_ERROR_SECONDS))[1]:
                task.cancel()
            await asyncio.gather(*active, return_exceptions=True)
        if self._services_task and not self._services_task.done():
            self._closing.set()
            await self._services_task

    async def _keep_open(self) -> None:
        """Hold the services open. The loop cancels this task at exit, a mounted app's only notice of that."""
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
            await (
                self._lifespan(receive, send)
                if scope["type"] == "lifespan"
                else self._websocket(scope, receive, send)
            )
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
                # With no shutdown event, the process may exit right after the last request, so flush now.
                await asyncio.shield(services.ledger.flush())
        finally:
            services.active.discard(task)
            http.wait_for("idle")

    async def _websocket(self, scope: Message, receive: Receive, send: Send) -> None:
        max_bytes = (await self.start()).settings.limits.body_bytes
        await WebSocket(self, scope, receive, send, max_bytes).serve(self._draining)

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
            if not http.started:
                context.record.status = response.status
            return response
        except (Exception, asyncio.CancelledError) as failure:
            if error := http.error_for(failure):
                return _error_response(http, route, error)
            context.record.outcome, context.record.status = "cancelled", _CLIENT_LEFT
            others = task.uncancel() if http.disconnected else task.cancelling()
            if others and not self._own_server:
                raise
            return None
        finally:
            if not self._unwatched.pop(http, None) and (watcher := self._watchers.pop(http, None)):
                watcher.cancel()
            http.error_event = None  # It refers back to `http`, and the cycle would hold the request.
            context.record.duration = context.elapsed()
            if route.api:
                # An unauthenticated request is counted, but gets no row, so that it cannot fill the ledger.
                if http.unauthenticated:
                    services.ledger.count(context.record)
                for observe in services.telemetry.observers if http.unauthenticated else services.observers:
                    observe(context.record)
            elif lines := services.telemetry.lines:
                lines.other_request(context.record, http.method, http.path, polled=route.is_polled)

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


def _error_response(http: Http, route: Route, error: ApiError) -> Response:
    if error.status > 599:  # An upstream sent a status that is not valid HTTP.
        error.status = 502
    http.context.failed(error)
    if http.started and http.error_event:
        is_opencode = http.header(b"user-agent").startswith("opencode")
        return Response(http.error_event(for_opencode(error) if is_opencode else error), {})
    # Routes that several APIs share, such as the model list, use the caller's error shape.
    shape = messages_error if not route.api and ANTHROPIC_HEADER in http.headers else route.error_body
    return json_response(shape(error), error.status, error.headers)
