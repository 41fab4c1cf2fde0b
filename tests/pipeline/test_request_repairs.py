"""Repairs of a request through the gateway: on each API, after a refusal, and from a render."""

import json

import pytest

from tests.support import history_rules as rules
from tests.support.history_rules import FORMAT
from tests.support.scripted import error, says

pytestmark = pytest.mark.usefixtures("reloaded_gateway")


def fine(body):
    return says([{"content": "{}" if "JSON" in json.dumps(body) else "Fine."}])(body)


OK = says([{"content": "Fine."}])
ASK = {"role": "user", "content": "Hi"}
LATE = [{"role": "system", "content": "A"}, ASK, {"role": "system", "content": "B"}]


def refusing(rule, status=400):
    return lambda body: error(status, rule.error) if rule.broken(body) else fine(body)


def adapted(reply):
    return reply.headers["thinkwire-adapted"]


def bodies(call_id, arguments):
    """One conversation, with a late system message, an interrupted turn and a call, in each API."""
    use = {"type": "tool_use", "id": call_id, "name": "stock", "input": json.loads(arguments)}
    function = {"name": "stock", "arguments": arguments}
    start = [*LATE, {"role": "assistant", "content": ""}, ASK]
    return {
        "chat/completions": {
            "messages": [
                *start,
                {
                    "role": "assistant",
                    "tool_calls": [{"id": call_id, "type": "function", "function": function}],
                },
                {"role": "tool", "tool_call_id": call_id, "content": "14"},
            ]
        },
        "messages": {
            "max_tokens": 4000,
            "messages": [
                *start,
                {"role": "assistant", "content": [use]},
                {
                    "role": "user",
                    "content": [{"type": "tool_result", "tool_use_id": call_id, "content": "14"}],
                },
            ],
        },
        "responses": {
            "input": [
                *start,
                {"type": "function_call", "call_id": call_id} | function,
                {"type": "function_call_output", "call_id": call_id, "output": "14"},
            ]
        },
    }


def test_a_history_is_repaired_the_same_way_on_each_api(through, upstream, stream):
    upstream.chat(OK)
    client = through("vllm")
    for route, body in bodies("call_k3", '{"a":1}').items():
        reply = client.send(f"/v1/{route}", body | {"model": "vllm/Magistral-Small", "stream": stream})
        assert {"call_ids", "empty_turn"} < {*adapted(reply).split(", ")}

    got = [
        [one | {"content": one.get("content") or ""} for one in body["messages"]] for body in upstream.sent
    ]
    assert got[0] == got[1] == got[2]
    assert [one["content"] for one in got[0]] == ["A", "Hi\n\nB\n\nHi", "", "14"]
    assert len(got[0][3]["tool_call_id"]) == 9


REFUSALS = [
    rules.developer_role("", "Unexpected message role."),
    rules.late_system("", "System message must be at the beginning."),
    rules.broken_arguments("", "Expecting value: line 1 column 11 (char 10)"),
    rules.empty_turn("", "An assistant message needs content or tool calls."),
    rules.unpaired_calls("", "No tool output found for function call call00000."),
    rules.call_ids(".{9}", "", "Tool call IDs should be alphanumeric strings with length 9!"),
    rules.json_schema("", "This response_format type is unavailable now"),
]


@pytest.mark.parametrize("status", [400, 500])
@pytest.mark.parametrize("rule", REFUSALS, ids=lambda rule: rule.name)
def test_an_unknown_server_gets_the_repair_after_it_refuses(through, upstream, rule, status, stream):
    upstream.chat(refusing(rule, status))
    body = {"messages": [ASK]} | rule.example
    reply = through("local").chat("local/m", stream=stream, **body)

    answer = "{}" if "response_format" in body else "Fine."
    assert (reply.answer, adapted(reply).partition("=")[0]) == (answer, rule.adapted)
    assert [one["messages"] == body["messages"] for one in upstream.sent] == [True, False]


def test_a_server_with_no_json_mode_is_asked_in_words(through, upstream):
    upstream.chat(
        lambda body: (
            error(400, "response_format is not supported") if "response_format" in body else fine(body)
        )
    )
    reply = through("local").chat("local/m", response_format=FORMAT)

    assert (reply.status, adapted(reply), len(upstream.sent)) == (200, "response_format=prompt", 3)
    assert "hinges" in upstream.sent[-1]["messages"][0]["content"]


def test_a_refusal_that_stays_reaches_the_caller_and_teaches_nothing(through, upstream):
    upstream.chat(lambda body: error(400, "The system is not for you."))
    client = through("local")
    assert client.chat("local/m", LATE).error["message"] == "The system is not for you."
    upstream.chat(OK)
    client.chat("local/m", LATE)
    assert [body["messages"] == LATE for body in upstream.sent] == [True, False, True]


def test_with_repair_off_the_caller_gets_the_refusal(through, upstream):
    upstream.chat(refusing(REFUSALS[1]))
    reply = through("vllm", {"repair": False}).chat("vllm/Qwen3.6", LATE)
    assert (reply.status, len(upstream.sent)) == (400, 1)


def test_thinking_is_restored_by_the_id_that_the_client_knows(through, upstream):
    body = rules.loop("call_0123456789abcdef")
    question, turn, _ = body["messages"]
    upstream.chat(says([{"reasoning": "Look."}, {"tool_calls": turn["tool_calls"]}], "tool_calls"))
    client = through("vllm")
    client.chat("vllm/Kimi-K2-Thinking", [question], tools=body["tools"])
    client.chat("vllm/Kimi-K2-Thinking", **body)

    sent = upstream.sent[-1]["messages"][1]
    assert (sent["reasoning"], sent["tool_calls"][0]["id"]) == ("Look.", "functions.stock:0")


def llama_server(upstream, shows):
    """Its template prints the content of the messages for which `shows` is true, and their calls."""
    rendered = []

    def render(body):
        rendered.append(body["messages"])
        return {
            "prompt": json.dumps(
                [shown for at, one in enumerate(body["messages"]) if (shown := shows(at, one))]
            )
        }

    upstream.routes |= {"/props": {"default_generation_settings": {}}, "/apply-template": render}
    upstream.chat(OK)
    return rendered


@pytest.mark.parametrize("drops", [False, True])
def test_a_render_shows_what_a_template_drops_and_is_asked_for_once(through, upstream, drops):
    rendered = llama_server(
        upstream, lambda at, one: None if drops and at and one["role"] == "system" else one
    )
    client = through("llamacpp")
    client.chat("llamacpp/m", LATE[:2])
    assert all(len(messages) < 3 for messages in rendered)

    for _ in range(2):
        assert adapted(client.chat("llamacpp/m", LATE)) == ("late_system" if drops else None)
    assert (upstream.sent[-1]["messages"] != LATE) == drops
    assert sum(len(messages) == 5 for messages in rendered) == 1


@pytest.mark.parametrize("field", ["think", "thinking"])
@pytest.mark.parametrize(("value", "effort"), [(False, "none"), (True, "medium")])
def test_a_bare_flag_is_a_switch_on_each_api(through, upstream, field, value, effort):
    upstream.chat(OK)
    client = through("ollama")
    for route, body in bodies("a", "{}").items():
        client.send(f"/v1/{route}", body | {"model": "ollama/qwen3", field: value})
    assert [(body["reasoning_effort"], field in body) for body in upstream.sent] == [(effort, False)] * 3


@pytest.mark.parametrize("fields", [{"think": 1}, {"thinking": "high"}, {"think": False, "thinking": True}])
def test_a_switch_that_cannot_be_read_is_refused_by_name(through, fields):
    assert through("ollama").chat("ollama/qwen3", **fields).error["param"] == next(iter(fields))


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("granite-3.3-2b", '<|tool_call|>[{"name": "stock", "arguments": {"a": 1}}]'),
        ("SmolLM3-3B", '<tool_call>\n{"name": "stock", "arguments": {"a": 1}}\n</tool_call>'),
    ],
)
@pytest.mark.parametrize("drops_results", [False, True])
def test_calls_that_a_template_drops_are_written_in_the_models_syntax(
    through, upstream, name, written, drops_results
):
    llama_server(
        upstream, lambda at, one: None if drops_results and one["role"] == "tool" else one["content"]
    )
    client = through("llamacpp")
    for route, body in bodies("call_k3", '{"a":1}').items():
        reply = client.send(f"/v1/{route}", body | {"model": f"llamacpp/{name}"})
        turn, result = upstream.sent[-1]["messages"][-2:]

        assert turn == {"role": "assistant", "content": written}
        assert result["role"] == ("user" if drops_results else "tool")
        assert all(word in result["content"] for word in ("stock", "14"))
        assert "calls_as_text" in adapted(reply)
        assert ("results_as_text" in adapted(reply)) == drops_results


@pytest.mark.parametrize(
    ("name", "shows_thinking", "is_written"),
    [("SmolLM3-3B", False, True), ("SmolLM3-3B", True, False), ("Qwen3-8B", False, False)],
)
def test_stored_thinking_becomes_text_only_for_a_model_that_was_trained_to_read_it_there(
    through, upstream, name, shows_thinking, is_written
):
    llama_server(upstream, lambda at, one: one if shows_thinking else one["content"])
    body = rules.loop("call_k3")
    question, turn, _ = body["messages"]
    upstream.chat(says([{"reasoning": "Look."}, {"tool_calls": turn["tool_calls"]}], "tool_calls"))
    client = through("llamacpp")
    client.chat(f"llamacpp/{name}", [question], tools=body["tools"])
    reply = client.chat(f"llamacpp/{name}", **body)

    sent = upstream.sent[-1]["messages"][1]
    assert ("<think>\nLook.\n</think>\n<tool_call>" in (sent["content"] or "")) == is_written
    assert ("thinking_as_text" in (adapted(reply) or "")) == is_written != ("reasoning_content" in sent)


@pytest.mark.parametrize("always_says", [False, True])
def test_a_system_message_does_not_cost_the_default_that_says_how_to_call(through, upstream, always_says):
    default = "You are Granite.\nTo use a tool, write <|tool_call|> and a list. Be kind."

    def render(body):
        first, *others = messages = body["messages"]
        system, rest = (first["content"], others) if first["role"] == "system" else (default, messages)
        rest = default * always_says + json.dumps([rest, body.get("tools")])
        return {"prompt": f"<|start_of_role|>{system}{rest}"}

    upstream.routes |= {"/props": {"default_generation_settings": {}}, "/apply-template": render}
    upstream.chat(OK)
    client, tools = through("llamacpp"), [{"type": "function", "function": {"name": "stock"}}]
    for messages, fields in ((LATE[:2], {"tools": tools}), (LATE[:2], {}), ([ASK], {"tools": tools})):
        client.chat("llamacpp/m", messages, **fields)

    firsts = [body["messages"][0]["content"] for body in upstream.sent]
    assert firsts == ["A" if always_says else f"{default}\n\nA", "A", "Hi"]


def test_the_prompt_that_is_counted_is_the_repaired_one(through, upstream):
    rendered = llama_server(upstream, lambda at, one: one["content"])
    body = bodies("call_k3", '{"a":1}')["messages"] | {"model": "llamacpp/SmolLM3-3B"}
    through("llamacpp").send("/v1/messages/count_tokens", body)
    assert rendered[-1][-2]["content"].startswith("<tool_call>")


@pytest.mark.parametrize("has_tools", [False, True])
def test_tools_that_a_template_drops_are_described_in_the_prompt(through, upstream, has_tools):
    def render(body):
        return {"prompt": json.dumps([body["messages"], has_tools and body.get("tools")])}

    upstream.routes |= {"/props": {"default_generation_settings": {}}, "/apply-template": render}
    upstream.chat(says([{"content": '<tool_call>{"name": "stock", "arguments": {}}</tool_call>'}]))
    tools = [{"type": "function", "function": {"name": "stock"}}]
    reply = through("llamacpp").chat("llamacpp/m", tools=tools)

    (sent,) = upstream.sent
    assert ("tools" in sent, "stock" in sent["messages"][0]["content"]) == (has_tools, not has_tools)
    assert reply.messages()[0]["tool_calls"][0]["function"]["name"] == "stock"
