"""Each client API in front of each upstream protocol, and conversations that move between providers."""

import json
from contextlib import ExitStack
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import protocols, scripted
from tests.support import providers as play
from tests.support.gateway import scripted_providers
from tests.support.ollama import joined, sdk
from tests.support.protocols import Said, Server, chat_calls, chat_loop, parsed_calls, seal
from tests.support.protocols.messages import Messages
from tests.support.protocols.responses import Responses

QUESTION = play.QUESTION[0]["content"]


class Chat(Server):
    """OpenRouter in front of Gemini: the thinking comes in signed `reasoning_details`."""

    path = "/v1/chat/completions"

    def turns(self, body):
        def said(message):
            details = message.get("reasoning_details", ())
            assert all(one["signature"] == seal("gemini", one["text"]) for one in details)
            thinking = "".join(one["text"] for one in details)
            return Said(thinking, message.get("content") or "", parsed_calls(message.get("tool_calls", ())))

        return list(map(said, play.assistants(body)))

    def whole(self, said, body):
        message = {"content": said.text or None}
        if said.thinking:
            signed = {"text": said.thinking, "signature": seal("gemini", said.thinking), "index": 0}
            detail = {"type": "reasoning.text", "format": "google-gemini-v1"} | signed
            message |= {"reasoning": said.thinking, "reasoning_details": [detail]}
        if said.calls:
            message["tool_calls"] = [
                {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
                for id, name, given in said.calls
            ]
        prompt, thinking, written, cached = counts(said)
        usage = scripted.usage(prompt, written, thinking) | {
            "prompt_tokens_details": {"cached_tokens": cached}
        }
        return scripted.completion(message, "tool_calls" if said.calls else "stop", usage)

    def streamed(self, reply):
        (choice,) = reply["choices"]
        message = choice["message"]
        deltas = [{"reasoning": piece} for piece in play.pieces(message.get("reasoning", ""))]
        if deltas:
            deltas[-1]["reasoning_details"] = message["reasoning_details"]
        deltas += [{"content": piece} for piece in play.pieces(message["content"] or "")]
        deltas += [
            {"tool_calls": [call | {"index": at}]} for at, call in enumerate(message.get("tool_calls", ()))
        ]
        return scripted.says(deltas, choice["finish_reason"], reply["usage"])({"stream": True})


def counts(said):
    """The tokens of the prompt, of the thinking and of the whole output, and those read from the cache."""
    thinking = protocols.THINKING_TOKENS if said.thinking else 0
    return protocols.PROMPT_TOKENS, thinking, thinking + protocols.ANSWER_TOKENS, protocols.CACHED_TOKENS


# Each client is a generator: it asks, yields the turn and its counts, and sends back all that it was given.


def chat_client(stage, model, stream):
    messages = list(play.QUESTION)
    while True:
        reply = stage.client.chat(model, messages, tools=play.TOOLS, stream=stream)
        usage, calls = reply.usage, chat_calls(reply)
        yield (
            Said(reply.thinking, reply.answer, parsed_calls(calls)),
            (
                usage["prompt_tokens"],
                play.at(usage, "completion_tokens_details.reasoning_tokens"),
                usage["completion_tokens"],
                usage["prompt_tokens_details"]["cached_tokens"],
            ),
        )
        details = [detail for one in reply.messages() for detail in one.get("reasoning_details", ())]
        kept = {"content": reply.answer, "tool_calls": calls or None, "reasoning_details": details}
        results = [{"role": "tool", "tool_call_id": call["id"], "content": "14"} for call in calls]
        messages += [{"role": "assistant"} | kept, *(results or play.QUESTION)]


def messages_client(stage, model, stream):
    messages = list(play.QUESTION)
    tools = [{"name": "stock", "input_schema": {"type": "object"}}]
    while True:
        asked = {"model": model, "messages": messages, "tools": tools, "max_tokens": 4000}
        asked["thinking"] = {"type": "adaptive"}
        if stream:
            with stage.anthropic.messages.stream(**asked) as events:
                reply = events.get_final_message()
        else:
            reply = stage.anthropic.messages.create(**asked)
        blocks, usage = reply.content, reply.usage
        texts = (
            "".join(getattr(one, kind) for one in blocks if one.type == kind) for kind in ("thinking", "text")
        )
        calls = tuple((one.id, one.name, one.input) for one in blocks if one.type == "tool_use")
        yield (
            Said(*texts, calls),
            (
                usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens,
                usage.output_tokens_details and usage.output_tokens_details.thinking_tokens,
                usage.output_tokens,
                usage.cache_read_input_tokens,
            ),
        )
        results = [{"type": "tool_result", "tool_use_id": call[0], "content": "14"} for call in calls]
        messages += [
            {"role": "assistant", "content": blocks},
            {"role": "user", "content": results or QUESTION},
        ]


def responses_client(stage, model, stream):
    items = list(play.QUESTION)
    tools = [{"type": "function", "name": "stock", "parameters": {"type": "object"}}]
    while True:
        asked = {"model": model, "input": items, "tools": tools, "store": False}
        asked["include"] = ["reasoning.encrypted_content"]
        if stream:
            reply = list(stage.openai.responses.create(**asked, stream=True))[-1].response
        else:
            reply = stage.openai.responses.create(**asked)
        output, usage = reply.output, reply.usage
        parts = (part for one in output if one.type == "reasoning" for part in one.content or one.summary)
        calls = tuple(
            (one.call_id, one.name, json.loads(one.arguments))
            for one in output
            if one.type == "function_call"
        )
        yield (
            Said("".join(part.text for part in parts), reply.output_text, calls),
            (
                usage.input_tokens,
                usage.output_tokens_details.reasoning_tokens,
                usage.output_tokens,
                usage.input_tokens_details.cached_tokens,
            ),
        )
        results = [{"type": "function_call_output", "call_id": call[0], "output": "14"} for call in calls]
        items += [*(one.to_dict() for one in output), *(results or play.QUESTION)]


def ollama_client(stage, model):
    """Its package keeps neither a call's id nor a signature."""
    messages = [{"role": "user", "content": f"{QUESTION} {next(stage.serial)}"}]
    while True:
        said = joined(stage.ollama.chat(model, messages, tools=play.TOOLS, think=True, stream=True))
        yield said
        results = [{"role": "tool", "tool_name": "stock", "content": "14"} for _ in said.tool_calls]
        messages += [said, *(results or messages[:1])]


UPSTREAMS = {
    "openrouter/google/gemini-3-pro": Chat,
    "anthropic/claude-opus-5": Messages,
    "openai/gpt-5.6": Responses,
}


class Stage:
    def __init__(self, stack, home):
        names = ("openrouter", "anthropic", "openai", "azure", "deepseek")
        self.upstream, self.client = stack.enter_context(scripted_providers(home, names))
        self.openai = stack.enter_context(self.client.sdk())
        self.anthropic = stack.enter_context(self.client.anthropic_sdk(strict=False))
        self.ollama = stack.enter_context(sdk(self.client))
        self.serial = count()


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    with ExitStack() as stack:
        yield Stage(stack, tmp_path_factory.mktemp("home"))


texts = st.text(st.sampled_from('ab \n\t"\\<>/{}é中\u2028🙂'), max_size=30).filter(
    lambda text: text.strip() or not text
)
arguments = st.dictionaries(
    texts, texts | st.integers(-9, 9) | st.lists(st.booleans(), max_size=2), max_size=2
)
turns = st.tuples(texts, texts, st.lists(arguments, max_size=3)).filter(lambda turn: turn[1] or turn[2])

few_examples = settings(max_examples=max(settings().max_examples // 10, 1))


@pytest.mark.parametrize("model", UPSTREAMS)
@pytest.mark.parametrize("client", [chat_client, messages_client, responses_client])
@few_examples
@given(conversation=st.lists(turns, min_size=2, max_size=4))
def test_no_pair_loses_text_calls_signatures_or_counts(stage, client, model, stream, conversation):
    script = [
        Said(thinking, text, tuple((f"call_{next(stage.serial):016}", "stock", given) for given in calls))
        for thinking, text, calls in conversation
    ]
    server = UPSTREAMS[model](lambda step, tools: script[step]).on(stage.upstream)
    for step, (said, (got, tokens)) in enumerate(zip(script, client(stage, model, stream), strict=False)):
        assert got == said
        assert tuple(one or 0 for one in tokens) == counts(said)
        # A server hears thinking only with the signature that it gave to it.
        assert (server.heard[-1], server.refused) == (script[:step], [])


@pytest.mark.parametrize("model", UPSTREAMS)
@few_examples
@given(conversation=st.lists(turns.filter(lambda turn: turn[2]), min_size=2, max_size=4))
def test_ollamas_api_loses_no_call_or_signature_of_a_tool_loop(stage, model, conversation):
    script = [
        Said(thinking, text, tuple((f"call_{next(stage.serial):016}", "stock", given) for given in calls))
        for thinking, text, calls in conversation
    ]
    server = UPSTREAMS[model](lambda step, tools: script[step]).on(stage.upstream)
    for step, (said, got) in enumerate(zip(script, ollama_client(stage, model), strict=False)):
        assert (got.thinking, got.content.lstrip()) == (said.thinking.lstrip(), said.text.lstrip())
        assert [call.function.arguments for call in got.tool_calls] == [call[2] for call in said.calls]
        heard = [(one.thinking, [call[1:] for call in one.calls]) for one in server.heard[-1]]
        assert heard == [(one.thinking, [call[1:] for call in one.calls]) for one in script[:step]]
        assert server.refused == []


@pytest.mark.parametrize(
    "keep", [(), ("reasoning", "reasoning_details")], ids=["stored", "kept by the client"]
)
def test_a_conversation_that_moves_gives_each_provider_only_its_own_thinking(stage, keep, stream):
    key = {"Authorization": f"Bearer {next(stage.serial)}"}
    servers = {model: server() for model, server in UPSTREAMS.items()} | {
        "azure/gpt-5.6": Responses(maker="azure")
    }
    route, messages = list(servers) * 2, play.QUESTION
    for step, model in enumerate(route):
        server = servers[model].on(stage.upstream)
        _, messages = chat_loop(stage.client, model, keep, messages, steps=1, stream=stream, headers=key)
        own = [play.thought(at) if route[at] == model else "" for at in range(step)]
        assert ([said.thinking for said in server.heard[-1]], server.refused) == (own, [])

    stage.upstream.chat(scripted.says([{"content": "Done"}]))
    assert (
        stage.client.chat("deepseek/deepseek-v4-pro", messages, tools=play.TOOLS, headers=key).answer
        == "Done"
    )
    sent = play.assistants(stage.upstream.sent[-1])
    assert [one["reasoning_content"] for one in sent] == [play.thought(at) for at in range(len(route))]
    assert not any("reasoning_details" in one for one in sent)
