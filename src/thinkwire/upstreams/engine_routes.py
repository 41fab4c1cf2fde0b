"""Query an engine's own routes for its template, a rendered prompt or the token ids of a text."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from thinkwire.core.errors import ApiError
from thinkwire.core.events import Json
from thinkwire.core.jsontext import dig
from thinkwire.profiles.dialect import Dialect, Route
from thinkwire.reasoning.prompt import QUESTION
from thinkwire.upstreams.http.client import Client, NoSuchRoute

T = TypeVar("T")


async def ask_route(client: Client, path: str, body: Json | None = None) -> Any:
    """The route's reply, or None if it rejects the request or does not exist.

    A transient error is retried once unless it was slow, and then raised.
    """
    may_retry = True
    while True:
        try:
            return await client.look_up(path, body)
        except ApiError as error:
            if not error.is_transient or error.status == 501 or isinstance(error, NoSuchRoute):
                return None
            if not may_retry or error.code in ("upstream_timeout", "upstream_unreachable"):
                raise
            may_retry = False


class EngineRoutes:
    """Each method returns None if the engine has no such route, rejects the request, or fails.

    `failures` counts the last case. A conclusion drawn while it rises is a guess, and must not be cached.
    `translate` rewrites the body of a route that takes a chat request, for an engine with an API of its own.
    """

    def __init__(
        self,
        client: Client,
        dialect: Dialect,
        model: str,
        translate: Callable[[Json], Awaitable[Json]] | None = None,
    ) -> None:
        self._translate = translate
        self._client = client
        self._dialect = dialect
        self._model = model
        self.failures = 0
        self.available = dialect.identify is not None

    @property
    def renders(self) -> bool:
        return self._dialect.render is not None

    async def template(self) -> str | None:
        return await self._ask(self._dialect.template, str)

    async def thinks(self) -> bool | None:
        capabilities = await self._ask(self._dialect.capabilities, list)
        return None if capabilities is None else "thinking" in capabilities

    async def modalities(self) -> list[Any] | None:
        stated = await self._ask(self._dialect.modalities, object)
        if isinstance(stated, dict):
            return [name for name, is_taken in stated.items() if is_taken]
        return stated if isinstance(stated, list) else None

    async def context_window(self) -> int | None:
        return await self._ask(self._dialect.context_window, int) or None

    async def tokenize(self, text: str) -> list[int] | None:
        return await self._ask(self._dialect.tokenize, list, text)

    async def detokenize(self, ids: list[int]) -> str | None:
        return await self._ask(self._dialect.detokenize, str, ids)

    async def render(self, request: Json) -> str | None:
        """The prompt that a chat request becomes."""
        prompt = await self.render_as_given(request)
        if isinstance(prompt, list):
            return await self.detokenize(prompt)
        return prompt if isinstance(prompt, str) else None

    async def render_as_given(self, request: Json) -> Any:
        """Text or token ids, whichever the engine gives."""
        return await self._ask(self._dialect.render, object, fields=request)

    async def prompt_size(self, request: Json) -> int | None:
        return await self._ask(self._dialect.prompt_size, int, fields=request)

    async def _ask(
        self, route: Route | None, kind: type[T], value: Any = None, fields: Json | None = None
    ) -> T | None:
        if route is None:
            return None
        body = None
        if route.body is not None:
            body = {"model": self._model} | route.body | (fields or {})
            if route.send:
                body[route.send] = value
        try:
            if body and fields and self._translate:
                body = await self._translate(body)
            answer = dig(await ask_route(self._client, route.path, body), route.read)
        except ApiError as error:
            # llama.cpp returns 500 when a template rejects a request. Rendering a plain request tells that
            # apart from a real failure.
            plain = {"messages": QUESTION}
            if error.status == 500 and route is self._dialect.render and fields != plain:
                await self._ask(route, object, fields=plain)
            elif error.is_transient:
                self.failures += 1
            return None
        return answer if isinstance(answer, kind) else None
