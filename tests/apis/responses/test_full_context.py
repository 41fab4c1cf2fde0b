"""Truncation, compaction and counting, in front of a model with a small window."""

import json
from itertools import pairwise

import pytest
from openai.types.responses import ResponseCompactionItem

from tests.support.gateway import gateway_in
from tests.support.records import ledger
from tests.support.responses import respond
from tests.support.scripted import error, says, usage
from tests.support.thinker import thinker
from tests.support.waiting import eventually

WINDOW = 4000
TOOLS = [{"type": "function", "name": "run"}]
TASK = {"role": "user", "content": "Fix the build."}
SUMMARY = "The build is half fixed."
known_or_not = pytest.mark.parametrize("options", [{"context_window": WINDOW}, {}], ids=["known", "unknown"])


class Small:
    """Refuses as vLLM does. It takes three bytes for a token, so it is full sooner than estimated."""

    def __init__(self):
        self.served, self.refused = [], 0

    def __call__(self, body):
        prompt, most = len(json.dumps(body["messages"])) // 3, body.get("max_tokens") or 1
        if prompt + most > WINDOW:
            self.refused += 1
            limit = f"This model's maximum context length is {WINDOW} tokens"
            return error(400, f"{limit} and your request has {prompt} input tokens.")
        self.served.append(body)
        return says([{"reasoning": "Hm."}, {"content": SUMMARY}], counts=usage(prompt, 9))(body)


@pytest.fixture
def model(upstream):
    upstream.chat(small := Small())
    return small


def history(steps, size=400):
    items = [TASK]
    for at in range(steps):
        call = {"type": "function_call", "call_id": f"c{at}", "name": "run", "arguments": f'{{"step":{at}}}'}
        items += [
            call,
            {"type": "function_call_output", "call_id": f"c{at}", "output": f"R{at}." + "x" * size},
        ]
    return items


def compact(client, input, headers=None, **fields):
    return client.send("/v1/responses/compact", {"model": "vllm/m", "input": input} | fields, headers)


@known_or_not
def test_a_session_outlives_its_window_and_keeps_most_prefixes(through, model, stream, options):
    client, fields = through(**options), {"truncation": "auto", "instructions": "Be brief.", "tools": TOOLS}
    replies = [
        respond(client, input=history(steps), stream=stream, store=False, **fields)
        for steps in range(5, 60, 2)
    ]

    assert {reply.body["status"] for reply in replies} == {"completed"}
    assert "thinkwire-adapted" not in replies[0].headers
    assert replies[-1].headers["thinkwire-adapted"] == "input.truncated"
    assert replies[-1].body["truncation"] == "auto"
    sent = [body["messages"] for body in model.served]
    assert sent[-1][0]["content"] == "Be brief."
    assert sent[-1][1]["content"].startswith("Fix the build.\n\n[Earlier messages were left out")
    assert sent[-1][-1]["content"].startswith("R58.")
    assert sum(after[: len(before)] == before for before, after in pairwise(sent)) > 0.7 * len(sent)


def test_a_known_window_is_kept_by_the_engines_count_with_no_refused_call(through, upstream, model):
    upstream.routes["/version"] = {"version": "0.32.0"}
    upstream.routes["/tokenize"] = lambda body: {"tokens": [7] * (len(json.dumps(body.get("messages"))) // 3)}
    client = through(context_window=WINDOW)
    asked = {"model": "vllm/m", "input": history(60), "truncation": "auto"}
    counted = client.send("/v1/responses/input_tokens", asked)
    reply = respond(client, **asked)

    assert model.refused == 0
    assert counted.headers["thinkwire-count"] == "engine"
    assert counted.body["input_tokens"] == reply.body["usage"]["input_tokens"] <= WINDOW * 3 / 4


def test_without_truncation_a_full_context_is_an_error(through, model):
    reply = respond(through(context_window=WINDOW), input=history(60))
    assert (reply.status, model.served) == (400, [])


@known_or_not
def test_a_task_that_cannot_fit_is_an_error_and_is_not_cut(through, model, options):
    items = [{"role": "user", "content": "x" * 20_000}, *history(20)[1:]]
    reply = respond(through(**options), input=items, truncation="auto")

    assert (reply.status, model.served) == (400, [])
    assert "maximum context length" in reply.error["message"]


def test_history_gives_way_before_the_reply_is_squeezed(through, model):
    respond(through(), input=history(19), truncation="auto", max_output_tokens=900)
    assert model.refused
    assert model.served[0]["max_tokens"] == 900


def test_a_models_own_output_limit_truncates_nothing(through, upstream):
    too_high = "max_tokens is too large: 9000. This model supports at most 512 completion tokens."
    answer = says([{"content": "Yes."}])
    upstream.chat(lambda body: error(400, too_high) if body["max_tokens"] > 512 else answer(body))
    reply = respond(through(), input=history(60), truncation="auto", max_output_tokens=9000)

    assert reply.headers["thinkwire-adapted"] == "max_tokens=512"


def test_an_unknown_truncation_is_refused(through):
    assert respond(through(), truncation="middle").error["param"] == "truncation"


def test_the_sdk_compacts_and_goes_on_at_another_replica(through, upstream, model, tmp_path):
    secret, rule = "s" * 32, {"role": "developer", "content": "Use tabs."}
    with through(secret=secret).sdk() as sdk:
        # The SDK's type for the output has no place for the user's messages, which OpenAI returns too.
        raw = sdk.responses.with_raw_response.compact(model="vllm/m", input=[rule, *history(3)], tools=TOOLS)
    compacted = json.loads(raw.text)
    with gateway_in(tmp_path, {"vllm": upstream.url}, secret=secret) as other:
        items = [*compacted["output"], {"role": "user", "content": "Go on."}]
        respond(other, input=items, headers={"Authorization": "Bearer unused"})

    assert (compacted["object"], compacted["usage"]["output_tokens"]) == ("response.compaction", 9)
    assert [item.get("role") for item in compacted["output"]] == ["developer", "user", None]
    assert ResponseCompactionItem.model_validate(compacted["output"][-1], strict=True)
    assert SUMMARY not in raw.text
    asked, continued = model.served
    assert "tools" not in asked
    assert '[tool call]\nrun {"step":2}\n\n[tool result]\nR2.' in asked["messages"][0]["content"]
    system, user = continued["messages"]
    assert system["content"] == "Use tabs."
    assert user["content"].startswith("Fix the build.")
    assert user["content"].endswith(f"{SUMMARY}\n\nGo on.")


@known_or_not
def test_a_history_over_the_window_is_summarized_with_every_step_in_view(through, model, options):
    reply = compact(through(**options), history(20, size=5000))

    assert reply.headers["thinkwire-adapted"].startswith("input.truncated")
    (asked,) = model.served
    assert all(f"R{at}." in asked["messages"][0]["content"] for at in range(20))
    assert asked["max_tokens"] >= 900
    eventually(lambda: ledger("api, outcome, completion_tokens") == [("responses", "ok", 9)])


@known_or_not
@pytest.mark.parametrize("items", [history(2000, size=10), "x" * 300_000], ids=["steps", "message"])
def test_any_history_compacts_to_one_that_fits(through, model, options, items):
    client = through(**options)
    assert respond(client, input=compact(client, items).body["output"]).status == 200


def test_a_model_that_never_stops_thinking_still_gives_a_summary(through, upstream):
    upstream.chat(thinker([f" {at}" for at in range(256)], pause=0))
    client = through(context_window=1024)
    output = compact(client, history(1)).body["output"]
    upstream.chat(says([{"content": "Yes."}]))
    respond(client, input=output)

    assert upstream.sent[-1]["messages"][0]["content"].endswith("]\nIt is 4")


def test_an_empty_summary_is_an_error_so_that_the_client_keeps_its_history(through, upstream):
    upstream.chat(says([{"content": " "}]))
    reply = compact(through(), history(1))
    assert (reply.status, reply.error["code"]) == (502, "no_answer")


def test_compacting_needs_a_model(through):
    assert through().send("/v1/responses/compact", {"input": "Hello"}).error["param"] == "model"


def test_another_callers_summary_stays_sealed_and_the_session_goes_on(through, model):
    client = through()
    output = compact(client, history(1), {"Authorization": "Bearer alice"}).body["output"]
    reply = respond(client, input=output, headers={"Authorization": "Bearer bob"})

    assert reply.headers["thinkwire-adapted"] == "unknown_content"
    assert SUMMARY not in json.dumps(model.served[-1])


def test_a_trigger_gives_one_compaction_item_that_replaces_the_chain(through, model, stream):
    client = through()
    first = respond(client, input=history(3)).body["id"]
    trigger = [{"type": "compaction_trigger"}]
    compacted = respond(client, input=trigger, previous_response_id=first, stream=stream).body
    respond(client, input="Go on.", previous_response_id=compacted["id"])

    assert [item["type"] for item in compacted["output"]] == ["compaction"]
    assert "R2." in model.served[1]["messages"][0]["content"]
    (user,) = model.served[2]["messages"]
    assert user["content"].startswith("Fix the build.")
    assert user["content"].endswith(f"{SUMMARY}\n\nGo on.")


def test_the_sdk_counts_instructions_tools_and_earlier_responses_without_a_call(through, model):
    with through().sdk() as sdk:
        previous = sdk.responses.create(model="vllm/m", input="x" * 400).id
        more = [{}, {"instructions": "x" * 400}, {"tools": TOOLS}, {"previous_response_id": previous}]
        plain, *counts = (
            sdk.responses.input_tokens.count(model="vllm/m", input="Hello", **one).input_tokens
            for one in more
        )

    assert all(count > plain + 20 for count in counts)
    assert len(model.served) == 1


@pytest.mark.parametrize("route", ["", "/compact", "/input_tokens"])
def test_a_warm_up_with_no_input_fails_no_route(through, model, route):
    asked = {"model": "vllm/m", "generate": False, "truncation": "auto"}
    assert through(context_window=16).send(f"/v1/responses{route}", asked).status == 200


def test_open_responses_has_its_own_name_for_the_events_of_thinking(through, model):
    asked = {"model": "vllm/m", "input": "Hello", "stream": True}
    client = through()
    ours, theirs = (
        [event["type"] for event in client.send(f"{base}/v1/responses", asked).chunks]
        for base in ("", "/open-responses")
    )

    assert "response.reasoning_text.delta" in ours
    assert theirs == [kind.replace("reasoning_text", "reasoning") for kind in ours]
