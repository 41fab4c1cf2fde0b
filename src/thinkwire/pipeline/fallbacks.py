"""Choose the model that a request goes to after its own has failed it."""

import logging

from msgspec.structs import replace

from thinkwire.core.errors import ApiError
from thinkwire.core.request import Request
from thinkwire.pipeline.context import RequestContext
from thinkwire.pipeline.permissions import lacks_price
from thinkwire.pipeline.router import Router
from thinkwire.upstreams.model import Model

log = logging.getLogger("thinkwire")


class Fallbacks:
    """Tries each fallback of the requested model once. A context overflow switches to those set for it."""

    def __init__(self, first: Model, request: Request, router: Router, context: RequestContext) -> None:
        self._first, self._request, self._router, self._context = first, request, router, context
        self._names = list(first.profile.options.fallbacks or ())
        self._larger = list(first.profile.options.context_window_fallbacks or ())

    @property
    def remain(self) -> bool:
        return bool(self._names)

    async def after(self, failed: Model, error: ApiError) -> Model | None:
        """The next fallback that exists and that the caller may use, or None."""
        if self._first.profile.options.context_window_fallbacks and error.failure.kind == "context_overflow":
            self._names = self._larger
        elif not error.is_transient:
            return None
        while self._names:
            name = self._names.pop(0)
            try:
                model = await self._router.model_for(replace(self._request, model=name), self._first)
            except ApiError as problem:
                if problem.code == "model_not_found":
                    log.warning("The fallback %r was skipped. %s", name, problem)
                continue
            allowed = self._context.allows(model.profile.full_name)
            if allowed and not (lacks_price(self._context.rules, model) or _is_same(model, failed)):
                return model
        return None


def _is_same(one: Model, other: Model) -> bool:
    """Whether both are one model with the same settings. An alias with other settings may do better."""
    return one.profile.full_name == other.profile.full_name and (one.alias or other.alias) == other.alias
