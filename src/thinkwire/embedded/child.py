"""The engine's process: llama.cpp's server, alive until the gateway is gone.

It reads one `Launch` from stdin, which keeps the key out of the process list, prints its address, and
then writes a heartbeat.
"""

import os
import sys
import threading
from pathlib import Path
from typing import Any

import msgspec

from thinkwire.embedded.children import wait_for_parent_exit
from thinkwire.embedded.heartbeat import beat

_SLOTS = 4
_PROMPT_CACHE_MIB = 512
_WARNINGS_AND_ERRORS = 2


class Launch(msgspec.Struct, frozen=True):
    """What the gateway tells the engine's process to serve, and how."""

    path: str
    name: str
    api_key: str
    context: int
    threads: int


def main() -> None:
    parent = os.getppid()
    launch = msgspec.json.decode(sys.stdin.buffer.readline(), type=Launch)
    # The pipe is for the address and the heartbeat, so whatever else is printed goes to the log.
    pipe = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    server = _serve(launch)
    _close_log()
    print(server.listening_address, file=pipe, flush=True)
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


def _serve(launch: Launch) -> Any:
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
    params.n_ctx = launch.context
    params.n_parallel = _SLOTS
    params.kv_unified = True  # Otherwise each slot gets only its share of the context.
    params.cache_ram_mib = _PROMPT_CACHE_MIB
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = launch.threads
    params.use_jinja = True
    params.reasoning_format = xllamacpp.common_reasoning_format.COMMON_REASONING_FORMAT_DEEPSEEK
    return xllamacpp.Server(params)


if __name__ == "__main__":
    main()
