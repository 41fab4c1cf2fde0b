"""The context and the sampling that the real Ollama runs with."""

import pytest

from tests.support import engines
from tests.support.engines import call, in_front_of
from tests.support.think_model import think_model

pytestmark = pytest.mark.engines


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """Its own Ollama, whose Modelfile has a small context and greedy sampling."""
    modelfile = tmp_path_factory.mktemp("ollama") / "Modelfile"
    text = think_model().modelfile.read_text().replace("./think.gguf", str(think_model().gguf))
    modelfile.write_text(f"{text}PARAMETER num_ctx 256\nPARAMETER temperature 0\n")
    with engines.ollama(modelfile) as engine:
        yield engine


def loaded_size(engine):
    return call(engine, "/api/ps")["models"][0]["context_length"]


def test_the_modelfiles_sampling_holds(small):
    asked = {"model": small.model, "messages": [{"role": "user", "content": "Tell a story."}]}
    with in_front_of(small) as client:
        client.chat("e/think", asked["messages"], max_tokens=1)  # So that both replies find the same cache.
        ours = client.chat("e/think", asked["messages"], max_tokens=24, reasoning_effort="none")
    body = asked | {"stream": False, "think": False, "options": {"num_predict": 24}}
    assert ours.answer.strip() == call(small, "/api/chat", body)["message"]["content"].strip()


def test_a_long_history_is_read_whole_or_refused(small):
    turns = [{"role": role, "content": "one two three " * 30} for role in ("user", "assistant", "user")]
    with in_front_of(small) as client:
        refused = client.chat("e/think", turns, max_tokens=1, num_ctx=256)
        assert (refused.error["code"], loaded_size(small)) == ("context_length_exceeded", 256)
        assert client.chat("e/think", turns, max_tokens=1).usage["prompt_tokens"] > 270
        assert loaded_size(small) == 8192

        loads = small.log.read_text().count("runner started")
        cut = client.chat("e/think", small.question, max_tokens=40, reasoning={"max_tokens": 4})
        assert (cut.status, loaded_size(small)) == (200, 8192)
        assert small.log.read_text().count("runner started") == loads > 0

        too_long = client.chat("e/think", "one two three " * 3000, max_tokens=1)
        assert too_long.error["code"] == "context_length_exceeded"
