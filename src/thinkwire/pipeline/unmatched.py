"""Find names in the config that match nothing: fallbacks, aliases' models, patterns, formats and dialects."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from fnmatch import fnmatchcase

from thinkwire.config.aliases import follow
from thinkwire.config.settings import Alias, Settings, is_glob
from thinkwire.core.options import ModelOptions
from thinkwire.pipeline.router import DEFAULT_MODEL, Router
from thinkwire.profiles.dialect_table import DialectTable
from thinkwire.profiles.formats import FORMATS
from thinkwire.upstreams.upstream import Upstream


async def unmatched(settings: Settings, router: Router) -> list[str]:
    """One warning for each. An unavailable upstream may have any model, so then only typos are named."""
    dialects = DialectTable(settings.dialects)
    references = list(_references(settings, router))
    known = _Known(settings, router)
    if references or settings.models:
        for upstream, entries in (await router.lists(Upstream.list_models))[0].items():
            dialect = dialects.get(upstream.as_named.dialect)
            names = [entry["id"] for entry in entries]
            known.listed[upstream.name] = {*names, *(one.removesuffix(":latest") for one in names)}
            if dialect.key_variable:
                known.hosted.add(upstream.name)
    found = [f"{what} {problem}" for what, name in references if (problem := known.lacks(name))]
    found += (
        f'[models."{pattern}"] {problem}'
        for pattern in settings.models
        if (problem := known.misses(pattern, [name for _, name in references]))
    )
    for alias in settings.aliases:
        if is_glob(alias) and "/" in alias and (prefix := alias.partition("/")[0]) in router.upstreams:
            found.append(f"The alias {alias!r} matches nothing: such names go to the upstream {prefix!r}.")
    return found + list(_unused(settings, router, dialects))


def _references(settings: Settings, router: Router) -> Iterator[tuple[str, str]]:
    """Each place in the config that must name a real model, with that name."""
    for key, alias in settings.aliases.items():
        name = alias if isinstance(alias, str) else alias.model
        if name == key or not isinstance(settings.aliases.get(name), Alias):
            yield f"The model {name!r} of the alias {key!r}", name
    tables: dict[str, ModelOptions] = {"the top level": settings}
    for kind in ("upstreams", "models", "aliases"):
        named = getattr(settings, kind).items()
        tables |= {f'[{kind}."{key}"]': one for key, one in named if isinstance(one, ModelOptions)}
    for place, options in tables.items():
        for name in (*(options.fallbacks or ()), *(options.context_window_fallbacks or ())):
            if not follow(name, settings.aliases, router.upstreams).aliases:
                yield f"The fallback {name!r} of {place}", name


class _Known:
    def __init__(self, settings: Settings, router: Router) -> None:
        self._upstreams = list(router.upstreams)
        self._aliases = [one for one in settings.aliases if not is_glob(one)]
        # The models of each upstream that answered, and those upstreams that take names they do not list.
        self.listed: dict[str, set[str]] = {}
        self.hosted: set[str] = set()

    def lacks(self, name: str) -> str | None:
        prefix, _, rest = name.partition("/")
        if rest and prefix in self._upstreams:
            listed = self.listed.get(prefix)
            if listed is None or is_glob(rest) or rest in listed:
                return None
            hint = _hint(rest, listed, f"{prefix}/")
            if prefix in self.hosted and (not hint or any(rest in one for one in listed)):
                return None
            return f"is not listed by the upstream {prefix!r}.{hint}"
        holders = [upstream for upstream, names in self.listed.items() if name in names]
        if len(holders) > 1:
            return f"is on several upstreams. Write {' or '.join(f'{one}/{name}' for one in holders)}."
        if holders or name == DEFAULT_MODEL:
            return None
        if name in self._aliases and len(self.listed) == len(self._upstreams):
            return f"is on no upstream. To lead on to the alias, write that as the table [aliases.{name}]."
        hint = self._mistyped_upstream(name) or _hint(name, {*self._aliases} - {name})
        if hint or (len(self.listed) == len(self._upstreams) and not is_glob(name)):
            return f"is on no upstream.{hint or _hint(name, self._names())}"
        return None

    def misses(self, pattern: str, referenced: list[str]) -> str | None:
        prefix = pattern.partition("/")[0]
        asked = [prefix] if "/" in pattern and prefix in self._upstreams else self._upstreams
        split = (name.partition("/") for name in referenced)
        named = [one for to, _, own in split if to in self._upstreams for one in (own, f"{to}/{own}")]
        if pattern in self._aliases or any(fnmatchcase(one, pattern) for one in (*self._names(), *named)):
            return None
        hint = self._mistyped_upstream(pattern)
        if alias := next((one for one in self._aliases if fnmatchcase(one, pattern)), None):
            hint = f" A glob is not matched against aliases, such as {alias!r}."
        if hint or all(one in self.listed for one in asked):
            return f"matches no model that is listed.{hint or _hint(pattern, self._names() + self._aliases)}"
        return None

    def _names(self) -> list[str]:
        return [one for to, names in self.listed.items() for own in names for one in (own, f"{to}/{own}")]

    def _mistyped_upstream(self, name: str) -> str:
        prefix, slash, rest = name.partition("/")
        known = not slash or prefix in self._upstreams or is_glob(prefix)
        near = () if known else get_close_matches(prefix.lower(), self._upstreams, 1, 0.7)
        return "".join(f" Did you mean '{one}/{rest}'?" for one in near)


def _hint(name: str, names: Iterable[str], prefix: str = "") -> str:
    return "".join(f" Did you mean '{prefix}{one}'?" for one in get_close_matches(name, names, 1, 0.85))


def _unused(settings: Settings, router: Router, dialects: DialectTable) -> Iterator[str]:
    own = list(settings.dialects.values())
    patches = own + [patch for one in own for patch in (one.models or {}).values()]
    used = {one.as_named.dialect for one in router.upstreams.values()} | {*DialectTable().names}
    used |= {one.base for one in own} | {one.detour for one in patches}
    for name in settings.dialects:
        if name not in used and not dialects.get(name).identify:
            yield f"[dialects.{name}] is no upstream's `dialect`.{_hint(name, DialectTable().names)}"
    parsers = {one.reasoning_parser for one in settings.all_model_options()} | {one.format for one in patches}
    for name in settings.formats:
        if name not in parsers and name not in FORMATS:
            yield f"[formats.{name}] is no model's `reasoning_parser`."
