"""A correct reply that talks about tool calls arrives as it was written, and only a meant call is made."""

import json
from random import Random

import pytest

from tests.reasoning import models
from tests.support.every_api import APIS, Said, ask
from tests.support.gateway import scripted_providers
from tests.support.mentions import mentions, pieces
from tests.support.scripted import DONE, chunk, says
from thinkwire.core.events import Delta
from thinkwire.pipeline import exchange
from thinkwire.profiles.tool_syntaxes import TOOL_SYNTAXES
from thinkwire.reasoning.call import CallReader
from thinkwire.reasoning.plan import plan
from thinkwire.reasoning.tool_calls.events import ToolCall
from thinkwire.reasoning.tool_calls.parser import CallParser
from thinkwire.reasoning.tool_calls.render import render_calls
from thinkwire.reasoning.tool_calls.rules import Rules

CHAT, QWEN = APIS[0], "vllm/Qwen3-8B"
THINKING = "They ask about calls."
PATH = {"type": "object", "properties": {"path": {"type": "string"}}}
TOOLS = [{"name": name, "parameters": PATH} for name in ("delete_file", "search")]
# For each syntax, a model that writes it. Any other is tried on an unknown model, which may write them all.
WRITERS = {
    "hermes": "Qwen3-8B",
    "qwen_xml": "Qwen3-Coder-30B",
    "glm47": "GLM-4.7",
    "deepseek_v32": "DeepSeek-V3.2",
    "kimi_k2": "Kimi-K2-Instruct",
    "harmony": "gpt-oss-20b",
    "gemma4": "gemma-4-31B-it",
    "mistral": "Devstral-Small",
    "llama3_tagged": "Llama-3.3-70B-Instruct",
    "granite": "granite-3.3-2b",
    "minimax_m2": "MiniMax-M2",
}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with scripted_providers(tmp_path_factory.mktemp("home"), ["vllm", "openai", "openrouter"]) as both:
        yield both


def written(syntax, *names):
    arguments = json.dumps({"path": "data"})
    return render_calls(
        TOOL_SYNTAXES[syntax], [ToolCall(name, arguments) for name in names or ["delete_file"]]
    )


def talk_about(syntax):
    """Answers that mention a call. One that ends on it cannot be told from a call, and is left out."""
    call = written(syntax)
    starts = [f"{call}{rest}" for rest in (" is an example.", "\n\nThat is an example.", "是一个例子。")]
    return [answer for answer in mentions(call) if not answer.endswith(call)] + starts


def reply_to(rig, answer, api=CHAT, model=QWEN, *, thinking=THINKING, stream=True, **fields):
    upstream, client = rig
    thoughts = [{"reasoning": piece} for piece in pieces(thinking)]
    upstream.chat(says([*thoughts, *({"content": piece} for piece in pieces(answer))]))
    return ask(client, api, model, stream=stream, tools=TOOLS, **fields)


@pytest.mark.parametrize("syntax", TOOL_SYNTAXES)
def test_no_mention_of_any_syntax_is_read_as_a_call(syntax):
    for answer in talk_about(syntax):
        parser = CallParser(Rules(TOOLS))
        text, tail = "".join(map(parser.feed, pieces(answer))), parser.finish()
        assert (text + tail.text, tail.calls) == (answer, [])


@pytest.mark.parametrize("api", APIS)
def test_a_reply_that_mentions_a_call_is_unchanged_on_every_api(rig, api, stream):
    chance = Random(f"{api}{stream}")
    # The eight runs share the syntaxes out, so that each is tried streamed and whole.
    for syntax in list(TOOL_SYNTAXES)[APIS.index(api) :: len(APIS)]:
        thinking, answer = chance.sample(talk_about(syntax), 2)
        model = f"vllm/{WRITERS.get(syntax, 'unknown')}"
        for repair in True, False:
            said = reply_to(rig, answer, api, model, thinking=thinking, stream=stream, repair=repair)
            assert said == Said(thinking, answer, []), (syntax, repair)


@pytest.mark.parametrize("syntax", WRITERS)
def test_after_text_a_call_counts_only_in_the_models_own_syntax(rig, syntax):
    model, other = f"vllm/{WRITERS[syntax]}", written("apertus")
    own = f"I remove it.\n{written(syntax)}"
    for caller in model, "vllm/unknown":
        assert reply_to(rig, own, model=caller) == Said(THINKING, "I remove it.", ["delete_file"])
    assert reply_to(rig, f"It reads:\n{other}", model=model) == Said(THINKING, f"It reads:\n{other}", [])
    assert reply_to(rig, other, model=model) == Said(THINKING, "", ["delete_file"])


@pytest.mark.parametrize(
    ("model", "is_closed"),
    [
        ("openai/gpt-4o", True),
        ("openai/my-deployment", True),
        ("openrouter/anthropic/claude-sonnet-4.5", True),
        ("openrouter/google/gemini-2.5-flash", True),
        ("openrouter/x-ai/grok-4", True),
        ("openrouter/openai/o3", True),
        ("openrouter/openai/gpt-oss-20b", False),
        ("openrouter/qwen/qwen3-32b", False),
        ("vllm/Qwen3-8B-Claude-Opus-Distilled", False),
    ],
)
def test_the_text_of_a_closed_model_is_never_a_call(rig, model, is_closed):
    said = reply_to(rig, written("hermes"), model=model)
    assert said[1:] == ((written("hermes"), []) if is_closed else ("", ["delete_file"]))


SEARCH = {"type": "function", "function": {"name": "search"}}
ONLY_SEARCH = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [SEARCH]}}
FLAT_SEARCH = {"type": "function", "name": "search"}


@pytest.mark.parametrize(
    ("api", "fields", "called", "left"),
    [
        (CHAT, {"tool_choice": SEARCH}, "search", "delete_file"),
        (CHAT, {"tool_choice": ONLY_SEARCH}, "search", "delete_file"),
        ("/v1/messages", {"tool_choice": {"type": "tool", "name": "search"}}, "search", "delete_file"),
        ("/v1/responses", {"tool_choice": FLAT_SEARCH}, "search", "delete_file"),
        (
            "/v1/responses",
            {"tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [FLAT_SEARCH]}},
            "search",
            "delete_file",
        ),
    ],
)
def test_a_call_that_the_request_does_not_allow_stays_text(rig, stream, api, fields, called, left):
    said = reply_to(rig, written("hermes", "delete_file", "search"), api, stream=stream, **fields)
    assert (said.answer.strip(), said.calls) == (written("hermes", left), [called])


@pytest.mark.parametrize(
    ("api", "fields"),
    [
        (CHAT, {"parallel_tool_calls": False}),
        ("/v1/messages", {"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}),
    ],
)
def test_a_second_call_is_dropped_where_only_one_is_allowed(rig, stream, api, fields):
    said = reply_to(rig, written("hermes", "delete_file", "search"), api, stream=stream, **fields)
    assert (said.answer.strip(), said.calls) == ("", ["delete_file"])


def test_the_json_that_was_asked_for_is_no_call(rig, stream):
    answer, wanted = written("llama3"), {"type": "json_object"}
    assert reply_to(rig, answer, stream=stream, response_format=wanted) == Said(THINKING, answer, [])


def test_the_template_tells_the_syntax_of_a_model_with_a_misleading_name(upstream, through):
    upstream.routes["/props"] = {"default_generation_settings": {}, "chat_template": "[TOOL_CALLS][ARGS]"}
    rig = upstream, through("llamacpp")
    for syntax, calls in ("mistral", ["delete_file"]), ("hermes", []):
        assert reply_to(rig, f"So:\n{written(syntax)}", model="llamacpp/qwen3").calls == calls


def test_an_answer_never_goes_on_from_a_made_up_result(upstream, through, stream):
    sound = f"I look for it.\n{written('hermes', 'search')}\n"
    thinking = f"{sound}<tool_response>u-999</tool_response>\n{written('hermes')}"
    replies = iter([{"reasoning": thinking}, {"content": written("hermes", "search")}])
    upstream.chat(lambda body: says([next(replies)])(body))
    assert ask(through(), CHAT, QWEN, stream=stream, tools=TOOLS) == Said(thinking, "", ["search"])
    continued = json.dumps(upstream.sent[-1])
    assert ("I look for it." in continued, "u-999" in continued) == (True, False)


@pytest.mark.parametrize("api", APIS)
def test_a_slow_call_that_proves_to_be_a_mention_ends_in_an_error(rig, monkeypatch, api):
    monkeypatch.setattr(exchange, "HOLD_SECONDS", 0.01)
    (upstream, client), call = rig, written("hermes")
    rest = chunk({"content": f"{call[-18:]} is an example."}, "stop")
    upstream.chat([chunk({"reasoning": THINKING}), chunk({"content": call[:-18]}), 0.2, rest, DONE])
    with pytest.raises(AssertionError, match="The call must not be run"):
        assert ask(client, api, QWEN, stream=True, tools=TOOLS).calls == []


def test_the_wait_ends_with_a_mention_so_that_a_later_call_has_all_of_its_own():
    tools = [{"type": "function", "function": tool} for tool in TOOLS]
    reader = CallReader(plan(models.request(stream=True, tools=tools), models.model()), set())
    for text, holds in (f"It has {written('hermes')}", True), (" in it.\n", False), (written("hermes"), True):
        reader.feed([Delta(answer=text)])
        assert reader.holding == holds
