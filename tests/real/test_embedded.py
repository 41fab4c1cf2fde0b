"""The README's command, and what the conversion has to get right."""

import random

import pytest
from huggingface_hub import hf_hub_download

from tests.support import real_models
from tests.support.cuts import ALOUD, MARKUP
from tests.support.engines import call
from tests.support.gateway import serving
from thinkwire.upstreams.tokenizer_files import load_vocabulary

pytestmark = [
    pytest.mark.real,
    pytest.mark.slow,
    pytest.mark.parametrize("repository", [real_models.SMOLLM3, real_models.GRANITE]),
]
PIECES = [
    " ",
    "  ",
    "\n",
    "\r\n",
    "12345",
    " 4.50",
    "'S",
    "It's",
    "naïve",
    "思考",
    "🙂",
    " мир",
    "²",
    "<think>",
    "x",
]


def test_the_readmes_request_is_thought_about_and_answered(repository):
    with serving("--model", repository, THINKWIRE_HOME=str(real_models.HOME)) as (_, client):
        reply = client.chat("default", "What is 25 * 4?", temperature=0)
    assert (reply.count[0] > 0, reply.count[1], "100" in reply.answer) == (True, "stream", True)
    assert (reply.ended in ("settled", "model"), reply.body["thinkwire"]["probe_tokens"] > 0) == (True, True)
    assert not (MARKUP.search(reply.thinking + reply.answer) or ALOUD.search(reply.answer))


def test_the_converted_tokenizer_gives_the_models_own_ids(repository):
    own, chance = load_vocabulary(hf_hub_download(repository, "tokenizer.json")), random.Random(1)
    with real_models.embedded(repository) as engine:
        for text in ("".join(chance.choices(PIECES, k=12)) for _ in range(200)):
            assert call(engine, "/tokenize", {"content": text})["tokens"] == own.encode(text), text
