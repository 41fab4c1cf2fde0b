"""Decide what to try after a failure: the same model a little later, or a fallback."""

import asyncio
import random
from collections.abc import AsyncIterator

from msgspec.structs import replace

from thinkwire.config.settings import Limits
from thinkwire.core.errors import ApiError
from thinkwire.core.request import Request
from thinkwire.pipeline.context import RequestContext
from thinkwire.pipeline.router import Router
from thinkwire.upstreams.http.errors import is_passing, retry_after
from thinkwire.upstreams.model import Model

_FIRST_PAUSE = 0.25
# A second try would only wait as long again, or meet the same web page.
_NOT_AGAIN = ("upstream_timeout", "upstream_invalid_reply", "no_answer")


class Attempts:
    def __init__(self, request: Request, router: Router, limits: Limits, context: RequestContext) -> None:
        self._request = request
        self._router = router
        self._limits = limits
        self._context = context
        self._tries = 0
        self._waited = 0.0
        self._fallbacks: AsyncIterator[Model] | None = None

    async def after(self, error: ApiError, model: Model) -> Model:
        """The model to try next. Raises the error if there is none."""
        if not is_passing(error):
            raise error
        pause = max(_FIRST_PAUSE * 2**self._tries * random.uniform(0.75, 1.25), retry_after(error) or 0)
        worth_it = error.status != 500 and error.code not in _NOT_AGAIN
        if (
            worth_it
            and self._tries < self._limits.retries
            and self._waited + pause <= self._limits.retry_seconds
        ):
            self._tries, self._waited = self._tries + 1, self._waited + pause
            await asyncio.sleep(pause)
            return model
        self._fallbacks = self._fallbacks or self._usable(model.options.fallbacks or ())
        if (fallback := await anext(self._fallbacks, None)) is None:
            raise error
        self._tries = 0
        return fallback

    async def _usable(self, names: tuple[str, ...]) -> AsyncIterator[Model]:
        for name in names:
            try:
                model = await self._router.model_for(replace(self._request, model=name))
            except ApiError:
                continue
            if self._context.allows(model.full_name) and model.full_name != self._context.record.model:
                yield model
