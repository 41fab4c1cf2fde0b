"""The snippets of the set-up page, run as they are written."""

import openai
import pytest

from tests.support import setup_page as page
from tests.support.scripted import says, usage
from tests.support.thinker import thinker


@pytest.mark.parametrize("api", ["Chat Completions", "Responses", "Messages"])
def test_an_sdk_snippet_prints_the_thinking_and_the_answer(upstream, capsys, api):
    upstream.chat(says([{"reasoning": "Four quarters."}, {"content": "100"}], counts=usage(9, 5, 3)))
    with page.page_gateway(upstream) as client:
        exec(page.snippet(api, client.url), {})

    assert capsys.readouterr().out == "Four quarters.\n100\n"
    assert upstream.sent[0]["model"] == "Qwen/Qwen3-8B"


@pytest.mark.parametrize("api", ["Chat Completions", "Responses", "Messages"])
def test_an_sdk_snippet_sets_its_budget(upstream, capsys, api):
    upstream.chat(thinker(pause=0))
    with page.page_gateway(upstream) as client:
        exec(page.snippet(api, client.url), {})

    assert " 1023\n\n" in capsys.readouterr().out


def test_open_webuis_settings_reach_the_list_of_models(upstream):
    upstream.lists("Qwen/Qwen3-8B")
    with page.page_gateway(upstream) as client:
        env = page.exports("Open WebUI", client.url)
        with openai.OpenAI(base_url=env["OPENAI_API_BASE_URL"], api_key=env["OPENAI_API_KEY"]) as sdk:
            assert [model.id for model in sdk.models.list()] == ["vllm/Qwen/Qwen3-8B", "coder"]
