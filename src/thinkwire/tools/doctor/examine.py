"""Examine each upstream: reach it, pick a model, and run the probes on that."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from thinkwire.config.aliases import follow
from thinkwire.config.settings import Settings
from thinkwire.config.validate import Endpoint, resolve_upstreams
from thinkwire.core.errors import ApiError
from thinkwire.embedded.configured import EMBEDDED, embedded_engine
from thinkwire.embedded.state import EngineHandle
from thinkwire.pipeline.router import DEFAULT_MODEL, Router
from thinkwire.pipeline.unmatched import unmatched
from thinkwire.profiles.dialect_table import DialectTable
from thinkwire.tools.doctor.fixes import upstream_lines
from thinkwire.tools.doctor.pick import pick_model
from thinkwire.tools.doctor.probes import Probes, first_reply
from thinkwire.tools.doctor.replicas import check_replicas
from thinkwire.tools.doctor.report import CHECKS, Finding, Report
from thinkwire.tools.doctor.requests import TIMEOUT_SECONDS, ProbeClient, TooSlow, with_options
from thinkwire.upstreams.model import Model
from thinkwire.upstreams.tokenizer_files import load_vocabularies
from thinkwire.upstreams.upstream import Upstream

T = TypeVar("T")

SLOW_SECONDS = 5
_MAX_DETAIL = 400
_MORE_TIME = "If the engine is only slow, raise --timeout."


def examine(
    settings: Settings,
    names: Sequence[str],
    show: Callable[[Report], None],
    *,
    timeout: float = TIMEOUT_SECONDS,
    notify: Callable[[str], None] = lambda notice: None,
) -> list[str]:
    """Report on the named models, or else on one of each upstream, and return the config's warnings.

    Each request has `timeout` seconds. `show` gets each report, and `notify` a line for each slow step.
    """
    dialects = DialectTable(settings.dialects)
    endpoints = resolve_upstreams(settings, dialects)
    vocabularies = load_vocabularies(settings)

    async def run(engine: EngineHandle | None) -> list[str]:
        router = Router(settings, engine, vocabularies)
        doctor = _Doctor(settings, dialects, endpoints, router, ProbeClient(timeout), notify)
        try:
            for target in dict.fromkeys(names) or router.upstreams.values():
                show(await doctor.report(target))
            return await unmatched(settings, router)
        finally:
            await router.close()

    with embedded_engine(settings) as engine:
        return asyncio.run(run(engine))


@dataclass
class _Doctor:
    settings: Settings
    dialects: DialectTable
    endpoints: Mapping[str, Endpoint]
    router: Router
    client: ProbeClient
    notify: Callable[[str], None]

    async def report(self, target: str | Upstream) -> Report:
        report = Report(model=target) if isinstance(target, str) else Report(upstream=target.name)
        try:
            await self._fill(report, target)
        except ApiError as error:
            report.checks["reachable"] = self._unreachable(report, error)
        report.checks = {check: Finding("skipped", "") for check in CHECKS} | report.checks
        for finding in report.checks.values():
            finding.detail = _shortened(finding.detail)
        return report

    async def _fill(self, report: Report, target: str | Upstream) -> None:
        upstream, name = await self.router.locate(target) if isinstance(target, str) else (target, None)
        report.upstream, report.model = upstream.name, name
        if len(upstream.client.replicas.all) > 1:
            report.checks["replicas"] = await check_replicas(upstream.client)
        report.checks["dialect"] = await self._dialect(upstream)
        report.model = name or await self._pick(upstream)
        # Strict mode would reject the very requests that show which controls are ignored.
        requested = target if isinstance(target, str) else f"{upstream.name}/{report.model}"
        model = with_options(await self.router.model(requested), {"strict": False})
        try:
            first = await self._step(model, "thinking", first_reply(model, self.client))
        except TooSlow as error:
            if not (await upstream.identity()).confirmed and name:
                raise  # Nothing at all has come from it.
            report.checks |= {"reachable": Finding("ok", "yes"), "thinking": _failed(error)}
            return
        report.checks["reachable"] = Finding("ok", "yes")

        probes = Probes(model, first, self.client)
        report.checks |= {"format": await probes.format(), "thinking": await probes.thinking()}
        if not first.thought or report.checks["format"].status == "miss":
            return
        for probe in (
            probes.count,
            probes.switch,
            probes.system,
            probes.history,
            probes.continuation,
            probes.cut,
        ):
            try:
                report.checks[probe.__name__] = await self._step(model, probe.__name__, probe())
            except ApiError as error:
                report.checks[probe.__name__] = _failed(error)

    async def _step(self, model: Model, check: str, work: Awaitable[T]) -> T:
        notice = f"Waiting for {model.profile.full_name}: {check}"
        timer = asyncio.get_running_loop().call_later(SLOW_SECONDS, self.notify, notice)
        try:
            return await work
        finally:
            timer.cancel()

    async def _dialect(self, upstream: Upstream) -> Finding:
        name, confirmed, _ = await upstream.identity()
        own = self.settings.upstreams.get(upstream.name)
        named = own is None or bool(own.dialect) or upstream.name == name
        if name == "generic":
            return Finding("note", name, "Nothing is known of this server, so requests go as they came.")
        if not confirmed and self.dialects.get(name).identify:
            other = await Upstream(upstream.client, None, self.dialects).identity()
            if other.confirmed:
                config = upstream_lines(upstream.name, {"dialect": other.dialect})
                return Finding("miss", f"{name} (named)", f"It answers as {other.dialect}.", config=config)
            detail = "The engine's own routes do not answer, so its prompt and tokens cannot be seen."
            return Finding("note", f"{name} (named)", detail)
        return Finding("ok", f"{name} ({'named' if named else 'detected'})")

    async def _pick(self, upstream: Upstream) -> str:
        if self.router.embedded and upstream.name == EMBEDDED:
            return self.router.embedded.handle.read().name
        default = follow(DEFAULT_MODEL, self.settings.aliases, self.router.upstreams).model
        return await pick_model(upstream, self.dialects, default)

    def _unreachable(self, report: Report, error: ApiError) -> Finding:
        name, detail = report.upstream, str(error)
        if name is None:
            return Finding("miss", "no", detail, "Name the model as UPSTREAM/MODEL.")
        if error.status in (401, 403):
            endpoint = self.endpoints.get(name)
            variable = (
                self.dialects.get(endpoint.dialect).key_variable if endpoint and endpoint.dialect else ""
            )
            config = upstream_lines(name, {"api_key": f"${{{variable or 'UPSTREAM_API_KEY'}}}"})
            return Finding("miss", "key refused", detail, "Put a valid key in this variable.", config)
        if error.code == "upstream_unreachable":
            fix = f"Start the server, or correct its address with --upstream {name}=URL."
        elif isinstance(error, TooSlow):
            fix = _MORE_TIME
        elif error.status == 429 or (error.status >= 500 and error.code != "upstream_invalid_reply"):
            fix = "The upstream is busy or failing. Try again later."
        else:
            fix = (
                f"Check the address in --upstream {name}=URL, or name a model: thinkwire doctor {name}/MODEL"
            )
        return Finding("miss", "no", detail, fix)


def _failed(error: ApiError) -> Finding:
    if isinstance(error, TooSlow):
        return Finding("miss", "too slow", str(error), _MORE_TIME)
    return Finding("miss", "error", f"{error.status}: {error}")


def _shortened(text: str) -> str:
    return text if len(text) <= _MAX_DETAIL else f"{text[:_MAX_DETAIL]}..."
