"""A full context reaches each client as the error on which it compacts its history."""

import json

import pytest

from tests.reasoning.models import model, request
from tests.support.histories import CHAT, MESSAGES, OLLAMA, RESPONSES, WIRES, answering, send, user
from tests.support.scripted import chunk, error, event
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
