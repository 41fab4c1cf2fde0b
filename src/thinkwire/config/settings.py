"""Everything that a user can set. The config file has these keys, in this nesting."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Literal

from msgspec import Meta, field

from thinkwire.apis.defaults import Defaults
from thinkwire.core.events import Json
from thinkwire.core.options import ModelOptions, Positive, Seconds, Section, ThinkingAs, refuse_as_defaults
from thinkwire.profiles.dialect_table import DialectPatch
from thinkwire.profiles.format import Format
from thinkwire.profiles.tool_syntax import ToolSyntax

# A line for the shell, or a program and its arguments.
Command = str | Annotated[tuple[str, ...], Meta(min_length=1)]


class ReplicaSettings(Section, kw_only=True):
    """`[[upstreams.NAME.replicas]]`. What is left out is the upstream's."""

    url: str | None = None
    api_key: str | None = None
    api_key_command: Command | None = None
    headers: dict[str, str] = {}
    # Its share of new conversations. With 0 it is a standby.
    weight: Annotated[float, Meta(ge=0, le=1e9)] = 1
    # From the upstream's name for a model to this replica's.
    models: dict[str, str] = {}


class UpstreamSettings(ModelOptions, kw_only=True):
    """`[upstreams.NAME]`. What is left out comes from the dialect."""

    # Several URLs are replicas.
    url: str | Annotated[list[str], Meta(min_length=1)] | None = None
    dialect: str | None = None
    api_key: str | None = None
    api_key_command: Command | None = None
    headers: dict[str, str] = {}
    replicas: tuple[ReplicaSettings, ...] = ()
    # The limit on concurrent requests across replicas and workers, and how long a request may queue.
    max_requests: Positive | None = None
    queue_seconds: Annotated[float, Meta(ge=0, le=86400)] = 30


class Alias(ModelOptions, kw_only=True):
    """`[aliases.NAME]`: a model, with default request fields and options that override the model's."""

    model: Annotated[str, Meta(min_length=1)]
    request: Json = {}

    def __post_init__(self) -> None:
        refuse_as_defaults(self.request)
        Defaults(self.request)
        for name in (self.sampling.thinking | self.sampling.non_thinking) if self.sampling else ():
            if name in self.request:
                raise ValueError(
                    f"`{name}` is in its `request`, so the one in its `sampling` would never apply"
                )


class EmbeddedSettings(Section, kw_only=True):
    """`[embedded]`. With no model, the first available default is run."""

    model: str | None = None
    context: Positive | None = None
    threads: Positive | None = None


class CacheSettings(Section, kw_only=True):
    """`[carry]` or `[responses]`: whether to store, how much, and how long after the last use."""

    store: bool = True
    max_megabytes: Positive = 256
    max_days: Seconds = 7


class LedgerSettings(Section, kw_only=True):
    """`[ledger]`: how long a request's record is kept. The totals are kept forever."""

    max_days: Seconds | None = None


class CallerSettings(Section, kw_only=True):
    """For the clients that send this key. It admits nobody and keeps nobody out."""

    api_key: str
    thinking_as: ThinkingAs | None = None


class Limits(Section, kw_only=True):
    """`[limits]`: the gateway's sizes, timeouts and retries. Limits on thinking are options of a model."""

    body_bytes: Positive = 32 * 2**20
    event_bytes: Positive = 16 * 2**20
    reply_bytes: Positive = 256 * 2**20
    connect_seconds: Seconds = 10
    silence_seconds: Seconds = 600
    stall_seconds: Annotated[float, Meta(gt=0, le=86400)] = 60
    header_seconds: Seconds = 10
    body_seconds: Seconds = 30
    # Longer than load balancers' idle timeouts, so that none sends a request on a closing connection.
    idle_seconds: Seconds = 620
    drain_seconds: Seconds = 30
    reserve_tokens: Positive = 8192
    reserve_seconds: Seconds = 30
    retries: Annotated[int, Meta(ge=0, le=16)] = 2
    retry_seconds: Seconds = 5
    cooldown_seconds: Seconds = 10
    health_seconds: Seconds = 5


class LogSettings(Section, kw_only=True):
    """`[log]`: how much is logged, and in what form."""

    level: Literal["debug", "info", "warning", "error"] = "info"
    # "auto" is text on a terminal, and JSON elsewhere.
    format: Literal["auto", "text", "json"] = "auto"


class Settings(ModelOptions, kw_only=True):
    """The whole config. Model options at the top level are the defaults for every model."""

    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 8321
    workers: Positive = 1
    # From a name, or a pattern of names, to a model.
    aliases: dict[str, str | Alias] = {}
    metrics_in_reply: bool = True
    # Seconds for which a busy worker may batch thinking. 0 is never.
    stream_interval: Annotated[float, Meta(ge=0, le=10)] = 0.1
    upstreams: dict[str, UpstreamSettings] = {}
    models: dict[str, ModelOptions] = {}
    formats: dict[str, Format] = {}
    tool_syntaxes: dict[str, ToolSyntax] = {}
    dialects: dict[str, DialectPatch] = {}
    callers: dict[str, CallerSettings] = {}
    carry: CacheSettings = field(default_factory=CacheSettings)
    responses: CacheSettings = field(default_factory=CacheSettings)
    ledger: LedgerSettings = field(default_factory=LedgerSettings)
    secret: Annotated[str, Meta(min_length=32)] | None = None
    database_url: str | None = None
    valkey_url: str | None = None
    # Require a key even while none exists.
    require_keys: bool = False
    # Serve other machines although there are no keys.
    without_keys: bool = False
    allowed_hosts: tuple[str, ...] = ()
    allowed_origins: tuple[str, ...] = ()
    # The embedded engine runs when this table is present, or when there is no upstream.
    embedded: EmbeddedSettings | None = None
    limits: Limits = field(default_factory=Limits)
    log: LogSettings = field(default_factory=LogSettings)
    otlp_endpoint: Annotated[str, Meta(pattern="^(https?://.+)?$")] | None = None

    def all_model_options(self) -> list[ModelOptions]:
        aliases = (one for one in self.aliases.values() if isinstance(one, Alias))
        return [self, *self.upstreams.values(), *self.models.values(), *aliases]

    def for_model(
        self, upstream: str, model: str, defaults: ModelOptions, aliases: Mapping[str, Alias]
    ) -> ModelOptions:
        """Merge the top level, the upstream, each matching pattern and then the aliases. The last wins."""
        layers: list[ModelOptions] = [defaults, self, self.upstreams.get(upstream, ModelOptions())]
        layers += [
            layer
            for pattern, layer in self.models.items()
            if fnmatchcase(f"{upstream}/{model}", pattern)
            or fnmatchcase(model, pattern)
            or (pattern in aliases and not is_glob(pattern))
        ]
        layers += aliases.values()
        given = ((key, getattr(layer, key)) for layer in layers for key in ModelOptions.__struct_fields__)
        return ModelOptions(**{key: value for key, value in given if value is not None})


def is_glob(name: str) -> bool:
    return not set(name).isdisjoint("*?[")
