"""Starts real engines on loopback. Unless it is given another, each serves the think model."""

import json
import os
import signal
import subprocess
import tempfile
import time
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest

from tests.support.embedded import run_engine
from tests.support.gateway import gateway
from tests.support.programs import free_port, on_path
from tests.support.think_model import APPLES, PENS, think_model

MODEL = "think"
CONTEXT = 4096

# The values of the `engine` fixture.
ENGINES = {
    "xllamacpp": pytest.param("xllamacpp", marks=pytest.mark.model),
    "llama-server": pytest.param("llama-server", marks=pytest.mark.engines),
    "ollama": pytest.param("ollama", marks=pytest.mark.engines),
    "vllm": pytest.param("vllm", marks=pytest.mark.vllm),
    "vllm-no-parser": pytest.param("vllm-no-parser", marks=pytest.mark.vllm),
}

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def on(*names):
    """A decorator that runs a test on only these values of the `engine` fixture."""
    return pytest.mark.parametrize("engine", [ENGINES[name] for name in names], indirect=True)


@dataclass(frozen=True)
class RealEngine:
    url: str
    model: str
    dialect: str
    pid: int
    log: Path
    api_key: str | None = None
    question: str = APPLES  # At temperature 0, this engine thinks about it and then answers.


def in_front_of(engine, **settings):
    """A gateway that has to find out for itself what its upstream, `e`, is."""
    return gateway({"e": {"url": engine.url, "api_key": engine.api_key}}, **settings)


def call(engine, path, body=None):
    """The JSON reply to a GET, or to a POST of `body`. `path` starts at the server's root."""
    headers = {"Content-Type": "application/json"}
    if engine.api_key:
        headers["Authorization"] = f"Bearer {engine.api_key}"
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(engine.url.removesuffix("/v1") + path, data, headers)
    with _direct.open(request, timeout=600) as response:
        return json.load(response)


@contextmanager
def xllamacpp(gguf=None, threads=1):
    path = str(gguf or think_model().gguf)
    with _scratch_home() as home, ExitStack() as stack:
        with mock.patch.dict(os.environ, _environment(home), clear=True):
            engine = stack.enter_context(run_engine(path, context=CONTEXT, threads=threads))
        yield RealEngine(engine.url, engine.name, "llamacpp", engine.pid, engine.log, engine.api_key)


@contextmanager
def llama_server(*flags, gguf=None):
    port = free_port()
    command = [on_path("llama-server"), "-m", gguf or think_model().gguf, "--alias", MODEL]
    command += ["--host", "127.0.0.1", "--port", port, "-c", CONTEXT, "-t", 1]
    command += ["--metrics", "--no-webui", "--cache-ram", 512, *flags]
    with _scratch_home() as home, server(command, _environment(home), port, "/health") as (url, pid, log):
        yield RealEngine(url, MODEL, "llamacpp", pid, log)


@contextmanager
def ollama(modelfile=None, name=MODEL):
    # The size that a gateway picks, so that a direct call does not reload the model.
    context = 8192 if name == MODEL else 16384
    program, port = on_path("ollama"), free_port()
    with _scratch_home() as home:
        env = _environment(home) | {
            "OLLAMA_HOST": f"127.0.0.1:{port}",
            "OLLAMA_NO_CLOUD": "1",
            "OLLAMA_DEBUG": "1",
            "OLLAMA_CONTEXT_LENGTH": str(context),
        }
        with server([program, "serve"], env, port, "/api/version") as (url, pid, log):
            create = [program, "create", name, "-f", modelfile or think_model().modelfile]
            created = subprocess.run(create, env=env, capture_output=True, text=True, timeout=600)
            assert created.returncode == 0, created.stderr
            yield RealEngine(url, name, "ollama", pid, log)


@contextmanager
def vllm(parser):
    python = os.environ.get("THINKWIRE_TEST_VLLM")
    if not python:
        pytest.fail("Set THINKWIRE_TEST_VLLM to a Python that has vLLM.", pytrace=False)
    port = free_port()
    # `vllm serve` looks for a distribution named vllm, which the CPU build is not.
    command = [Path(python).absolute(), "-m", "vllm.entrypoints.openai.api_server"]
    command += ["--model", think_model().folder, "--served-model-name", MODEL]
    command += ["--host", "127.0.0.1", "--port", port, "--max-model-len", 2048]
    command += ["--enforce-eager", "--dtype", "float32", "--enable-prefix-caching"]
    if parser:
        command += ["--reasoning-parser", parser, "--enable-auto-tool-choice", "--tool-call-parser", "hermes"]
    with _scratch_home() as home:
        env = _environment(home) | {
            "VLLM_CPU_KVCACHE_SPACE": "1",
            "VLLM_CPU_OMP_THREADS_BIND": "nobind",
            "VLLM_HOST_IP": "127.0.0.1",
            "VLLM_NO_USAGE_STATS": "1",
            "GLOO_SOCKET_IFNAME": "lo",
        }
        with server(command, env, port, "/health", patience=600) as (url, pid, log):
            yield RealEngine(url, MODEL, "vllm", pid, log, question=PENS)


def _scratch_home():
    return tempfile.TemporaryDirectory(prefix="thinkwire-engine-")


def _environment(home):
    return {
        "PATH": os.defpath,
        "HOME": home,
        "DO_NOT_TRACK": "1",
        "HF_HUB_OFFLINE": "1",
        "OMP_NUM_THREADS": "1",
    }


@contextmanager
def server(command, env, port, health, patience=60):
    root, log = f"http://127.0.0.1:{port}", Path(env["HOME"], "engine.log")
    with log.open("wb") as output:
        process = subprocess.Popen(
            [str(word) for word in command],
            env=env,
            cwd=env["HOME"],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + patience
        while not _answers(root + health):
            if process.poll() is not None or time.monotonic() > deadline:
                tail = log.read_text(errors="replace")[-4000:]
                pytest.fail(f"{command[0]} did not become ready:\n{tail}", pytrace=False)
            time.sleep(0.1)
        yield f"{root}/v1", process.pid, log
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(2)
        with suppress(ProcessLookupError):  # Ollama and vLLM have children, in the group made above.
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _answers(url):
    try:
        with _direct.open(url, timeout=5):
            return True
    except OSError:
        return False
