"""The real coding agents, started by `launch`, finish a task that is far longer than the model's context."""

import os
from itertools import pairwise

import pytest

from tests.support.coding_agents import CLAUDE, CODEX, OPENCODE, USERS_KEY
from tests.support.gateway import gateway
from tests.support.long_task import ANSWER, IMAGE_STEP, PATCH, PATCH_STEP, LongTask
from thinkwire.server.http import Http

pytestmark = pytest.mark.clients

# The short form gives each agent one engine. With a number of steps, each gets both.
FULL = int(os.environ.get("THINKWIRE_TEST_STEPS", "0"))
STEPS = FULL or 20
SESSIONS = [(CLAUDE, "vllm"), (CODEX, "llamacpp"), (OPENCODE, "llamacpp")]
if FULL:
    SESSIONS += [(CLAUDE, "llamacpp"), (CODEX, "vllm"), (OPENCODE, "vllm")]


@pytest.fixture
def headers(monkeypatch):
    """Those of every request that reaches the gateway."""
    seen, init = [], Http.__init__

    def record(self, scope, *rest):
        seen.append(scope["headers"])
        init(self, scope, *rest)

    monkeypatch.setattr(Http, "__init__", record)
    return seen


@pytest.mark.parametrize(("agent", "engine"), SESSIONS, ids=lambda one: getattr(one, "name", one))
def test_a_session_outlasts_an_image_a_long_patch_and_full_contexts(
    upstream, tmp_path, headers, agent, engine
):
    task = LongTask(tmp_path, agent.tools, STEPS, engine, flood=14)
    task.serve(upstream)
    # With no store, thinking reaches the model only if the agent brings it back.
    with gateway({"local": upstream.url}, carry={"store": False}) as client:
        output, status, errors = agent.launch(
            ["--url", client.url], upstream, tmp_path, timeout=60 + 10 * STEPS
        )
    print(f"\n{agent.name} on {engine}: {task.compactions} compactions, {task.overflows} overflows")

    assert output.endswith(ANSWER), output + errors[-2000:]
    # OpenCode recovers from an overflow, and still counts it as an error at the end.
    assert status == 0 or (agent is OPENCODE and status == 1)
    assert not task.faults
    assert task.done >= set(range(1, STEPS + 1)) - {IMAGE_STEP, PATCH_STEP, task.flood_step}
    assert task.path(PATCH_STEP).read_text() == PATCH
    assert task.compactions >= 2 and task.overflows >= 1
    assert headers and USERS_KEY not in str(headers)
    assert not [path for path in upstream.paths if "elsewhere" in path]
    # Until the first compaction, each prompt starts with the one before, so the engine's cache hits.
    for before, after in pairwise(task.requests[:6]):
        assert after["tools"] == before["tools"]
        assert after["messages"][: len(before["messages"])] == before["messages"]
