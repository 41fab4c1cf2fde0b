"""The anthropic SDK against the embedded engine."""

import anthropic
import pytest

from tests.support.gateway import gateway_in
from tests.support.programs import CACHE

pytestmark = pytest.mark.model

ASKED = {"model": "default", "messages": [{"role": "user", "content": "What is 25 * 4?"}]}


@pytest.fixture(scope="module")
def api():
    embedded = {"model": "HuggingFaceTB/SmolLM2-135M-Instruct", "context": 2048, "threads": 1}
    with (
        gateway_in(CACHE / "home", embedded=embedded, secret="s" * 32) as running,
        anthropic.Anthropic(base_url=running.url, api_key="unused", _strict_response_validation=True) as sdk,
    ):
        yield sdk.messages


def test_a_budget_holds_and_an_answer_follows(api, stream):
    asked = ASKED | {"max_tokens": 48, "thinking": {"type": "enabled", "budget_tokens": 8}}
    asked["extra_body"] = {"temperature": 0}
    if stream:
        with api.stream(**asked) as events:
            message = events.get_final_message()
    else:
        message = api.create(**asked)

    thinking, answer = message.content
    assert thinking.thinking.startswith("Let me think step by step.")
    assert answer.text.startswith("In short,")
    assert message.usage.output_tokens_details.thinking_tokens == 8
    assert 8 < message.usage.output_tokens <= 48


def test_count_tokens_is_what_a_reply_is_charged(api):
    asked = ASKED | {"system": "Be brief.", "thinking": {"type": "disabled"}}
    counted, usage = api.with_raw_response.count_tokens(**asked), api.create(**asked, max_tokens=1).usage

    assert counted.headers["thinkwire-count"] == "engine"
    assert counted.parse().input_tokens == usage.input_tokens + usage.cache_read_input_tokens
