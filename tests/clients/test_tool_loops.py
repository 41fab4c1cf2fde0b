"""Unmodified frameworks run ten-step tool loops, straight at a scripted provider and through the gateway."""

import json
import re
import shutil
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import pytest

from tests.support.client_programs import from_npm, from_pypi
from tests.support.gateway import gateway
from tests.support.providers import ANSWER, STEPS, Provider, providers
from tests.support.scripted import scripted

pytestmark = pytest.mark.clients

LOOPS = Path(__file__).parent / "loops"
DOCS = Path(__file__).parents[2] / "docs/measurements/models.md"
PYPI = (LOOPS / "requirements.txt").read_text().split()
NPM = json.loads((LOOPS / "package.json").read_text())["dependencies"]
# By their names in the docs.
PROGRAMS = {
    "`openai` SDK": "openai_loop.py",
    "OpenAI Agents": "agents_loop.py",
    "Pydantic AI": "pydantic_ai_loop.py",
    "LangChain": "langchain_loop.py",
    "Vercel AI SDK": "vercel_loop.mjs",
}
MODELS = {"deepseek": "deepseek-v4-flash", "groq": "openai/gpt-oss-120b", "mistral": "mistral-large-latest"}


@dataclass
class Loop:
    """One loop against a provider of its own, which records what it got."""

    provider: Provider
    sent: list
    printed: dict = field(default_factory=dict)
    refusals: list = field(default_factory=list)

    def __call__(self, body):
        status = 500
        try:
            reply = self.provider(body)
            status = getattr(reply, "status", 200)
            return reply
        finally:
            if status != 200:
                self.refusals.append(f"{status} on call {len(self.sent)}")

    @property
    def outcome(self):
        """In the words of the docs' table."""
        if self.refusals:
            return self.refusals[0]
        if "error" in self.printed:
            return f"client error on call {len(self.sent)}"
        if self.printed["answer"] != ANSWER or len(self.sent) != STEPS + 1:
            return f"wrong answer on call {len(self.sent)}"
        return "finishes" if set(self.thinking) == {"real"} else "finishes, thinking lost"

    @property
    def thinking(self):
        """A verdict for each earlier step of each request."""
        return [step["thinking"] for request in self.provider.got for step in request]


def run(program, loops):
    if program.suffix == ".py":
        output = from_pypi(*PYPI).run("python", program, json.dumps(loops))
    else:
        installed = from_npm(NPM)
        # Node looks for a module's imports beside it.
        output = installed.run("node", shutil.copy(program, installed.folder), json.dumps(loops))
    return [json.loads(line) for line in output.splitlines()]


@pytest.fixture(scope="module", params=PROGRAMS)
def client(request):
    return request.param


@pytest.fixture(scope="module")
def loops(client, tmp_path_factory):
    """All of a client's loops, run in one process, by (dialect, streamed, through the gateway)."""
    loops, arguments = {}, []
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        for dialect, stream, through in product(MODELS, (False, True), (False, True)):
            server = stack.enter_context(scripted())
            loop = loops[dialect, stream, through] = Loop(providers()[dialect](), server.sent)
            server.chat(loop)
            url, model = server.url, MODELS[dialect]
            if through:
                # Every loop has the same call ids: a shared store would hide one that kept nothing.
                patch.setenv("THINKWIRE_HOME", str(tmp_path_factory.mktemp("home")))
                front = stack.enter_context(gateway({dialect: {"url": url, "api_key": "unused"}}))
                url, model = f"{front.url}/v1", f"{dialect}/{model}"
            arguments.append({"url": url, "key": f"key-{len(loops)}", "model": model, "stream": stream})
        for loop, printed in zip(loops.values(), run(LOOPS / PROGRAMS[client], arguments), strict=True):
            loop.printed = printed
    return loops


@pytest.mark.parametrize("dialect", MODELS)
def test_a_loop_finishes_through_the_gateway_with_its_real_thinking(loops, dialect, stream):
    loop = loops[dialect, stream, True]
    assert loop.printed == {"answer": ANSWER}
    assert [bool(body.get("stream")) for body in loop.sent] == [stream] * (STEPS + 1)
    assert loop.thinking == ["real"] * sum(range(STEPS + 1))


def test_the_docs_table_is_what_happens(client, loops, stream):
    straight = [loops[dialect, stream, False].outcome for dialect in MODELS]
    through = {dialect: loops[dialect, stream, True].outcome for dialect in MODELS}
    failures = [f"`{dialect}`: {outcome}" for dialect, outcome in through.items() if outcome != "finishes"]
    row = " | ".join([client, "yes" if stream else "no", *straight, ", ".join(failures) or "all finish"])
    assert f"| {row} |" in DOCS.read_text().splitlines()


def test_the_docs_give_the_pinned_versions():
    pinned = dict(re.sub(r"\[.*\]", "", pin).split("==") for pin in PYPI) | NPM
    assert dict(re.findall(r"`([^`]+)` (\d+\.\d+\.\d+)", DOCS.read_text())) == pinned
