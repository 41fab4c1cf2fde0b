"""The engine's process: llama.cpp's server, alive until the gateway is gone.

It reads one `Launch` from stdin, which keeps the key out of the process list, prints one `Loaded`, and
then writes a heartbeat.
"""

import os
import sys
import threading
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec

from thinkwire.embedded.children import wait_for_parent_exit
from thinkwire.embedded.heartbeat import beat
from thinkwire.embedded.memory import MIN_CONTEXT, fitting_context

_SLOTS = 4
_PROMPT_CACHE_MIB = 512
_WARNINGS_AND_ERRORS = 2


class Launch(msgspec.Struct, frozen=True):
    """What the gateway tells the engine's process to serve, and how."""

    path: str
    name: str
    api_key: str
    # With None, it is the model's trained length, or as much of that as fits in memory.
    context: int | None
    threads: int


class Loaded(msgspec.Struct, frozen=True):
    """Where the engine listens, the context window that it came to, and the GPUs that it found."""

    address: str
    context: int
    gpus: list[str]

    @property
    def summary(self) -> str:
        return f"a context window of {self.context:,} tokens, on {' and '.join(self.gpus) or 'the CPU'}"


def main() -> None:
    parent = os.getppid()
    launch = msgspec.json.decode(sys.stdin.buffer.readline(), type=Launch)
    # The pipe is for that line and the heartbeat, so whatever else is printed goes to the log.
    pipe = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    server, gpus = _serve(launch)
    loaded = Loaded(server.listening_address, _context(server.listening_address, launch.api_key), gpus)
    _close_log()
    print(msgspec.json.encode(loaded).decode(), file=pipe, flush=True)
    threading.Thread(target=beat, args=(pipe, server.listening_address, launch.api_key), daemon=True).start()
    wait_for_parent_exit(parent)
    os._exit(0)  # The server's own shutdown would wait for replies that nobody will read.


def _close_log() -> None:
    """Discard all later output. llama.cpp quotes the requests and replies that it cannot parse.

    It prints some of them whatever its verbosity is, so lowering that would not be enough.
    """
    with Path(os.devnull).open("wb") as nowhere:
        for descriptor in (1, 2):
            os.dup2(nowhere.fileno(), descriptor)


def _context(url: str, api_key: str) -> int:
    """What one request can use. llama.cpp rounds the size, and cuts it to the model's trained length."""
    with closing(HTTPConnection(urlsplit(url).netloc)) as connection:
        connection.request("GET", "/props", headers={"Authorization": f"Bearer {api_key}"})
        return int(
            msgspec.json.decode(connection.getresponse().read())["default_generation_settings"]["n_ctx"]
        )


def _serve(launch: Launch) -> tuple[Any, list[str]]:
    # OpenMP's threads spin as they wait for each other, which is many times slower once a core is shared.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = launch.path
    params.model_alias = {launch.name}
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.api_keys = [launch.api_key]
    params.cors_origins = ""
    params.cors_credentials = False
    params.ui = False
    params.endpoint_metrics = True
    params.verbosity = _WARNINGS_AND_ERRORS
    devices, kinds = xllamacpp.get_device_info(), xllamacpp.ggml_backend_dev_type
    gpu_kinds = kinds.GGML_BACKEND_DEVICE_TYPE_GPU, kinds.GGML_BACKEND_DEVICE_TYPE_IGPU
    gpus = [one["description"] for one in devices if one["type"] in gpu_kinds]
    cpu = next(one for one in devices if one["type"] == kinds.GGML_BACKEND_DEVICE_TYPE_CPU)
    # llama.cpp puts the layers on the GPUs, and with an `n_ctx` of 0 it fits the context to their memory.
    params.n_ctx = launch.context or (0 if gpus else fitting_context(Path(launch.path), cpu["memory_total"]))
    params.fit_params_min_ctx = MIN_CONTEXT
    params.n_parallel = _SLOTS
    params.kv_unified = True  # Otherwise each slot gets only its share of the context.
    params.cache_ram_mib = _PROMPT_CACHE_MIB
    # Otherwise any other request moves an agent's idle session to that cache, which is too small for it.
    params.cache_idle_slots = False
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = launch.threads
    params.use_jinja = True
    params.reasoning_format = xllamacpp.common_reasoning_format.COMMON_REASONING_FORMAT_DEEPSEEK
    return xllamacpp.Server(params), gpus


if __name__ == "__main__":
    main()
