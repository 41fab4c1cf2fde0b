"""Ollama's API in front of real engines, beside Ollama itself."""

import json
from pathlib import Path

import ollama
import pytest

from tests.support.client_programs import Installed
from tests.support.engines import call, in_front_of, on
from tests.support.ollama import joined, sdk
from tests.support.programs import on_path

OPTIONS = {"temperature": 0, "num_predict": 600}


@pytest.fixture
def running(engine):
    with in_front_of(engine, dialects={"llamacpp": {"defaults": {"temperature": 0}}}) as running:
        yield running


def asked(engine):
    return [{"role": "user", "content": engine.question}]


@on("ollama")
@pytest.mark.parametrize("think", [None, True, False])
def test_the_reply_is_the_one_that_ollama_itself_gives(engine, running, think):
    with ollama.Client(engine.url.removesuffix("/v1"), trust_env=False) as direct, sdk(running) as client:
        (*theirs, their_end), (*ours, our_end) = (
            one.chat(engine.model, asked(engine), think=think, options=OPTIONS, stream=True)
            for one in (direct, client)
        )
    assert joined(ours).thinking == joined(theirs).thinking
    assert joined(ours).content == joined(theirs).content
    assert bool(joined(ours).thinking) == (think is not False)
    for field in ("done", "done_reason", "prompt_eval_count", "eval_count"):
        assert our_end[field] == their_end[field]


@on("ollama")
@pytest.mark.parametrize("path", ["/api/chat", "/api/generate"])
def test_a_reply_has_ollamas_fields(engine, running, path):
    body = {"model": engine.model, "stream": False, "options": OPTIONS}
    body |= {"messages": asked(engine), "prompt": engine.question}
    assert call(engine, path, body).keys() ^ running.send(path, body).body.keys() <= {"thinkwire", "context"}


@on("llama-server")
def test_a_format_binds_the_answer_and_not_the_thinking(engine, running):
    schema = {"type": "object", "properties": {"n": {"enum": [1, 2]}}, "required": ["n"]}
    with sdk(running) as client:
        reply = client.generate(engine.model, engine.question, think=True, format=schema, options=OPTIONS)
    assert reply.thinking and json.loads(reply.response)["n"] in (1, 2)


@on("llama-server")
def test_ollamas_own_program_lists_shows_and_runs_another_engines_model(engine, running):
    program, name = Installed(Path(), (Path(on_path("ollama")).parent,)), f"e/{engine.model}"

    def run(*words):
        return program.run("ollama", *words, env={"OLLAMA_HOST": running.url, "OLLAMA_NO_CLOUD": "1"})

    assert name in run("list")
    assert "thinking" in run("show", name)
    thinking, answer = run("run", name, engine.question).split("...done thinking.")
    assert thinking.removeprefix("Thinking...").strip() and answer.strip()
