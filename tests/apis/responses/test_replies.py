"""What a client gets, streamed and not."""

import pytest

from tests.support.responses import gist, respond
from tests.support.scripted import RESET, chunk, error, says, usage
from tests.support.thinker import thinker

pytestmark = pytest.mark.usefixtures("reloaded_gateway")

THINKS = [{"reasoning": "100% "}, {"reasoning": 'sure, "é"\n'}, {"content": "It is"}, {"content": " 4"}]
R1 = "vllm/deepseek-ai/DeepSeek-R1-Distill-Qwen-1.5B"
STOCK = {"type": "function", "name": "stock", "parameters": {"type": "object"}}
SIGNED = {"type": "reasoning.encrypted", "data": "b3BhcXVl", "format": "google-gemini-v1", "index": 0}


def call(index, name=None, arguments=""):
    first = {"id": f"call_{index}", "type": "function"} if name is not None else {}
    return {"tool_calls": [{"index": index, "function": {"name": name, "arguments": arguments}} | first]}


def test_thinking_and_answer_are_items_with_their_counts(through, upstream, stream):
    upstream.chat(says(THINKS, counts=usage(9, 7, 4) | {"prompt_tokens_details": {"cached_tokens": 3}}))
    response = respond(through("deepseek"), "deepseek/deepseek-v4-pro", stream=stream).body

    assert gist(response) == [("reasoning", '100% sure, "é"\n'), ("message", "It is 4")]
    assert (response["status"], response["model"]) == ("completed", "deepseek/deepseek-v4-pro")
    assert response["usage"] == {
        "input_tokens": 9,
        "input_tokens_details": {"cached_tokens": 3, "cache_write_tokens": 0},
        "output_tokens": 7,
        "output_tokens_details": {"reasoning_tokens": 4},
        "total_tokens": 16,
    }
    assert response["thinkwire"] == {"count": "upstream", "thinking_ended": "model"}


@pytest.mark.parametrize(
    ("summary", "holder", "part", "text"),
    [
        (None, "content", "content_part", "reasoning_text"),
        ("auto", "summary", "reasoning_summary_part", "reasoning_summary_text"),
    ],
)
def test_thinking_is_the_summary_if_one_is_asked_for(through, upstream, summary, holder, part, text):
    upstream.chat(says(THINKS))
    reply = respond(through(), stream=True, reasoning={"summary": summary})

    assert reply.body["output"][0][holder][0]["text"] == '100% sure, "é"\n'
    kinds = [event["type"] for event in reply.chunks if event.get("output_index") == 0][1:-1]
    steps = [f"{part}.added", f"{text}.delta", f"{text}.done", f"{part}.done"]
    assert list(dict.fromkeys(kinds)) == [f"response.{step}" for step in steps]
    assert "reasoning" not in upstream.sent[-1]


def test_the_sdk_accumulates_the_reply_that_it_gets_unstreamed(through, upstream):
    upstream.chat(
        says([*THINKS, call(0, "stock", '{"a":1}'), call(1, "stock")], "tool_calls", usage(9, 7, 4))
    )
    asked = {"model": "vllm/m", "input": "Hi", "tools": [STOCK]}
    with through().sdk() as sdk:
        whole = sdk.responses.create(**asked).to_dict()
        with sdk.responses.stream(**asked) as events:
            snapshots = {event.output_index: event.snapshot for event in events if hasattr(event, "snapshot")}
            streamed = events.get_final_response().to_dict(warnings=False)

    assert snapshots == {1: "It is 4", 2: '{"a":1}', 3: "{}"}
    assert gist(streamed) == gist(whole)
    same = whole.keys() - {"id", "created_at", "completed_at", "output"}
    assert {key: streamed[key] for key in same} == {key: whole[key] for key in same}


def test_interleaved_calls_and_a_late_name_stay_whole(through, upstream):
    pieces = [call(0, "stock", '{"a"'), call(1, "", '{"b"'), call(0, None, ":1}"), call(1, "stock", ":2}")]
    upstream.chat(says(pieces, "tool_calls"))
    response = respond(through(), stream=True, tools=[STOCK]).body

    assert gist(response) == [("function_call", '{"a":1}'), ("function_call", '{"b":2}')]
    assert [item["call_id"] for item in response["output"]] == ["call_0", "call_1"]


def test_every_kind_of_tool_comes_back_as_what_it_was(through, upstream, stream):
    tools = [
        {
            "type": "custom",
            "name": "patch",
            "format": {"type": "grammar", "syntax": "regex", "definition": "a+"},
        },
        {"type": "namespace", "name": "shop", "description": "", "tools": [STOCK]},
        {"type": "tool_search", "execution": "client"},
        {"type": "web_search"},
    ]
    calls = [
        call(0, "patch", '{"input":"a\\na"}'),
        call(1, "shop__stock", "{}"),
        call(2, "tool_search", '{"query":"q"}'),
    ]
    upstream.chat(says(calls, "tool_calls"))
    client = through()
    reply = respond(client, stream=stream, tools=tools)

    offered = [tool["function"] for tool in upstream.sent[-1]["tools"]]
    assert [function["name"] for function in offered] == ["patch", "shop__stock", "tool_search"]
    assert offered[0]["description"].endswith("a+")
    assert reply.headers["thinkwire-adapted"] == "tools.format, tools.web_search"
    output = reply.body["output"]
    assert gist(reply.body) == [
        ("custom_tool_call", "a\na"),
        ("function_call", "{}"),
        ("tool_search_call", {"query": "q"}),
    ]
    assert (output[1]["namespace"], output[1]["name"]) == ("shop", "stock")

    found = {"type": "tool_search_output", "call_id": "call_2", "tools": [STOCK]}
    respond(client, input=[*output, found], tools=tools)
    turn, result = upstream.sent[-1]["messages"]
    assert [one["function"] for one in turn["tool_calls"]] == [
        one["tool_calls"][0]["function"] for one in calls
    ]
    assert result["content"] == "Tools found: stock"
    assert upstream.sent[-1]["tools"][-1]["function"]["name"] == "stock"


@pytest.mark.parametrize("at", [0, 2, 5], ids=["first", "after-thinking", "last"])
def test_opaque_blocks_go_back_wherever_they_came(through, upstream, stream, at):
    deltas = [*THINKS, call(0, "stock", "{}")]
    deltas.insert(at, {"reasoning_details": [SIGNED]})
    upstream.chat(says(deltas, "tool_calls"))
    client, model = through("openrouter", carry={"store": False}), "openrouter/google/gemini-3-pro"
    output = respond(client, model, stream=stream, tools=[STOCK], store=False).body["output"]
    assert SIGNED["data"] not in str(output)

    result = {"type": "function_call_output", "call_id": "call_0", "output": "14"}
    respond(client, model, [*output, result], tools=[STOCK])
    turn, _ = upstream.sent[-1]["messages"]
    assert (turn["reasoning_details"], turn["content"]) == ([SIGNED], "It is 4")


@pytest.mark.parametrize(("finish", "reason"), [("length", "max_output_tokens"), ("content_filter",) * 2])
def test_a_cut_reply_is_incomplete(through, upstream, stream, finish, reason):
    upstream.chat(says(THINKS, finish))
    response = respond(through(), stream=stream).body

    assert (response["status"], response["incomplete_details"]) == ("incomplete", {"reason": reason})
    assert [item["status"] for item in response["output"]] == ["completed", "incomplete"]


def test_a_refusal_is_a_part_of_its_own(through, upstream, stream):
    upstream.chat(says([{"refusal": "I can"}, {"refusal": "not."}]))
    (message,) = respond(through(), stream=stream).body["output"]
    assert message["content"] == [{"type": "refusal", "refusal": "I cannot."}]


def test_a_broken_stream_fails_and_ends_no_half_call(through, upstream):
    upstream.chat([chunk(THINKS[0]), chunk(call(0, "stock", '{"a": "' + "long " * 12)), 0.05, RESET])
    reply = respond(through(), stream=True, tools=[STOCK])

    assert [event["type"] for event in reply.chunks[-2:]] == ["error", "response.failed"]
    assert gist(reply.body) == [("reasoning", "100% ")]
    assert sum(event["type"] == "response.output_item.done" for event in reply.chunks) == 1


def test_a_failure_before_the_first_event_keeps_its_status(through, upstream, stream):
    upstream.chat(lambda body: error(400, "Too long"))
    reply = respond(through(), stream=stream)
    assert (reply.status, "Too long" in reply.error["message"]) == (400, True)


def test_a_budget_holds(through, upstream, stream):
    upstream.chat(thinker())
    client = through(dialects={"vllm": {"budget_field": ""}})
    response = respond(client, R1, stream=stream, reasoning={"max_tokens": 5}).body

    assert gist(response)[-1] == ("message", "It is 4")
    assert response["thinkwire"]["thinking_ended"] == "budget"
    assert response["usage"]["output_tokens_details"]["reasoning_tokens"] == 5


def test_its_id_stops_the_thinking(through, upstream):
    upstream.chat(thinker())
    client = through()
    with client.sdk() as sdk, sdk.responses.stream(model=R1, input="Hi") as events:
        path = f"/v1/thinking/{next(events).response.id}/stop"
        assert client.send(path, {}, {"Authorization": "Bearer unused"}).status < 300
        response = events.get_final_response()
    assert (response.output_text, response.thinkwire["thinking_ended"]) == ("It is 4", "request")


def test_hidden_thinking_is_still_counted(through, upstream, stream):
    upstream.chat(says(THINKS, counts=usage(9, 7, 4)))
    response = respond(through(), stream=stream, reasoning={"exclude": True}).body
    assert gist(response) == [("message", "It is 4")]
    assert response["usage"]["output_tokens_details"]["reasoning_tokens"] == 4
