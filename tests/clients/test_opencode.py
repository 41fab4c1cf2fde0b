"""The real OpenCode on the Messages API. test_sessions.py runs it on Chat Completions."""

import pytest

from tests.support import setup_page as page
from tests.support.coding_agents import OPENCODE, QUIET

pytestmark = pytest.mark.clients


def test_it_finishes_a_tool_task_with_its_thinking(upstream, tmp_path):
    upstream.chat(page.treasure_hunt(tmp_path, "read", "filePath"))
    with page.page_gateway(upstream) as client:
        config = page.snippet("OpenCode", client.url).replace("openai-compatible", "anthropic")
        output = OPENCODE.installed().run(
            *("opencode", "run", "Follow the clues."),
            env=QUIET | page.loopback_only(upstream),
            files={".config/opencode/opencode.json": config},
            cwd=tmp_path,
            timeout=90,
        )

    assert output.strip() == f"Found {page.TREASURE}."
    assert sum("tools" in body for body in upstream.sent) == page.STEPS + 1
