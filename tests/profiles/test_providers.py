"""Each hosted dialect, through a real gateway, against a server that keeps its provider's rules."""

import json
from contextlib import closing
from dataclasses import dataclass
from itertools import cycle, islice
from typing import get_args

import pytest

from tests.support import providers as play
from tests.support.gateway import Client, scripted_providers
from tests.support.ollama import joined, sdk
from tests.support.protocols import chat_calls
from thinkwire.core.request import Repair

PROVIDERS = play.providers()
MODELS = [f"{name}/{model}" for name, provider in PROVIDERS.items() for model in provider.models]
RULES = {f"{name}/{rule.name}": rule for name, provider in PROVIDERS.items() for rule in provider.rules}

ON = {
    "reasoning.enabled": {"reasoning": {"enabled": True}},
    "chat_template_kwargs.enable_thinking": {"chat_template_kwargs": {"enable_thinking": True}},
    "thinking.type": {"thinking": {"type": "enabled"}},
    "thinking": {"thinking": True},
    "think": {"think": True},
}
OFF = {
    "reasoning.enabled": {"reasoning": {"enabled": False}},
    "chat_template_kwargs.enable_thinking": {"chat_template_kwargs": {"enable_thinking": False}},
    "thinking.type": {"thinking": {"type": "disabled"}},
    "reasoning_effort": {"reasoning_effort": "none"},
    "thinking": {"thinking": False},
    "think": {"think": False},
}
EFFORTS = ("minimal", "low", "medium", "high", "xhigh", "max")
BUDGETS = (
    {"reasoning": {"max_tokens": 2000}},
    {"thinking_token_budget": 2000},
    {"thinking": {"type": "enabled", "budget_tokens": 2000}},
    {"thinking_token_budget": 2000, "reasoning_effort": "high"},
)


@dataclass
class Stage:
    """One model of one provider, behind the gateway."""

    client: Client
    server: object
    provider: play.Provider
    name: str
    model: play.Model

    def chat(self, messages=play.QUESTION, **fields):
        reply = self.client.chat(self.name, messages, **fields)
        assert (reply.status, reply.error) == (200, None), (fields, self.server.sent[-1:])
        return reply

    @property
    def mode(self):
        return self.provider.modes[-1]

    def got(self, what):
        return [turn[what] for turn in self.provider.got[-1]]


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    with scripted_providers(tmp_path_factory.mktemp("home"), PROVIDERS) as (server, client):

        def start(name):
            dialect, model = name.split("/", 1)
            provider = PROVIDERS[dialect]()
            provider.serve(server)
            server.sent.clear()
            return Stage(client, server, provider, name, provider.models.get(model))

        yield start


def in_turn(choices, name):
    """The choices, over and over. Each model starts at another, so that together they try every pairing."""
    return islice(cycle(choices), MODELS.index(name), None)


def named(reply, header):
    return [name.strip() for name in reply.headers.get(f"thinkwire-{header}", "").split(",") if name]


def whole_message(reply):
    """The message as a client that keeps every field would put it together."""
    message = {"role": "assistant", "content": None}
    for delta in reply.messages():
        for key, value in delta.items():
            if value and key != "role":
                joins = isinstance(message.get(key), str | list)
                message[key] = message[key] + value if joins else value
    if "tool_calls" in message:
        heads = (
            {key: call[key] for key in call.keys() - {"index"}}
            for call in message["tool_calls"]
            if "id" in call
        )
        message["tool_calls"] = [head | call for head, call in zip(heads, chat_calls(reply), strict=True)]
    return message


def bare_message(reply):
    message = whole_message(reply)
    calls = [{key: call[key] for key in ("id", "type", "function")} for call in message["tool_calls"]]
    return {"role": "assistant", "content": message["content"], "tool_calls": calls}


def reasoning_only(reply):
    return bare_message(reply) | ({"reasoning": reply.thinking} if reply.thinking else {})


def own_question(request):
    """The provider's call ids repeat, so each test has its own conversation and its own key."""
    key = {"Authorization": f"Bearer {request.node.name}"}
    return [{"role": "user", "content": f"How many hinges? ({request.node.name})"}], key


@pytest.mark.parametrize("keep", [bare_message, whole_message, reasoning_only])
@pytest.mark.parametrize("name", MODELS)
def test_a_tool_loop_finishes_with_the_real_thinking(stage, name, keep, stream, request):
    on, (messages, key) = stage(name), own_question(request)
    # Each provider has one long loop, with the client that leaves the most to the gateway.
    is_long = keep is bare_message and stream and on.model is next(iter(on.provider.models.values()))
    steps = on.provider.steps = play.STEPS if is_long else 2
    for step in range(steps + 1):
        reply = on.chat(messages, tools=play.TOOLS, stream=stream, headers=key, **on.model.ask)
        assert reply.thinking.strip() == (play.thought(step) if on.model.shows or on.model.detours else "")
        for what in on.model.wants:
            assert on.got(what) == ["real"] * step
        assert "altered" not in on.got("thinking") + on.got("signature")
        if step < steps:
            assert (reply.finishes, reply.answer.strip()) == (["tool_calls"], "")
            message = keep(reply)
            result = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "14"}
            messages = [*messages, message, result]
    assert (reply.finishes, reply.answer.strip()) == (["stop"], play.ANSWER)
    before, last = (body.get("messages") or body["input"] for body in on.server.sent[-2:])
    assert last[: len(before)] == before


@pytest.mark.parametrize("name", MODELS)
def test_a_client_of_ollamas_api_that_keeps_only_the_calls_gets_the_real_thinking_back(stage, name, request):
    on, (messages, key) = stage(name), own_question(request)
    with sdk(on.client, key) as client:
        for step in range(3):
            think = True if on.model.ask else None
            said = joined(client.chat(name, messages, tools=play.TOOLS, think=think, stream=True))
            assert [call.function.arguments for call in said.tool_calls] == [{"shelf": step}]
            assert [on.got(what) for what in on.model.wants] == [["real"] * step] * len(on.model.wants)
            messages += [
                {"role": "assistant", "tool_calls": said.tool_calls},
                {"role": "tool", "content": "14"},
            ]


@pytest.mark.parametrize("name", MODELS)
def test_a_history_that_the_gateway_never_saw_gets_through(stage, name, stream, request):
    on, (question, key) = stage(name), own_question(request)
    messages = question + play.history(play.STEPS)[1:]
    reply = on.chat(messages, tools=play.TOOLS, stream=stream, headers=key, **on.model.ask)
    assert reply.answer.strip() == play.ANSWER
    assert set(on.got("thinking") + on.got("signature")) <= {"placeholder", "missing"}


@pytest.mark.parametrize("name", MODELS)
def test_each_spelling_of_the_switch_is_obeyed_or_reported(stage, name):
    on, streams = stage(name), in_turn([False, True], name)
    for thinks, spellings in ((True, ON), (False, OFF)):
        for spelling, fields in spellings.items():
            reply = on.chat(stream=next(streams), **fields)
            assert named(reply, "ignored") == ([] if on.mode.thinks == thinks else [spelling])
            assert reply.answer.strip() == play.ANSWER


@pytest.mark.parametrize("name", MODELS)
def test_each_spelling_of_an_effort_is_obeyed_or_reported(stage, name):
    on, spellings = stage(name), in_turn(["reasoning_effort", "reasoning.effort", "think"], name)
    for effort, spelling in zip(EFFORTS, spellings, strict=False):
        field, _, inner = spelling.partition(".")
        reply = on.chat(**{field: {inner: effort} if inner else effort})
        ignored = named(reply, "ignored")
        if effort in on.model.efforts:
            assert (on.mode.thinks, on.mode.effort, ignored) == (True, effort, [])
        elif on.model.efforts:
            assert on.mode.thinks
            assert on.mode.effort in on.model.efforts
        else:
            as_budget = f"{spelling}=" in (reply.headers["thinkwire-adapted"] or "")
            assert on.mode.effort or as_budget or ignored == [spelling]


@pytest.mark.parametrize("name", MODELS)
def test_no_spelling_of_a_budget_is_refused(stage, name):
    on = stage(name)
    for fields in BUDGETS:
        assert on.chat(**fields).answer.strip() == play.ANSWER
        assert on.mode.budget in (None, 2000)


@pytest.mark.parametrize("name", MODELS)
def test_the_count_is_inside_completion_tokens(stage, name, stream):
    on = stage(name)
    reply = on.chat(stream=stream, **on.model.ask)
    completion = play.THINKING_TOKENS + play.ANSWER_TOKENS
    totals = [reply.usage[f"{part}_tokens"] for part in ("prompt", "completion", "total")]
    assert totals == [play.PROMPT_TOKENS, completion, play.PROMPT_TOKENS + completion]
    if on.model.counts:
        assert reply.count == (play.THINKING_TOKENS, "upstream")
    elif on.model.shows:
        assert 0 < reply.count[0] <= completion


def example(stage, case):
    dialect = case.split("/")[0]
    body = {"model": next(iter(PROVIDERS[dialect].models)), "messages": play.QUESTION} | RULES[case].example
    return stage(f"{dialect}/{body['model']}"), body


@pytest.mark.parametrize("case", RULES)
def test_a_rule_bites_when_the_provider_is_called_directly(stage, case):
    (on, body), rule = example(stage, case), RULES[case]
    with closing(Client(on.server.url.removesuffix("/v1")).connect()) as connection:
        connection.request("POST", "/v1/chat/completions", json.dumps(body))
        response = connection.getresponse()
        assert (response.status, json.load(response)) == (rule.status, on.provider.refusal(rule))


@pytest.mark.parametrize("case", RULES)
def test_what_a_rule_refuses_is_mended_by_the_gateway(stage, case):
    (on, body), rule = example(stage, case), RULES[case]
    reply = on.client.chat(**body | {"model": on.name})
    assert reply.status == (200 if rule.mended else rule.status), reply.error
    if rule.adapted:
        assert any(rule.adapted in (entry, entry.partition("=")[0]) for entry in named(reply, "adapted"))
    if rule.name in get_args(Repair):
        assert len(on.server.sent) == 1
