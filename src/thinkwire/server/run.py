"""Start and stop a whole gateway: its socket, its embedded engine and its workers."""

import os
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import partial

from thinkwire.config.settings import Settings
from thinkwire.config.validate import resolve_upstreams
from thinkwire.core.errors import ConfigError
from thinkwire.embedded.configured import embedded_engine, engine_supervisor
from thinkwire.profiles.dialect_table import DialectTable
from thinkwire.server.auth.keyless import check_address
from thinkwire.server.http import log
from thinkwire.server.lifespan import open_services
from thinkwire.server.process.server import BACKLOG, Server, own_process
from thinkwire.server.process.signals import Signals
from thinkwire.server.process.workers import Workers
from thinkwire.upstreams.tokenizer_files import load_vocabularies


def serve(settings: Settings, reread: Callable[[], Settings] | None = None) -> None:
    """Serve until SIGINT, SIGTERM or SIGHUP. With `reread`, SIGHUP gets the settings from it instead."""
    signals = Signals(settings, reread)
    _raise_file_limit()
    os.environ.pop("PROMETHEUS_MULTIPROC_DIR", None)  # It would bring in another run's metrics.
    vocabularies = load_vocabularies(settings)
    with _bound(settings) as listener, own_process(settings) as lines, engine_supervisor(settings) as engine:
        listener.listen(BACKLOG)
        print(f"thinkwire is listening on {_address(listener)}", file=sys.stderr, flush=True)
        if engine:
            engine.start(log.info)
        handle = engine.handle if engine else None
        if settings.workers == 1:
            server = Server(settings, partial(open_services, settings, handle, vocabularies, lines))
            server.run_on(listener, partial(signals.install, server, engine))
        else:
            del vocabularies  # Loaded only to be checked. Each worker has its own.
            workers = Workers(settings, handle, listener)
            signals.install(workers, engine)
            workers.run()


@contextmanager
def background(settings: Settings) -> Iterator[str]:
    """Serve from a thread of this process, and yield the gateway's address once its engine is ready."""
    vocabularies, ready, ended = load_vocabularies(settings), Future[None](), Future[None]()
    with _bound(settings) as listener, embedded_engine(settings) as engine:
        listener.listen(BACKLOG)
        address = _address(listener)
        server = Server(settings, partial(open_services, settings, engine, vocabularies))

        def work() -> None:
            try:
                server.run_on(listener, partial(ready.set_result, None))
                ended.set_result(None)
            except BaseException as error:
                ended.set_exception(error)

        # Not an executor's thread, which Python would wait for before it runs the hook that stops this one.
        threading.Thread(target=work, name="thinkwire", daemon=True).start()
        try:
            if ended in wait([ready, ended], return_when=FIRST_COMPLETED).done:
                ended.result()
            yield address
        finally:
            server.stop()
            wait([ended])


def check_start(settings: Settings) -> None:
    resolve_upstreams(settings, DialectTable(settings.dialects))
    # `check_address` runs an event loop, and the caller's thread may have one already, as in a notebook.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(check_address, settings).result()


def _bound(settings: Settings) -> socket.socket:
    """Bind without listening, so that no client connects before the engine's settings are checked."""
    check_start(settings)
    host, port = settings.host, settings.port
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        if sys.platform != "win32":
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise ConfigError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Change --host or --port."
        ) from None
    if sys.platform == "linux":
        # The kernel drops a client that reads nothing for this long. Accepted sockets inherit the option.
        listener.setsockopt(
            socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, round(settings.limits.stall_seconds * 1000)
        )
    return listener


def _address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _raise_file_limit() -> None:
    """Each stream takes two sockets, and the usual soft limit is 1,024 or less."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            wanted = 65536 if hard == resource.RLIM_INFINITY else hard
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
