"""The embedded engine, where the settings call for one."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from thinkwire.config.settings import EmbeddedSettings, Settings
from thinkwire.core.errors import ConfigError
from thinkwire.core.options import ModelOptions
from thinkwire.embedded.engine import Supervisor
from thinkwire.embedded.state import EngineHandle

EMBEDDED = "embedded"


@contextmanager
def embedded_engine(settings: Settings) -> Iterator[EngineHandle | None]:
    """Runs the embedded engine, if the settings call for it, and waits until it is ready."""
    with engine_supervisor(settings) as supervisor:
        if supervisor:
            supervisor.start()
            supervisor.wait()
        yield supervisor.handle if supervisor else None


def engine_supervisor(settings: Settings) -> AbstractContextManager[Supervisor | None]:
    embedded = settings.embedded or (None if settings.upstreams else EmbeddedSettings())
    if embedded is None:
        return nullcontext()
    if EMBEDDED in settings.upstreams:
        raise ConfigError(f"The name {EMBEDDED!r} is taken by the embedded engine. Rename that upstream.")

    def context(model: str) -> int | None:
        return embedded.context or settings.for_model(EMBEDDED, model, ModelOptions(), {}).context_window

    return Supervisor(embedded.model, context=context, threads=embedded.threads)
