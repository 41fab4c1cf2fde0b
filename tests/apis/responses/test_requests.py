"""What an upstream is sent, and what is refused."""

import copy

import pytest

from tests.support.responses import respond
from tests.support.scripted import says
from thinkwire.apis.responses.decode import decode_request, input_items
from thinkwire.apis.responses.listing import page, with_ids
from thinkwire.core.errors import ApiError

pytestmark = pytest.mark.usefixtures("reloaded_gateway")

STOCK = {"type": "function", "name": "stock", "parameters": {"type": "object"}}
IMAGE = {"type": "input_image", "image_url": "data:image/png;base64,AA==", "detail": "low"}
SCHEMA = {"name": "n", "schema": {"type": "object"}, "strict": True}
ITEMS = [
    {"role": "developer", "content": [{"type": "input_text", "text": "Be kind."}]},
    {"role": "user", "content": "Context."},
    {"role": "user", "content": "Look."},
    {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Looking."}]},
    {"type": "function_call", "call_id": "a", "name": "stock", "arguments": "{}"},
    {"type": "custom_tool_call", "call_id": "b", "name": "patch", "input": "x"},
    {"type": "function_call_output", "call_id": "a", "output": [IMAGE]},
    {"role": "developer", "content": "Hurry."},
    {"type": "custom_tool_call_output", "call_id": "b", "output": "Done."},
]


def decoded(**fields):
    body = {"model": "m", "input": "Hi"} | fields
    return decode_request(body, [], input_items(body), lambda token: None, can_store=True).request


def test_items_become_messages_that_a_strict_template_accepts():
    system, user, turn, first, second, last = decoded(instructions="Be brief.", input=ITEMS).messages

    assert system == {"role": "system", "content": "Be brief.\n\nBe kind."}
    assert user == {"role": "user", "content": "Context.\n\nLook."}
    assert (turn["reasoning"], turn["content"]) == ("Hm.", "Looking.")
    assert [call["id"] for call in turn["tool_calls"]] == [first["tool_call_id"], second["tool_call_id"]]
    assert "next user message" in first["content"]
    assert second == {"role": "tool", "tool_call_id": "b", "content": "Done."}
    image = {"type": "image_url", "image_url": {"url": IMAGE["image_url"], "detail": "low"}}
    assert last == {"role": "user", "content": [image, {"type": "text", "text": "Hurry."}]}


def test_an_upstream_gets_only_chat_fields(through, upstream):
    upstream.chat(says([{"content": "{}"}]))
    reply = respond(
        through("other"),
        "other/m",
        max_output_tokens=50,
        top_k=3,
        reasoning={"effort": "low", "summary": "auto"},
        text={"format": {"type": "json_schema"} | SCHEMA, "verbosity": "low"},
        tool_choice="auto",
        parallel_tool_calls=False,
        metadata={"a": "b"},
        prompt_cache_key="k",
        **{"new\r\nfield": 1},
    )

    assert upstream.sent[-1] == {
        "model": "m",
        "messages": [{"role": "user", "content": "Hello"}],
        "max_tokens": 50,
        "top_k": 3,
        "reasoning_effort": "low",
        "response_format": {"type": "json_schema", "json_schema": SCHEMA},
    }
    assert reply.headers["thinkwire-ignored"] == "text.verbosity, unknown_fields"
    assert reply.body["metadata"] == {"a": "b"}


def test_a_tool_choice_names_or_narrows_the_tools():
    tools, named = [STOCK, {"type": "custom", "name": "patch"}], {"type": "custom", "name": "patch"}
    forced = decoded(tools=tools, tool_choice=named).fields
    assert forced["tool_choice"] == {"type": "function", "function": {"name": "patch"}}

    allowed = {"type": "allowed_tools", "mode": "required", "tools": [named]}
    narrowed = decoded(tools=tools, tool_choice=allowed).fields
    assert (narrowed["tools"], narrowed["tool_choice"]) == (forced["tools"][1:], "required")


def test_long_namespaced_names_fit_and_stay_apart():
    space = {"type": "namespace", "name": "n" * 70, "tools": [STOCK, STOCK | {"name": "other"}]}
    assert [len(tool["function"]["name"]) for tool in decoded(tools=[space]).fields["tools"]] == [64, 64]


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"input": None}, "input"),
        ({"input": []}, "input"),
        ({"input": [{"content": "Hi"}]}, "input[0].role"),
        ({"input": [{"type": 7}]}, "input[0].type"),
        ({"input": [{"type": "item_reference", "id": "msg_0_0"}]}, "input[0].id"),
        (
            {"input": [{"role": "user", "content": [{"type": "input_image"}]}]},
            "input[0].content[0].image_url",
        ),
        ({"tools": [STOCK, {"name": "f"}]}, "tools[1].type"),
        ({"tools": [STOCK, {"type": "custom", "name": "stock"}]}, "tools[1].name"),
        ({"tools": [STOCK], "tool_choice": {"type": "function", "name": "x"}}, "tool_choice.name"),
        ({"tools": [{"type": "web_search"}], "tool_choice": "required"}, "tool_choice"),
        ({"text": {"format": {"type": "json_schema", "name": "n"}}}, "text.format.schema"),
        ({"reasoning": {"max_tokens": -1}}, "reasoning.max_tokens"),
        ({"max_output_tokens": 0}, "max_output_tokens"),
        ({"previous_response_id": 1}, "previous_response_id"),
        ({"background": True}, "background"),
    ],
)
def test_bad_input_is_refused_by_name(through, upstream, fields, param):
    reply = respond(through(), **fields)
    assert (reply.status, reply.error["param"], upstream.sent) == (400, param, [])


def places(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from places(value[key], (*path, key))


def test_a_wrong_value_anywhere_is_read_or_refused_by_name():
    space = {"type": "namespace", "name": "n", "tools": [{"type": "custom", "name": "c", "format": {}}]}
    good = {
        "model": "m",
        "input": ITEMS,
        "tools": [STOCK, space],
        "tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [STOCK]},
        "text": {"format": {"type": "json_schema"} | SCHEMA},
        "reasoning": {"effort": "low", "summary": "auto"},
        "include": ["reasoning.encrypted_content"],
        "metadata": {"a": "b"},
        "temperature": 1,
    }
    refusals = []
    for *parents, key in places(good):
        for wrong in (None, True, -1, "", "x", [], [[]], {}, {"type": []}):
            holder = body = copy.deepcopy(good)
            for parent in parents:
                holder = holder[parent]
            holder[key] = wrong
            try:
                decoded(**body)
                page(with_ids(input_items(body)), {})
            except ApiError as error:
                refusals.append(error)
    assert {(error.status, bool(error.param)) for error in refusals} == {(400, True)}
