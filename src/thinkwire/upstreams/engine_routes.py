"""Ask an engine what its API does not say: its template, a rendered prompt, the ids of a text."""

from typing import Any, TypeVar

from thinkwire.core.errors import ApiError
from thinkwire.core.events import Json
from thinkwire.core.jsontext import dig
from thinkwire.profiles.dialect import Dialect, Route
from thinkwire.upstreams.http.client import Client

T = TypeVar("T")


class EngineRoutes:
    """Every answer is None where the engine has no such route, or it fails: a reply never depends on one."""

    def __init__(self, client: Client, dialect: Dialect, model: str) -> None:
        self._client = client
        self._dialect = dialect
        self._model = model
        self.available = dialect.identify is not None

    @property
    def renders(self) -> bool:
        return self._dialect.render is not None

    async def template(self) -> str | None:
        return await self._ask(self._dialect.template, str)

    async def thinks(self) -> bool | None:
        capabilities = await self._ask(self._dialect.capabilities, list)
        return None if capabilities is None else "thinking" in capabilities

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
            answer = dig(await self._client.look_up(route.path, body), route.read)
        except ApiError:
            return None
        return answer if isinstance(answer, kind) else None
