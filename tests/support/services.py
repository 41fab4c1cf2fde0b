"""A real PostgreSQL and a real Valkey on loopback, which a test can kill and start again."""

import os
import pwd
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from tests.support.programs import free_port, on_path
from tests.support.waiting import is_alive

PASSWORD = "a-password-for-tests"


class Service:
    """`url` is what the config takes. It is the same after a restart."""

    def __init__(self, url, command, is_ready, log, **options):
        self.url = url
        self._command, self._is_ready, self._log, self._options = command, is_ready, log, options
        self._process = None

    def start(self):
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(self._command, stdout=log, stderr=log, **self._options)
        deadline = time.monotonic() + 60
        while not self._is_ready():
            assert self._process.poll() is None and time.monotonic() < deadline, self._log.read_text()
            time.sleep(0.05)

    def kill(self):
        """As kill -9 does, to the server and all its children."""
        if self._process and self._process.poll() is None:
            self._process.send_signal(signal.SIGSTOP)  # So that it forks no more.
            family = self._signal(signal.SIGKILL)
            self._process.wait()
            while any(map(is_alive, family)):
                time.sleep(0.01)

    @contextmanager
    def frozen(self):
        """Its sockets stay open and nothing answers, as when the network drops packets."""
        self._process.send_signal(signal.SIGSTOP)
        self._signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._signal(signal.SIGCONT)

    def _signal(self, number):
        parent = psutil.Process(self._process.pid)
        family = [*parent.children(recursive=True), parent]
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        return family


@contextmanager
def postgres():
    """An empty database. What was committed survives a restart."""
    port = free_port()
    with tempfile.TemporaryDirectory() as name:
        folder, options = Path(name), {"cwd": name}
        (folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (folder, folder / "password"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        setup = "-D data -U thinkwire --pwfile password -A scram-sha-256 -E UTF8 --no-locale --no-sync"
        subprocess.run([on_path("initdb"), *setup.split()], check=True, stdout=subprocess.DEVNULL, **options)
        # With mmap, a server that is killed leaves no files of shared memory behind.
        flags = f"-D data -h 127.0.0.1 -p {port} -F -c unix_socket_directories= -c shared_buffers=32MB"
        command = [on_path("postgres"), *flags.split(), "-c", "dynamic_shared_memory_type=mmap"]
        probe = [on_path("pg_isready"), "-q", "-h", "127.0.0.1", "-p", str(port), "-U", "thinkwire"]
        url = f"postgresql://thinkwire:{PASSWORD}@127.0.0.1:{port}/postgres"
        yield from _run(Service(url, command, lambda: subprocess.call(probe) == 0, folder / "log", **options))


@contextmanager
def pgbouncer(database_url):
    """In transaction mode, with so few connections to the server that its clients have to share them."""
    port, server = free_port(), urlsplit(database_url)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        target = (
            f"host=127.0.0.1 port={server.port} dbname={server.path[1:]} user=thinkwire password={PASSWORD}"
        )
        own = f"listen_addr=127.0.0.1 listen_port={port} unix_socket_dir= auth_type=any"
        pool = "pool_mode=transaction default_pool_size=2"
        lines = ["[databases]", f"pooled = {target}", "[pgbouncer]", *own.split(), *pool.split()]
        (folder / "ini").write_text("\n".join(lines))
        command = [on_path("pgbouncer"), *(["-u", "nobody"] if os.geteuid() == 0 else []), "ini"]
        url = f"postgresql://thinkwire@127.0.0.1:{port}/pooled"
        yield from _run(Service(url, command, lambda: _listens(port), folder / "log", cwd=name))


def _listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
        return True
    return False


@contextmanager
def valkey():
    """It saves nothing, so a restart empties it."""
    port = free_port()
    with tempfile.TemporaryDirectory() as name:
        flags = f"--bind 127.0.0.1 --port {port} --requirepass {PASSWORD}"
        command = [on_path("valkey-server"), *flags.split(), "--save", ""]
        url = f"valkey://:{PASSWORD}@127.0.0.1:{port}"
        yield from _run(Service(url, command, lambda: _listens(port), Path(name, "log"), cwd=name))


def _run(service):
    try:
        service.start()
        yield service
    finally:
        service.kill()
