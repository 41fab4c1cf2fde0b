"""The openai SDK's Responses client against the embedded engine."""

import pytest

from tests.support.gateway import gateway_in
from tests.support.programs import CACHE

pytestmark = pytest.mark.model


@pytest.fixture(scope="module")
def sdk():
    embedded = {"model": "HuggingFaceTB/SmolLM2-135M-Instruct", "context": 2048, "threads": 1}
    with (
        gateway_in(CACHE / "home", embedded=embedded, responses={"store": False}) as running,
        running.sdk() as client,
    ):
        yield client


def test_a_budget_holds_and_an_answer_comes(sdk, stream):
    asked = {"model": "default", "input": "What is 25 * 4?", "extra_body": {"reasoning": {"max_tokens": 8}}}
    if stream:
        with sdk.responses.stream(**asked) as events:
            response = events.get_final_response()
    else:
        response = sdk.responses.create(**asked)

    assert [item.type for item in response.output] == ["reasoning", "message"]
    assert response.output[0].content[0].text.startswith("Let me think step by step.")
    assert response.output_text.strip()
    assert response.usage.output_tokens_details.reasoning_tokens == 8
    assert response.thinkwire["thinking_ended"] == "budget"
