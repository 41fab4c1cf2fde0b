"""Calls and JSON answers obey the request on every API, streamed or not."""

import json

import pytest

from tests.support.every_api import APIS
from tests.support.gateway import HELLO, gateway, scripted_providers
from tests.support.scripted import error, says, scripted, usage

CHAT, MESSAGES, RESPONSES, OLLAMA = APIS
MODEL = "vllm/Qwen3-8B"
PROPERTIES = {"n": {"type": "integer", "maximum": 8}, "s": {"type": "string"}}
SCHEMA, WRONG = {"type": "object", "properties": PROPERTIES}, {"properties": {"n": {"type": "text"}}}
GOOD, BAD, LONG = {"n": 1}, {"n": 12}, {"s": "word " * 80}
SUCCESSES = (b"[DONE]", b"message_stop", b"response.completed", b'"done":true')


@pytest.fixture(scope="module")
def shared_rig(tmp_path_factory):
    with scripted_providers(tmp_path_factory.mktemp("home"), ["vllm"]) as both:
        yield both


@pytest.fixture
def rig(shared_rig):
    shared_rig[0].sent.clear()
    return shared_rig


def with_tool(api, schema=SCHEMA):
    function = {"name": "f", "parameters": schema, "strict": True}
    if api == MESSAGES:
        return {"tools": [{"name": "f", "input_schema": schema, "strict": True}]}
    return {"tools": [{"type": "function"} | (function if api == RESPONSES else {"function": function})]}


def with_format(api, schema=SCHEMA):
    return {
        CHAT: {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}},
        MESSAGES: {"output_config": {"format": {"type": "json_schema", "schema": schema}}},
        RESPONSES: {"text": {"format": {"type": "json_schema", "name": "a", "schema": schema}}},
        OLLAMA: {"format": schema},
    }[api]


def pieces(value):
    text = value if isinstance(value, str) else json.dumps(value)
    return [text[at : at + 7] for at in range(0, len(text), 7)]


def calling(*calls):
    """A script for these pairs of a name and its arguments."""

    def script(body):
        deltas = [{"reasoning": "Hm."}]
        for index, (name, value) in enumerate(calls):
            first, *rest = pieces(value) if body.get("stream") else ["".join(pieces(value))]
            head = {"id": f"call_{index}", "type": "function", "function": {"name": name, "arguments": first}}
            more = ({"function": {"arguments": one}} for one in rest)
            deltas += ({"tool_calls": [one | {"index": index}]} for one in (head, *more))
        return says(deltas, "tool_calls", usage(10, 20))(body)

    return script


def answering(value):
    return says([{"reasoning": "Hm."}, *({"content": one} for one in pieces(value))], "stop", usage(10, 20))


CORRECTS = says([{"content": json.dumps(GOOD)}], "stop", usage(30, 5))


def send(rig, api, fields, first, then=CORRECTS, *, stream=False, repair="on"):
    """The status, the raw reply and the request's id."""
    upstream, client = rig
    before = len(upstream.sent)
    upstream.chat(lambda body: (first if len(upstream.sent) == before + 1 else then)(body))
    body = {"input": "Hello", "store": False} if api == RESPONSES else {"messages": HELLO}
    body |= {"model": MODEL, "stream": stream} | ({"max_tokens": 9000} if api == MESSAGES else {}) | fields
    if api == CHAT and stream:
        body["stream_options"] = {"include_usage": True}
    with client.connected() as connection:
        connection.request("POST", api, json.dumps(body), {"thinkwire-repair": repair})
        response = connection.getresponse()
        response.raw = response.read()
    return response


def value_in(api, response):
    """The one call's arguments, or the JSON answer."""
    assert response.status == 200, response.raw
    lines = (line.removeprefix(b"data: ") for line in response.raw.split(b"\n"))
    texts = []
    for event in (json.loads(line) for line in lines if line.startswith(b"{")):
        messages = [one.get("delta") or one.get("message") or {} for one in event.get("choices", ())]
        for message in [event["message"]] if api == OLLAMA else messages:
            texts += (
                message.get("content"),
                *(one["function"]["arguments"] for one in message.get("tool_calls", ())),
            )
        for block in (event.get("content") or [event.get("delta", {})]) if api == MESSAGES else ():
            texts += (block.get(key) for key in ("text", "input", "partial_json"))
        if event.get("type") in ("response.output_text.delta", "response.function_call_arguments.delta"):
            texts.append(event["delta"])
        for item in event.get("output", ()):
            texts.append(item["content"][0]["text"] if item["type"] == "message" else item.get("arguments"))
    return json.loads("".join(one if isinstance(one, str) else json.dumps(one) for one in texts if one))


def both_kinds(api, value):
    return (with_tool(api), calling(("f", value))), (with_format(api), answering(value))


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    ("written", "expected", "calls", "repair"),
    [
        (LONG | GOOD, LONG | GOOD, 1, None),
        ({"n": "1"}, GOOD, 1, b"argument_types"),
        (BAD, GOOD, 2, b"schema"),
    ],
)
def test_the_client_gets_what_is_valid(rig, api, stream, written, expected, calls, repair):
    for fields, script in both_kinds(api, written):
        rig[0].sent.clear()
        response = send(rig, api, fields, script, stream=stream)
        assert (value_in(api, response), len(rig[0].sent)) == (expected, calls)
        assert b'"repaired":["%s"]' % repair in response.raw if repair else b"repaired" not in response.raw
        assert value_in(api, send(rig, api, fields, script, stream=stream, repair="off")) == written


@pytest.mark.parametrize("api", APIS)
def test_a_stream_whose_sent_part_proves_invalid_ends_in_an_error(rig, api):
    for fields, script in both_kinds(api, LONG | BAD):
        raw = send(rig, api, fields, script, stream=True).raw
        assert b"12 is greater than the maximum of 8" in raw.strip().split(b"\n")[-1]
        assert not any(word in raw for word in (*SUCCESSES, b"function_call_arguments.done"))
        assert value_in(api, send(rig, api, fields, script)) == GOOD


@pytest.mark.parametrize(
    ("api", "tool", "answer"),
    [
        (CHAT, "tools[0].function.parameters", "response_format.json_schema.schema"),
        (MESSAGES, "tools[0].input_schema", "output_config.format.schema"),
        (RESPONSES, "tools[0].parameters", "text.format.schema"),
        (OLLAMA, "tools[0].function.parameters", "format"),
    ],
)
def test_a_wrong_schema_is_named_in_the_apis_own_terms(rig, api, tool, answer, stream):
    for fields, place in (with_tool(api, WRONG), tool), (with_format(api, WRONG), answer):
        response = send(rig, api, fields, CORRECTS, stream=stream)
        assert (response.status, rig[0].sent) == (400, [])
        assert f"`{place}.properties.n.type` is not valid JSON Schema".encode() in response.raw


def test_responses_namespaces_and_custom_tools_are_called_as_they_are(rig, stream):
    tools = [{"type": "namespace", "name": "db"} | with_tool(RESPONSES), {"type": "custom", "name": "sql"}]
    script = calling(("db__f", GOOD), ("sql", {"input": "3"}))
    raw = send(rig, RESPONSES, {"tools": tools, "tool_choice": "required"}, script, stream=stream).raw
    assert (len(rig[0].sent), b"repaired" in raw) == (1, False)
    assert all(part in raw for part in (b'"namespace":"db"', b'"input":"3"', b'"status":"completed"'))


def test_a_tool_that_responses_does_not_allow_is_never_called(rig):
    read, write = ({"type": "function", "name": name} for name in ("db__write", "write"))
    fields = {
        "tools": [read, write],
        "tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [read]},
    }
    script = calling(("write", {}))
    response = send(rig, RESPONSES, fields, script, script)
    assert (response.status, json.loads(response.raw)["error"]["code"]) == (502, "invalid_output")


def test_a_correction_is_billed_and_named_in_the_ledger(rig, stream):
    response = send(rig, CHAT, with_tool(CHAT), calling(("f", BAD)), stream=stream)
    row = rig[1].record_of(response)
    assert (row["repaired"], row["billed_prompt_tokens"], row["billed_completion_tokens"]) == (
        "schema",
        40,
        25,
    )


@pytest.mark.parametrize(
    ("then", "billed"), [(answering(BAD), 80), (lambda body: error(500, "The grammar failed."), 20)]
)
def test_a_failed_correction_is_billed_and_neither_restarts_the_request_nor_blames_a_replica(then, billed):
    # A conversation that goes on stays with its replica, unless that one has failed.
    fields = with_format(CHAT) | {"messages": [*HELLO, {"role": "assistant", "content": "Yes?"}, *HELLO]}
    with scripted() as one, scripted() as two:
        two.routes, two.sent, two.headers = one.routes, one.sent, one.headers
        with gateway({"vllm": {"url": [one.url, two.url]}}, limits={"retries": 2}) as client:
            response = send((one, client), CHAT, fields, answering(BAD), then)
            row, sent = client.record_of(response), [body["messages"] for body in one.sent]
            assert send((one, client), CHAT, fields, answering(GOOD)).status == 200
    assert (response.status, json.loads(response.raw)["error"]["code"]) == (502, "invalid_output")
    assert (sent.count(sent[0]), row["billed_completion_tokens"]) == (1, billed)
    assert one.headers[-1]["Host"] == one.headers[0]["Host"]
