"""Requests, as the upstream gets them."""

import copy
import json

import pytest

from tests.support.fake_vllm import Tokens
from tests.support.gateway import HELLO
from tests.support.scripted import error, says

pytestmark = pytest.mark.usefixtures("reloaded_gateway")

CACHED = {"cache_control": {"type": "ephemeral"}}
TOOL = {"name": "look", "description": "Looks.", "input_schema": {"type": "object"}}
FUNCTION = {"name": "look", "description": "Looks.", "parameters": {"type": "object"}}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
IMAGE_PART = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
THEIRS = [
    {"type": "thinking", "thinking": "Hmm.", "signature": "EqQB"},
    {"type": "redacted_thinking", "data": "EmwK"},
]
# With these the engine is given the budget, and so shows it.
OWN_BUDGET = {"model": "GLM-4.7", "closing_phrase": ""}


def text(words):
    return {"type": "text", "text": words}


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def calls(*ids, before=()):
    uses = [{"type": "tool_use", "id": one, "name": "look", "input": {"at": "é"}} for one in ids]
    return {"role": "assistant", "content": [*before, *uses]}


def result(call, content, **fields):
    return {"type": "tool_result", "tool_use_id": call, "content": content} | fields


@pytest.fixture
def stream():
    return False


LOOKS = says([{"tool_calls": [{"index": 0, "id": "a", "function": {"name": "look", "arguments": "{}"}}]}])


@pytest.fixture(autouse=True)
def answers(upstream):
    upstream.chat(says([{"content": "4"}]))


def test_a_chat_upstream_gets_only_chats_fields(caller, upstream):
    upstream.chat(LOOKS)
    ask = caller(model="llama")
    ask(
        [user(text("a"), text("b") | CACHED), user(text("c"))],
        system=[text("x-anthropic-billing-header: cch=1f3;"), text("One.") | CACHED, text("Two.")],
        tools=[TOOL | CACHED | {"defer_loading": True}],
        tool_choice={"type": "tool", "name": "look", "disable_parallel_tool_use": True},
        metadata={"user_id": "u"},
        top_k=5,
        next_years_field=1,
    )

    assert upstream.sent[0] == {
        "model": "llama",
        "messages": [
            {"role": "system", "content": "One.\n\nTwo."},
            {"role": "user", "content": "a\n\nb\n\nc"},
        ],
        "max_tokens": 4000,
        "top_k": 5,
        "tools": [{"type": "function", "function": FUNCTION}],
        "tool_choice": {"type": "function", "function": {"name": "look"}},
        "parallel_tool_calls": False,
        "return_token_ids": True,
    }
    assert ask.headers["thinkwire-adapted"] == "defer_loading, metadata, unknown_fields"


def test_an_output_format_becomes_a_response_format(caller, upstream):
    caller(model="llama")(output_config={"format": {"type": "json_schema", "schema": {"type": "integer"}}})
    assert upstream.sent[0]["response_format"] == {
        "type": "json_schema",
        "json_schema": {"name": "output", "schema": {"type": "integer"}},
    }


def test_a_tools_examples_reach_a_chat_model_in_its_description(caller, upstream):
    caller()(HELLO, tools=[TOOL | {"input_examples": [{"at": "é"}, {}]}])
    description = upstream.sent[0]["tools"][0]["function"]["description"]
    assert description == 'Looks.\n\nExamples of its input:\n{"at":"é"}\n{}'


def test_results_follow_their_calls_and_images_follow_the_results(caller, upstream):
    results = user(text("Well?"), result("a", [text("Seen."), IMAGE]), result("b", "No", is_error=True))
    caller()([*HELLO, calls("a", "b"), results])

    _, turn, *rest = upstream.sent[0]["messages"]
    assert [json.loads(one["function"]["arguments"]) for one in turn["tool_calls"]] == [{"at": "é"}] * 2
    assert rest == [
        {
            "role": "tool",
            "tool_call_id": "a",
            "content": "Seen.\n\n[Attachments follow in the next user message.]",
        },
        {"role": "tool", "tool_call_id": "b", "content": "[The tool failed.]\n\nNo"},
        user(IMAGE_PART, text("Well?")),
    ]


def test_a_programs_asides_do_not_end_the_tool_loop(caller, upstream):
    reminder, late = "<system-reminder>Mind.</system-reminder>", {"role": "system", "content": "Late."}
    caller()([*HELLO, late, calls("a"), user(result("a", "Seen."), text(reminder)), late])

    assert [(one["role"], one["content"]) for one in upstream.sent[0]["messages"]] == [
        ("user", "Hello\n\nLate."),
        ("assistant", ""),
        ("tool", f"Seen.\n\n{reminder}\n\nLate."),
    ]


def test_documents_become_text_or_files(caller, upstream):
    plain = {"type": "document", "title": "T", "source": {"type": "text", "data": "Body"}}
    pdf = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "AA"}}
    caller()([user(plain, pdf)])

    file = {"filename": "document.pdf", "file_data": "data:application/pdf;base64,AA"}
    assert upstream.sent[0]["messages"] == [user(text("T"), text("Body"), {"type": "file", "file": file})]


def test_a_last_assistant_message_is_continued(caller, upstream):
    caller(model="llama")([*HELLO, {"role": "assistant", "content": "It is"}])
    sent = upstream.sent[0]
    assert (sent["continue_final_message"], sent["add_generation_prompt"]) == (True, False)


@pytest.mark.parametrize(
    ("fields", "switch", "budget"),
    [
        ({}, None, None),
        ({"max_tokens": 1024}, False, None),
        ({"max_tokens": 512, "output_config": {"effort": "high"}}, False, None),
        ({"max_tokens": 512, "thinking": {"type": "adaptive"}}, True, None),
        ({"max_tokens": 512, "reasoning": {"max_tokens": 100}}, True, 100),
        ({"thinking": {"type": "disabled"}, "output_config": {"effort": "high"}}, False, None),
        ({"thinking": {"type": "between_tools"}}, False, None),
        ({"thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}}, True, 1024),
    ],
)
def test_what_switches_the_thinking(caller, upstream, fields, switch, budget):
    caller(**OWN_BUDGET)(**fields)
    sent = upstream.sent[0]
    assert sent.get("chat_template_kwargs", {}).get("enable_thinking") is switch
    assert (sent.get("thinking_token_budget"), sent.get("thinking")) == (budget, None)


@pytest.mark.parametrize(
    ("options", "fields", "said"),
    [
        ({}, {}, True),
        ({}, {"output_config": {"effort": "high"}}, True),
        ({"name": "generic", "model": "m"}, {}, True),
        ({}, {"max_tokens": 1025}, False),
        ({}, {"thinking": {"type": "disabled"}}, False),
        ({"model": "DeepSeek-R1"}, {}, False),
        (
            {"aliases": {"deep": {"model": "vllm/qwen3", "request": {"enable_thinking": True}}}},
            {"model": "deep"},
            False,
        ),
    ],
)
def test_thinking_that_a_small_limit_switches_off_is_reported(caller, options, fields, said):
    reply = caller(**options).post(**{"max_tokens": 1024} | fields)
    assert (reply.status, "thinking=off" in reply.headers.get("thinkwire-adapted", "")) == (200, said)


def test_a_system_message_changes_the_effort(caller, upstream):
    change = {"role": "system", "content": [], "output_config": {"effort": "low"}}
    caller(**OWN_BUDGET)([*HELLO, change], output_config={"effort": "high"})
    assert (upstream.sent[0]["thinking_token_budget"], upstream.sent[0]["messages"]) == (1024, HELLO)


def test_an_unknown_server_gets_chats_spelling_and_may_refuse_it(caller, upstream):
    answer = says([{"content": "4"}])
    upstream.chat(
        lambda body: error(400, "Unknown: reasoning_effort") if "reasoning_effort" in body else answer(body)
    )
    message = caller("other", "m")(thinking={"type": "adaptive"}, output_config={"effort": "low"})

    plain = {"model": "m", "messages": HELLO, "max_tokens": 4000}
    assert upstream.sent == [plain | {"reasoning_effort": "low"}, plain]
    assert message.content[0].text == "4"


@pytest.mark.parametrize("name", ["vllm", "other", "deepseek"])
@pytest.mark.parametrize("thinking", [THEIRS, [THEIRS[0] | {"signature": "tw1.broken"}]])
def test_a_signature_that_cannot_be_verified_is_left_out(caller, upstream, name, thinking):
    caller(name)([*HELLO, calls("a", before=thinking), user(result("a", "Seen."))], tools=[TOOL])
    turn = upstream.sent[0]["messages"][1]
    assert (turn["reasoning_content"], turn.get("reasoning_details")) == ("Hmm.", None)


def test_anthropic_gets_its_own_blocks_back(caller, upstream):
    reply = {"id": "msg_1", "type": "message", "role": "assistant", "content": [text("4")]}
    ending = {"stop_reason": "end_turn", "usage": {"input_tokens": 1, "output_tokens": 1}}
    upstream.routes["/v1/messages"] = reply | ending
    failed = result("a", [text("No"), IMAGE], is_error=True, **CACHED)
    asked = {
        "messages": [user(text("Hi") | CACHED), calls("a", before=THEIRS), user(failed)],
        "system": [text("x-anthropic-billing-header: cch=1f3;"), text("One.") | CACHED],
        "tools": [TOOL | CACHED],
        "metadata": {"user_id": "u"},
        "thinking": {"type": "adaptive", "display": "omitted"},
        "output_config": {"effort": "low"},
    }
    caller("anthropic", "claude-opus-5")(**asked)
    assert {key: upstream.sent[0].get(key) for key in asked} == asked


def test_count_tokens_asks_the_engine(caller, upstream):
    Tokens().serve_routes(upstream, "a prompt")
    tokenize = upstream.routes["/tokenize"]
    upstream.routes["/tokenize"] = lambda body: {"tokens": [1] * 77} if "tools" in body else tokenize(body)
    reply = caller().post("/v1/messages/count_tokens", tools=[TOOL], max_tokens=None)
    assert (reply.body, reply.headers["thinkwire-count"]) == ({"input_tokens": 77}, "engine")


def test_an_estimate_does_not_count_an_images_bytes(caller):
    image = IMAGE | {"source": IMAGE["source"] | {"data": "A" * 100_000}}
    reply = caller().post("/v1/messages/count_tokens", messages=[user(text("word " * 800), image)])
    assert reply.headers["thinkwire-count"] == "estimate"
    assert reply.body["input_tokens"] == pytest.approx(2500, abs=20)


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"max_tokens": None}, "`max_tokens`"),
        ({"messages": []}, "`messages`"),
        ({"messages": [{"role": "tool", "content": "a"}]}, "`messages[0].role`"),
        ({"messages": [user(text("a"), text(1))]}, "`messages[0].content[1].text`"),
        ({"messages": [user({"type": "tool_use"})]}, "'tool_use'"),
        ({"messages": [user(IMAGE | {"source": {"type": "path"}})]}, "`messages[0].content[0].source.type`"),
        ({"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, "'web_search_20250305'"),
        ({"tools": [TOOL], "tool_choice": {"type": "tool", "name": "other"}}, "`tool_choice.name`"),
        ({"thinking": {"type": "enabled", "budget_tokens": -1}}, "`thinking.budget_tokens`"),
        ({"output_config": {"effort": "huge"}}, "`output_config.effort`"),
        ({"stop_sequences": [1]}, "`stop_sequences`"),
        ({"mcp_servers": [{}]}, "`mcp_servers`"),
        ({"thread": {"type": "continue", "previous_message_id": "msg_1"}}, "`thread`"),
        ({"thread": {"type": "create"}}, "`thread`"),
        ({"compaction": {"type": "summarize"}}, "`compaction`"),
        ({"billing_policy": {"type": "billing_policy", "bill_to": "user_profile"}}, "`billing_policy`"),
    ],
)
def test_bad_input_is_refused_by_name(caller, upstream, fields, named):
    reply = caller().post(**fields)
    assert (reply.status, reply.error["type"], upstream.sent) == (400, "invalid_request_error", [])
    assert named in reply.error["message"]


def places(value, path=()):
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in items:
        yield (*path, key)
        yield from places(child, (*path, key))


def test_no_wrong_value_anywhere_is_a_500(caller, upstream):
    upstream.chat(LOOKS)
    document = {"type": "document", "title": "T", "source": {"type": "content", "content": [text("a")]}}
    found = {"type": "search_result", "title": "T", "source": "s", "content": [text("a")]}
    results = user(result("a", [IMAGE, found], is_error=True))
    whole = {
        "messages": [user(document), {"role": "system", "content": "a"}, calls("a", before=THEIRS), results],
        "system": [text("a") | CACHED],
        "tools": [TOOL | {"type": "custom"}],
        "tool_choice": {"type": "tool", "name": "look"},
        "thinking": {"type": "enabled", "budget_tokens": 9, "display": "omitted"},
        "output_config": {"effort": "low", "format": {"type": "json_schema", "schema": {}}},
        "stop_sequences": ["a"],
        "max_tokens": 99,
    }
    ask = caller()
    for *parents, key in places(whole):
        for wrong in (None, 1, "", [], [[]], {}):
            holder = body = copy.deepcopy(whole)
            for parent in parents:
                holder = holder[parent]
            holder[key] = wrong
            for path in ("/v1/messages", "/v1/messages/count_tokens"):
                assert ask.post(path, **body).status in (200, 400), (path, parents, key, wrong)
