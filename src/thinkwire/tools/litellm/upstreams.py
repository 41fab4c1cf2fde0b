"""Put LiteLLM's deployments together into upstreams, and name those."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from itertools import chain, count

from msgspec.json import encode

from thinkwire.core.events import Json
from thinkwire.profiles.detect import detect_format
from thinkwire.profiles.dialect_table import DialectTable
from thinkwire.profiles.repairs import family_of
from thinkwire.tools.litellm.deployment import Deployment, host_of

# Words in a host's or a variable's name that are too generic to name an upstream.
_GENERIC_WORDS = ("api", "www", "base", "url", "endpoint", "host", "docker", "internal", "localhost")


def pools(group: list[Deployment]) -> list[list[Deployment]]:
    """The deployments of one `model_name` that can be replicas of one another, the preferred first."""
    models_at = defaultdict[str, set[str]](set)
    for one in group:
        models_at[one.url].add(one.model)

    def served(one: Deployment) -> Hashable:
        """Two servers may have their own names for one model, but one server has one name for it."""
        if one.dialect == "azure":
            return one.base_model
        if len(models_at[one.url]) == 1 and (format := detect_format(one.model)):
            return format, family_of(one.model)
        return one.model.lower().rpartition("/")[2]

    def kind(one: Deployment) -> Hashable:
        """Replicas must share a dialect. If that is unknown, different public domains are kept apart."""
        public = one.dialect in (None, "generic", "messages") and one.url.startswith("https://")
        return one.dialect, public and tuple(host_of(one.url).split(".")[-2:])

    found = defaultdict[Hashable, list[Deployment]](list)
    for one in sorted(group, key=lambda one: (one.order is None, one.order)):
        found[kind(one), served(one)].append(one)
    return list(found.values())


class Upstreams:
    """`tables` is the config's `upstreams`. Pools that are served alike share one."""

    def __init__(self, dialects: DialectTable, aliases: Iterable[str], max_requests: int | None) -> None:
        self.tables: dict[str, Json] = {}
        self._dialects, self._max_requests = dialects, max_requests
        self._names: dict[bytes, str] = {}
        # An upstream of such a name would take requests from those aliases.
        self._prefixes = {name.partition("/")[0] for name in aliases if "/" in name}
        self._numbers = defaultdict[str, Iterator[int]](lambda: count(2))

    def model_of(self, pool: list[Deployment]) -> str:
        """The full name of the model that the pool serves."""
        first = pool[0]
        model = first.base_model or first.model
        replicas = [
            one.server | weight | ({"models": {model: one.model}} if one.model != model else {})
            for one, weight in zip(pool, _weights(pool), strict=True)
        ]
        table: Json = {
            key: one for key, one in first.server.items() if all(r.get(key) == one for r in replicas)
        }
        own = [{key: one for key, one in replica.items() if key not in table} for replica in replicas]
        if any(own):
            only_urls = all(replica.keys() == {"url"} for replica in own)
            table |= {"url": [replica["url"] for replica in own]} if only_urls else {"replicas": own}
        limits = [one.max_requests or self._max_requests or 0 for one in pool]
        if all(limits):
            table["max_requests"] = sum(limits)
        for one in () if all(limits) else (one for one in pool if one.max_requests):
            one.params.note(
                "max_parallel_requests", "The limit is the upstream's, and another replica has none."
            )
        # LiteLLM's limit is each deployment's own.
        identity = encode([first.dialect, table, all(limits) and first.group])
        if identity not in self._names:
            name = self._names[identity] = self._name_for(first)
            self.tables[name] = (
                {"dialect": first.dialect} if first.dialect not in (None, name) else {}
            ) | table
        return f"{self._names[identity]}/{model}"

    def _name_for(self, one: Deployment) -> str:
        def is_free(name: str) -> bool:
            chooses_dialect = name != one.dialect and name in self._dialects.names
            return not (chooses_dialect or name in self.tables or name in self._prefixes)

        base = _named_after(one.url) if one.dialect in (None, "generic", "messages") else one.dialect
        plain = f"{base}-api" if base not in self.tables and not is_free(base) else base
        return next(filter(is_free, chain([plain], (f"{base}-{at}" for at in self._numbers[base]))))


def _named_after(url: str) -> str:
    """Its host, or the variable that holds it."""
    words = re.findall(r"\b[a-z][a-z0-9-]*", (host_of(url) or url).lower().replace("_", " "))
    return next((word for word in words if word not in _GENERIC_WORDS), "local")


def _weights(pool: list[Deployment]) -> list[Json]:
    """Weights from the first of `weight`, `rpm` and `tpm` that is set. A later `order` is a standby."""
    kind = next((key for key in pool[0].shares if any(one.shares[key] for one in pool)), None)
    weights = [(one.order == pool[0].order) * ((one.shares[kind] or 0) if kind else 1) for one in pool]
    if len({one.order for one in pool}) > 2:
        pool[0].params.note("order", "All replicas after the first order stand by alike.")
    alike = len(set(weights)) == 1
    return [{} if alike or one == 1 else {"weight": int(one) if one == int(one) else one} for one in weights]
