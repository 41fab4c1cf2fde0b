"""No item, block or tool of an agent's history, and no order of its turns, ends the session."""

import json

import pytest

from tests.support.every_api import ask
from tests.support.histories import (
    ANSWER,
    CHAT,
    MESSAGES,
    OLLAMA,
    RESPONSES,
    WIRES,
    answering,
    has,
    send,
    user,
)
from tests.support.keys import new_key
from tests.support.scripted import error, says, usage

pytestmark = pytest.mark.usefixtures("reloaded_gateway")

HI = user(CHAT, "Hi")
SEALED = "gAAAAAB" + "x9_-" * 20
SEARCH = [
    {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "otters"}},
    {
        "type": "web_search_tool_result",
        "tool_use_id": "srvtoolu_1",
        "content": [{"type": "web_search_result", "title": "Otters swim", "encrypted_content": SEALED}],
    },
]
SHELL = [
    {"type": "local_shell_call", "call_id": "c7", "action": {"type": "exec", "command": ["ls"]}},
    {"type": "function_call_output", "call_id": "c7", "output": "Otters swim"},
]
NOVEL = {"type": "hologram", "caption": "Otters swim"}
TASK = {
    "type": "agent_message",
    "author": "/root",
    "content": [
        {"type": "input_text", "text": "Otters swim"},
        {"type": "encrypted_content", "encrypted_content": SEALED},
    ],
}
# An API, a history, and what in it only an upstream of that API could know.
UNKNOWN = [
    (MESSAGES, [HI, {"role": "assistant", "content": SEARCH}, HI], SEARCH),
    (MESSAGES, [user(MESSAGES, "See.", NOVEL)], [NOVEL]),
    (RESPONSES, [HI, *SHELL], SHELL),
    (RESPONSES, [HI, NOVEL], [NOVEL]),
    (RESPONSES, [user(RESPONSES, "See.", NOVEL)], [NOVEL]),
    (RESPONSES, [TASK], [TASK]),
]


def holds(things):
    return lambda body: all(json.dumps(one) in json.dumps(body) for one in things)


@pytest.mark.parametrize("wire", WIRES)
def test_unknown_content_is_untouched_on_its_own_api_and_a_note_on_another(through, upstream, wire, stream):
    answering(upstream)
    client = through(wire)
    for api, history, unknown in UNKNOWN:
        upstream.sent.clear()
        status, adapted, text = send(client, api, f"{wire}/m", history, stream=stream)
        assert status == 200, text
        (sent,), native = upstream.sent, WIRES[wire] == api
        assert (holds(unknown)(sent), "unknown_content" not in adapted) == (native, native)
        assert has("Otters swim")(sent) and (native or not has(SEALED)(sent))


def test_unknown_content_becomes_a_note_after_a_refusal_in_any_words(through, upstream):
    for api, history, unknown in [*UNKNOWN, (CHAT, [user(CHAT, "See.", NOVEL)], [NOVEL])]:
        wire = next(name for name, path in WIRES.items() if path == api)
        answering(upstream, holds(unknown), "Nope")
        assert send(through(wire), api, f"{wire}/m", history)[:2] == (200, {"unknown_content"})
        assert has("Otters swim")(upstream.sent[-1])


@pytest.mark.parametrize("wire", WIRES)
def test_an_agents_message_that_is_not_really_encrypted_is_read(through, upstream, wire):
    answering(upstream)
    task = TASK | {"content": [{"type": "encrypted_content", "encrypted_content": "Count the otters."}]}
    assert send(through(wire), RESPONSES, f"{wire}/m", [task])[:2] == (200, set())
    assert has(r"Message from the agent /root:\n\nCount the otters.")(upstream.sent[0])


def test_the_summary_of_a_compaction_block_is_kept_whole(through, upstream):
    answering(upstream)
    block = {"type": "compaction", "content": (summary := "We counted otters. " * 500)}
    send(through("local"), MESSAGES, "local/m", [HI, {"role": "assistant", "content": [block]}, HI])
    assert upstream.sent[0]["messages"][1]["content"] == summary


HOSTED = {
    MESSAGES: (
        {"name": "f", "input_schema": {"type": "object"}},
        {"type": "advisor_20260301", "name": "advisor", "model": "claude-opus-4-8"},
        {"type": "tool", "name": "advisor"},
    ),
    RESPONSES: (
        {"type": "function", "name": "f"},
        {"type": "image_generation"},
        {"type": "image_generation"},
    ),
}


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize("api", HOSTED)
def test_a_hosted_tool_is_offered_only_on_its_own_api(through, upstream, api, wire):
    answering(upstream)
    function, hosted, forced = HOSTED[api]
    client, native = through(wire), WIRES[wire] == api
    status, adapted, _ = send(client, api, f"{wire}/m", [HI], tools=[function, hosted])
    assert (status, adapted) == (200, set() if native else {"native_tools"})
    assert upstream.sent[-1]["tools"][1:] == [hosted] * native

    assert send(client, api, f"{wire}/m", [HI], tools=[hosted])[0] == 200
    assert ("tools" in upstream.sent[-1], has("not available")(upstream.sent[-1])) == (native, not native)

    status, _, text = send(client, api, f"{wire}/m", [HI], tools=[function, hosted], tool_choice=forced)
    assert (status, "cannot be offered" in text) == ((200, False) if native else (400, True))


@pytest.mark.parametrize("api", HOSTED)
def test_a_hosted_tool_that_its_own_api_refuses_is_left_out(through, upstream, api):
    function, hosted, _ = HOSTED[api]
    answering(upstream, holds([hosted]), "Nope")
    wire = api.removeprefix("/v1/")
    assert send(through(wire), api, f"{wire}/m", [HI], tools=[function, hosted])[:2] == (
        200,
        {"native_tools"},
    )
    assert len(upstream.sent[-1]["tools"]) == 1


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize("api", [CHAT, OLLAMA])
def test_a_hosted_tool_among_chats_functions_is_left_out_once_refused(through, upstream, api, wire):
    answering(upstream, has("web_search"), "Nope")
    tools = [{"type": "function", "function": {"name": "f"}}, {"type": "web_search"}]
    assert send(through(wire), api, f"{wire}/m", [HI], tools=tools)[:2] == (200, {"native_tools"})
    assert len(upstream.sent[-1]["tools"]) == 1


def test_unknown_items_are_stored_and_counted(through, upstream):
    answering(upstream)
    client, body = through("local"), {"model": "local/m", "input": [HI, *SHELL, NOVEL, TASK]}
    assert client.send(f"{RESPONSES}/input_tokens", body).body["input_tokens"] > 20
    first = client.send(RESPONSES, body).body["id"]
    assert client.send(RESPONSES, body | {"input": "More.", "previous_response_id": first}).status == 200
    assert has("hologram")(upstream.sent[-1])


def test_a_key_with_a_list_of_models_is_offered_no_hosted_tool(through, upstream):
    answering(upstream)
    key, (function, advisor, _) = new_key("ann", "--model=messages/m"), HOSTED[MESSAGES]
    reply = send(through("messages"), MESSAGES, "messages/m", [HI], headers=key, tools=[function, advisor])
    assert (reply[:2], has("advisor")(upstream.sent)) == ((200, {"native_tools"}), False)


def roles(body):
    return [one.get("role") for one in body.get("messages", body.get("input"))]


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize("api", [CHAT, RESPONSES, OLLAMA])
def test_a_history_with_no_user_message_gets_one(through, upstream, api, wire, stream):
    answering(upstream, lambda body: "user" not in roles(body), "No user query found in messages.", 500)
    history = [{"role": "system", "content": "Greet them."}]
    assert send(through(wire), api, f"{wire}/m", history, stream=stream)[:2] == (200, {"no_user"})
    assert has("Greet them.")(upstream.sent[-1])


@pytest.mark.parametrize(
    "refusal",
    [
        "Assistant response prefill is incompatible with enable_thinking.",
        "Expected last role User or Tool (or Assistant with prefix True) for serving but got assistant",
        "The conversation must end with a user message.",
    ],
)
@pytest.mark.parametrize("wire", WIRES)
def test_a_last_assistant_turn_that_is_refused_is_answered_or_dropped(through, upstream, wire, refusal):
    answering(upstream, lambda body: roles(body)[-1] == "assistant", refusal)
    client = through(wire)
    for api in CHAT, MESSAGES, RESPONSES, OLLAMA:
        for said, sent in ("", ["user"]), ("One moment.", ["user", "assistant", "user"]):
            assert send(client, api, f"{wire}/m", [HI, {"role": "assistant", "content": said}])[0] == 200
            assert roles(upstream.sent[-1]) == sent


def test_a_prefill_that_is_taken_stays(through, upstream):
    answering(upstream)
    history = [HI, {"role": "assistant", "content": "Well,"}]
    assert send(through("local"), CHAT, "local/m", history)[:2] == (200, set())
    assert upstream.sent[0]["messages"] == history


@pytest.mark.parametrize("wire", WIRES)
def test_an_empty_list_of_tools_is_left_out_with_its_choice(through, upstream, wire, stream):
    answering(upstream, lambda body: "tools" in body or "tool_choice" in body, "`tools` must not be empty")
    client = through(wire)
    for api in CHAT, MESSAGES, RESPONSES, OLLAMA:
        choice = {"type": "auto"} if api == MESSAGES else "auto"
        for fields in {"tools": []}, {"tools": [], "tool_choice": choice}, {"tool_choice": choice}:
            assert send(client, api, f"{wire}/m", [HI], stream=stream, **fields)[0] == 200


def test_a_call_cannot_be_required_of_no_tools(through, upstream):
    answering(upstream, lambda body: "tool_choice" in body, "`tool_choice` needs `tools`")
    assert send(through("local"), CHAT, "local/m", [HI], tools=[], tool_choice="required")[0] == 400


def test_an_engine_is_not_made_to_continue_an_empty_turn_or_a_call(through, upstream):
    answering(upstream)
    client, call = (
        through("llamacpp"),
        {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}},
    )
    for last, sent in (
        ({"content": ""}, ["user"]),
        ({"tool_calls": [call]}, ["user", "assistant", "tool", "user"]),
    ):
        assert "last_turn" in send(client, CHAT, "llamacpp/m", [HI, {"role": "assistant"} | last])[1]
        assert roles(upstream.sent[-1]) == sent


@pytest.mark.parametrize("wire", WIRES)
def test_a_reply_with_nothing_in_it_is_asked_for_again(through, upstream, wire, stream):
    answering(upstream, says=lambda: ANSWER if len(upstream.sent) == 3 else "")
    client = through(wire)
    for api in CHAT, MESSAGES, RESPONSES, OLLAMA:
        upstream.sent.clear()
        assert ask(client, api, f"{wire}/m", stream=stream).answer == ANSWER
        assert upstream.sent == upstream.sent[:1] * 3


def test_a_model_that_means_to_say_nothing_may(through, upstream, stream):
    upstream.chat(says([{"content": ""}], counts=usage(20, 1)))
    client = through("openrouter")
    reply = client.chat("openrouter/m", stream=stream)
    assert (reply.answer, reply.finishes, reply.usage["prompt_tokens"]) == ("", ["stop"], 20)
    assert (reply.body["thinkwire"]["repaired"], len(upstream.sent)) == (["empty_reply"], 3)
    client.chat("openrouter/m", stream=stream, stop=["\n"])
    client.chat("openrouter/m", [HI, {"role": "assistant", "content": "Done."}], stream=stream)
    upstream.chat(says([{"content": ""}], "content_filter"))
    client.chat("openrouter/m", stream=stream)
    assert len(upstream.sent) == 6


@pytest.mark.parametrize("dialect", ["ollama", "local"])
def test_a_call_that_ollama_cannot_parse_is_made_again(through, upstream, dialect, stream):
    call = {"index": 0, "id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    faults = ["XML syntax error on line 3: unexpected EOF", "failed to parse JSON: invalid character '}'"]
    good, tools = (
        says([{"tool_calls": [call]}], "tool_calls"),
        [{"name": "f", "parameters": {"type": "object"}}],
    )
    upstream.chat(lambda body: error(500, left.pop()) if left else good(body))
    client = through(dialect)
    for api in CHAT, MESSAGES, RESPONSES, OLLAMA:
        left = list(faults)
        assert ask(client, api, f"{dialect}/m", stream=stream, tools=tools).calls == ["f"]
        assert [has("could not be parsed")(one) for one in upstream.sent[-3:]] == [False, False, True]
        assert "tool_choice" not in upstream.sent[-1]
    left = faults * 9
    reply = client.chat(f"{dialect}/m", stream=stream, tools=[{"type": "function", "function": tools[0]}])
    assert (reply.status, len(left)) == (500, 14)
