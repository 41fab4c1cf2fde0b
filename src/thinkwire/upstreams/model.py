"""One model on one upstream: its profile, and the lookups that its engine supports."""

import asyncio
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from msgspec import json, structs

from thinkwire.apis.defaults import Defaults
from thinkwire.core.errors import ApiError
from thinkwire.core.events import Json
from thinkwire.core.request import Request
from thinkwire.profiles.format import Format
from thinkwire.reasoning.cap.limits import ThinkingLimits
from thinkwire.reasoning.count.token_ids import count_token_ids
from thinkwire.reasoning.count.vocabulary import Vocabulary
from thinkwire.reasoning.model import ModelProfile
from thinkwire.reasoning.plan import CallPlan
from thinkwire.reasoning.prompt import QUESTION, outline, template_input
from thinkwire.reasoning.start import Start
from thinkwire.upstreams.call import UpstreamCall
from thinkwire.upstreams.engine_routes import EngineRoutes
from thinkwire.upstreams.http.client import Client
from thinkwire.upstreams.http.replicas import Replica
from thinkwire.upstreams.memo import Memo
from thinkwire.upstreams.ollama.runner import Runner
from thinkwire.upstreams.upstream import FACTS_TTL_SECONDS

# The smallest output limit that the Responses API accepts.
_PROBE_TOKENS = 16


class Sample(NamedTuple):
    """A rendered prompt. If it is None and the lookup did not fail, the template rejected the request."""

    prompt: str | None
    lookup_failed: bool = False


@dataclass
class Model:
    """What a request's model name resolves to."""

    client: Client
    routes: EngineRoutes
    profile: ModelProfile
    vocabulary: Vocabulary | None = None
    # Set if calls go to Ollama's own API.
    runner: Runner | None = None
    # The alias that was requested, if any, and its default fields, highest priority first.
    alias: str = ""
    defaults: tuple[Defaults, ...] = ()
    # A lookup failed during inspection, so the facts may be incomplete.
    lookup_failed: bool = False
    _prompts: Memo[Sample] = field(
        default_factory=lambda: Memo(FACTS_TTL_SECONDS, 32, lambda one: not one.lookup_failed)
    )
    _probes: Memo[None] = field(default_factory=lambda: Memo(FACTS_TTL_SECONDS, 32))

    @property
    def has_vocabulary(self) -> bool:
        return self.vocabulary is not None

    def with_defaults(self, request: Request, first: "Model | None" = None) -> Request:
        """Apply the alias's defaults. A fallback that is not an alias uses those of the `first` model."""
        for defaults in first.defaults if first and not self.alias else self.defaults:
            request = defaults.apply_to(request)
        return request

    def check_ceiling(self, request: Request) -> None:
        """Reject a request whose `max_budget` cannot be enforced because a lookup failed.

        For a model of unknown format, only the rendered prompt shows whether the reply starts inside a
        thinking block.
        """
        profile, facts = self.profile, self.profile.facts
        if not self.lookup_failed or facts.format_name or facts.thinks is False or profile.dialect.splits:
            return
        if request.control.ceiling is not None or profile.options.max_budget is not None:
            message = (
                f"The upstream {profile.upstream!r} failed when asked how {profile.name!r} marks its "
                "thinking, so `max_budget` could not be kept. Try again, or set the upstream's `dialect` "
                "and the model's `reasoning_parser` in the config."
            )
            raise ApiError(503, message, code="upstream_lookup_failed", headers={"Retry-After": "1"})

    async def tokenize(self, text: str) -> list[int] | None:
        if self.vocabulary:
            return await asyncio.to_thread(self.vocabulary.encode, text)
        return await self.routes.tokenize(text)

    async def detokenize(self, ids: list[int]) -> str | None:
        return await self.routes.detokenize(ids)

    async def count_ids(self, ids: list[int], format: Format, opened: bool) -> int | None:
        if self.vocabulary is None:
            return None
        return await asyncio.to_thread(count_token_ids, ids, format, self.vocabulary, opened)

    async def prompt(self, plan: CallPlan) -> str | None:
        """How the call's prompt ends, where the engine renders it.

        A short request of the same shape stands for it and is remembered, unless the messages have a tag.
        """
        if not plan.model.facts.renders:
            return None
        if plan.start.tag:
            return await self.routes.render(template_input(plan.request))
        return (await self.look_up_sample(outline(plan.request))).prompt

    async def sample(self, query: Json) -> str | None:
        """The cached prompt for a short question with these fields, or for their own `messages`."""
        return (await self.look_up_sample(query)).prompt if self.routes.renders else None

    async def look_up_sample(self, query: Json) -> Sample:
        return await self._prompts.get(json.encode(query), partial(self._render_sample, query))

    async def _render_sample(self, query: Json) -> Sample:
        failures = self.routes.failures
        prompt = await self.routes.render({"messages": QUESTION} | query)
        return Sample(prompt, lookup_failed=prompt is None and self.routes.failures > failures)

    async def prompt_size(self, query: Json) -> int | None:
        return await self.routes.prompt_size(query)

    async def check_refusal(self, fields: frozenset[str], replica: Replica) -> None:
        """Record that the upstream rejects these fields, if a probe request confirms it.

        The rejection of a caller's request proves nothing, since the error may only be quoting its body.
        """

        async def probe() -> None:
            request = Request(model="", messages=QUESTION, fields={"max_tokens": _PROBE_TOKENS})
            own = CallPlan(
                model=self.profile,
                original=request,
                request=request,
                start=Start(),
                limits=ThinkingLimits(),
                stream=True,
            )
            own.refused = self.profile.facts.refused
            call = UpstreamCall(self.client, own, self.runner)
            try:
                if fields & call.optional and await call.start(replica):
                    await call.read(lambda deltas: call.close())
            except ApiError as error:
                self._learn(call.classified(error).failure.own_fields)
            finally:
                call.close()

        if fields:
            await self._probes.get(fields, probe)

    def _learn(self, refused: frozenset[str]) -> None:
        facts = self.profile.facts
        evidence = facts.evidence | dict.fromkeys(refused, "refused in a probe")
        learned = structs.replace(facts, refused=facts.refused | refused, evidence=evidence)
        self.profile = replace(self.profile, facts=learned)
