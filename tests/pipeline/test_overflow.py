"""A full context reaches each client as the error on which it compacts its history."""

import json

import pytest
from aiohttp import web

from tests.reasoning.models import model, request
from tests.support.histories import CHAT, MESSAGES, OLLAMA, RESPONSES, WIRES, answering, send, user
from tests.support.protocols import Said
from tests.support.protocols.messages import Messages
from tests.support.scripted import chunk, error, event, says, usage
from thinkwire.apis.messages.errors import error_body
from thinkwire.core.errors import ApiError
from thinkwire.reasoning.plan import plan
from thinkwire.upstreams.failures import classified

pytestmark = pytest.mark.usefixtures("reloaded_gateway")

HI = [user(CHAT, "Hi")]
LLAMA = "request (9000 tokens) exceeds the available context size (8192 tokens), try increasing it"
MOST = "This model's maximum context length is 8192 tokens"


def read(message, status=400, max_tokens=None, **fields):
    return classified(ApiError(status, message, **fields), plan(request(max_tokens=max_tokens), model()), ())


@pytest.mark.parametrize(
    "message",
    [
        LLAMA,
        f"{MOST}. However, your messages resulted in 9000 tokens.",
        f"{MOST}. However, your request has 9000 input tokens. Please reduce the length of the input.",
        f"{MOST}. However, you requested 9500 tokens (9000 in the messages, 500 in the completion).",
        f"{MOST}. However, you requested about 9500 tokens (9000 of text input, 500 in the output).",
        "prompt is too long: 9000 tokens > 8192 maximum",
        "The input (9000 tokens) is longer than the model's context length (8192 tokens).",
        "The decoder prompt (length 9000) is longer than the maximum model length of 8192.",
        "The input token count (9000) exceeds the maximum number of tokens allowed (8192).",
        "This model's maximum prompt length is 8192 but the request contains 9000 tokens.",
        "Prompt contains 9000 tokens, too large for model with 8192 maximum context length",
        "Your request exceeded model token limit: 8192 (requested: 9000)",
        "prompt token count of 9000 exceeds the limit of 8192",
        "Input length 9,000 exceeds the maximum allowed input length of 8,192 tokens.",
        "Please reduce the length of the messages or completion. Current length is 9000 while limit is 8192",
        "input length (9000 tokens) exceeds the model's maximum context length (8192 tokens)",
        "Cannot truncate prompt with n_keep: 9000 >= n_ctx: 8192",
        "`inputs` tokens + `max_new_tokens` must be <= 8192. Given: 9000 `inputs` tokens",
    ],
)  # fmt: skip
def test_the_sizes_are_read_from_each_wording(message):
    assert error_body(read(message))["error"]["message"] == "prompt is too long: 9000 tokens > 8192 maximum"


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (500, "Context size has been exceeded."),
        (500, "no user query found in messages"),
        (400, "the prompt is longer than the context length currently available to the model"),
        (400, "invalid params, context window exceeds limit"),
        (400, "Range of input length should be [1, 8192]"),
        (413, "Prompt too long"),
        (400, "Total tokens exceed what this model can take."),
        (502, "Your input exceeds the context window of this model."),
    ],
)
def test_a_wording_without_sizes_becomes_a_400_that_keeps_it(status, message):
    found = read(message, status)
    assert (found.status, found.code, message in found.message) == (400, "context_length_exceeded", True)


def test_a_providers_error_is_read_through_openrouters():
    found = read("Provider returned error", extra={"metadata": {"raw": json.dumps({"message": LLAMA})}})
    assert found.failure.context_window == 8192


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (429, "Too many input tokens, please wait."),
        (413, "Request too large on tokens per minute (TPM): Limit 6000. Reduce the length of the messages."),
        (400, "Invalid 'user': string too long. Expected a string with maximum length 64"),
        (400, "The thinking budget exceeds 32768 tokens."),
        (500, "failed to allocate the context"),
    ],
)
def test_another_limit_is_no_full_context(status, message):
    assert (read(message, status).status, read(message, status).code) == (status, None)


def test_claude_code_is_told_when_it_is_the_output_that_has_no_room():
    found = read(f"{MOST} and your request has 8190 input tokens (4000 > 8192 - 8190).", max_tokens=4000)
    told = "prompt is too long: input length and `max_tokens` exceed context limit: 8190 + 4000 > 8192"
    assert error_body(found)["error"]["message"] == told


def compacts(api, text):
    if api == MESSAGES:
        return "prompt is too long" in text and "invalid_request_error" in text
    return (
        "maximum context length is" in text if api == OLLAMA else '"code":"context_length_exceeded"' in text
    )


def last_event(text):
    return json.loads(text.rpartition("data: ")[2])


@pytest.mark.parametrize("wire", WIRES)
def test_each_client_gets_its_own_error(through, upstream, wire, stream):
    answering(upstream, lambda body: True, LLAMA, 500)
    client = through(wire)
    for api in CHAT, MESSAGES, RESPONSES, OLLAMA:
        status, _, text = send(client, api, f"{wire}/m", HI, stream=stream)
        assert (status, compacts(api, text)) == (200 if stream and api == RESPONSES else 400, True)
    assert len(upstream.sent) == 4


def test_codex_gets_it_in_the_streams_failed_response(through, upstream):
    upstream.chat(lambda body: error(400, LLAMA, code=400))
    client = through("local")
    failed = last_event(send(client, RESPONSES, "local/m", HI, stream=True)[2])
    assert (failed["type"], failed["response"]["error"]["code"]) == (
        "response.failed",
        "context_length_exceeded",
    )
    upstream.chat(lambda body: error(400, "Nope"))
    assert send(client, RESPONSES, "local/m", HI, stream=True)[0] == 400


def test_an_error_in_the_middle_of_a_stream_is_named_too(through, upstream):
    upstream.chat([chunk({"reasoning": "Hm"}), event({"error": {"message": LLAMA}})])
    client = through("local")
    for api in CHAT, MESSAGES, RESPONSES, OLLAMA:
        assert compacts(api, send(client, api, "local/m", HI, stream=True)[2])


@pytest.mark.parametrize(
    ("deltas", "counts", "is_full"),
    [
        ([{"reasoning": "Hm"}], usage(900, 100), True),
        ([], usage(1000, 0), True),
        # An answer has begun, a limit ended the thinking, or the thinking took most of the context.
        ([{"content": "It is"}], usage(900, 100), False),
        ([{"reasoning": "Hm"}], usage(600, 100), False),
        ([{"reasoning": "Hm"}], usage(100, 900), False),
    ],
)
def test_output_that_fills_the_context_before_an_answer(through, upstream, stream, deltas, counts, is_full):
    upstream.chat(says(deltas, "length", counts))
    client = through("openrouter", context_window=1000)
    for api in CHAT, RESPONSES, OLLAMA:
        assert compacts(api, send(client, api, "openrouter/m", HI, stream=stream)[2]) is is_full


def test_a_finish_reason_may_say_so_where_the_window_is_unknown(through, upstream, stream):
    whole = Messages().whole(Said(), {"model": "m", "max_tokens": 9, "messages": []}) | {
        "stop_reason": "model_context_window_exceeded"
    }
    upstream.routes[MESSAGES] = Messages().streamed(whole) if stream else whole
    assert compacts(MESSAGES, send(through("messages"), MESSAGES, "messages/m", HI, stream=stream)[2])
    upstream.chat(says([{"reasoning": "Hm"}], "model_length"))
    assert compacts(RESPONSES, send(through("mistral"), RESPONSES, "mistral/m", HI, stream=stream)[2])


@pytest.mark.parametrize(
    ("text", "prompt", "was_cut"),
    [("otter " * 1500, 600, True), ("otter " * 1500, 1510, False), ("otter" + " " * 9000, 600, False)],
    ids=["truncated", "taken whole", "few tokens for its size"],
)
def test_a_prompt_that_was_silently_truncated(through, upstream, stream, text, prompt, was_cut):
    upstream.chat(says([{"content": "Fine."}], counts=usage(prompt, 2)))
    client = through("lmstudio", context_window=1000)
    reply = send(client, MESSAGES, "lmstudio/m", [user(CHAT, text)], stream=stream)[2]
    assert ("prompt is too long: 1500 tokens > 1000 maximum" in reply) is was_cut


def test_a_refusal_with_no_words_is_judged_by_the_prompts_size(through, upstream):
    upstream.chat(lambda body: web.Response(status=413))
    client = through("cerebras", context_window=1000)
    codes = [client.chat("cerebras/m", "otter " * words).error["code"] for words in (900, 1500)]
    assert codes == ["upstream_invalid_reply", "context_length_exceeded"]


def test_opencode_gets_an_error_in_a_stream_as_json_in_the_message(through, upstream):
    upstream.chat([chunk({"reasoning": "Hm"}), event({"error": {"message": LLAMA}})])
    client = through("local")
    told = client.chat("local/m", stream=True, headers={"User-Agent": "opencode/1.19.5"}).error["message"]
    assert (json.loads(told)["type"], json.loads(told)["error"]["code"]) == (
        "error",
        "context_length_exceeded",
    )
    assert client.chat("local/m", stream=True).error["message"].startswith(MOST)
