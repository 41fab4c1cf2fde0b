import os
from contextlib import ExitStack

import pytest

from tests.support.gateway import serving
from tests.support.scripted import says, usage


@pytest.fixture(autouse=True)
def thinking_upstream(upstream, monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)
    deltas = [{"reasoning": "private thought"}, {"content": "private answer"}]
    upstream.chat(says(deltas, counts=usage(10, 50, 40)))


@pytest.fixture
def served(upstream, tmp_path):
    """Starts `thinkwire serve`, and gives its process and a client. Its stderr is a pipe."""
    with ExitStack() as stack:

        def start(config="", **environment):
            path = tmp_path / "thinkwire.toml"
            table = f'[upstreams.vllm]\nurl = "{upstream.url}"\napi_key = "private-upstream-key"'
            path.write_text(f"limits.retries = 0\n{config}\n{table}")
            return stack.enter_context(serving(f"--config={path}", **environment))

        yield start
