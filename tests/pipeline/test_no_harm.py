"""A correct reply that talks about markers arrives as it was written, with repairs on or off."""

import pytest

from tests.support.every_api import APIS, Said, ask
from tests.support.gateway import scripted_providers
from tests.support.mentions import every_marker, pieces, sampled_mentions
from tests.support.scripted import says

THINKING = "They ask about markers."


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with scripted_providers(tmp_path_factory.mktemp("home"), ["vllm"]) as both:
        yield both


@pytest.mark.parametrize("api", APIS)
def test_an_answer_that_mentions_a_marker_is_unchanged_on_every_api(rig, api, stream):
    upstream, client = rig
    for answer in sampled_mentions(every_marker(), f"{api}{stream}", 10):
        upstream.chat(says([{"reasoning": THINKING}, *({"content": piece} for piece in pieces(answer))]))
        for repair in True, False:
            assert ask(client, api, "vllm/Qwen3-8B", stream=stream, repair=repair) == Said(
                THINKING, answer, []
            )
