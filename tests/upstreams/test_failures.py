import pytest

from tests.reasoning.models import model, request
from thinkwire.apis.messages.errors import error_body
from thinkwire.core.errors import ApiError
from thinkwire.reasoning.plan import plan
from thinkwire.upstreams.failures import classified, fitting_limit

CONTEXT = "This model's maximum context length is 9000 tokens"
ASKED = f"{CONTEXT}. However, you requested"


@pytest.mark.parametrize(
    ("message", "limit"),
    [
        (f"{CONTEXT} and your request has 1000 input tokens (32000 > 9000 - 1000).", 7936),
        (f"{CONTEXT} and your request has 8960 input tokens (32000 > 9000 - 8960).", 30),
        (f"{ASKED} 32000 output tokens and your prompt contains 1000 input", 7936),
        (f"{ASKED} 32000 output tokens and your prompt contains at least 1 input", 0),
        ("max_tokens=32000 cannot be greater than max_model_len=max_total_tokens=9000.", 0),
        (f"{ASKED} 33000 tokens (1000 in the messages, 32000 in the completion)", 7936),
        (f"{ASKED} about 33000 tokens (9 of text input, 32000 in the output)", 7936),
        ("context length of 9000 tokens. A total of 33000 tokens: 1000 tokens from the input", 7936),
        ("input length and `max_tokens` exceed context limit: 1000 + 32000 > 9000", 7936),
        ("`inputs` tokens + `max_new_tokens` must be <= 9000. Given: 1000 `inputs` tokens and 32000", 7936),
        ("max_tokens is too large: 32000. This model supports at most 16384 completion tokens", 16384),
        ("Invalid max_tokens value, the valid range of max_tokens is [1, 8192]", 8192),
        ("max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens for m-20241", 8192),
        ("`max_tokens` must be less than or equal to `512`", 512),
        ("Error 400: model[glm-4-9520] does not support max tokens > 4096.", 4096),
        # The limit is not what is wrong.
        (f"{CONTEXT} and your request has 8990 input tokens (32000 > 9000 - 8990).", None),
        (f"{ASKED} 42000 tokens (10000 in the messages, 32000 in the completion)", None),
        (f"{CONTEXT}. However, your prompt contains 9500 input tokens, even without any output tokens", None),
        ("`max_tokens` must be greater than `thinking.budget_tokens`, at most 1024", None),
        ("Error 400: max_tokens is out of range", None),
    ],
)  # fmt: skip
def test_a_refusal_says_what_would_fit(message, limit):
    assert fitting_limit(message, 32000) == limit


TOO_LONG = (
    "This model's maximum context length is 4096 tokens. However, your messages resulted in 5000 tokens."
)


@pytest.mark.parametrize(
    ("message", "fields", "too_long"),
    [
        (TOO_LONG, {}, True),
        ("Refused", {"code": "context_length_exceeded"}, True),
        ("Refused", {"kind": "exceed_context_size_error"}, True),
        ("prompt is too long: 210000 tokens > 200000 maximum", {}, True),
        ("The input (9000 tokens) is longer than the model's context length (8192 tokens).", {}, True),
        ("The decoder prompt (length 9000) is longer than the maximum model length of 8192.", {}, True),
        ("The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).", {}, True),
        ("Input is too long for requested model.", {}, True),
        ("Invalid 'user': string too long. Expected a string with maximum length 64", {}, False),
        ("max_tokens is too large: 90000. This model supports at most 16384 completion tokens", {}, False),
        ("Request too large on tokens per minute (TPM): Limit 6000, Requested 9000", {}, False),
    ],
)
def test_a_prompt_that_is_too_long_is_told_from_other_refusals(message, fields, too_long):
    error = classified(ApiError(400, message, **fields), plan(request(), model()), ())
    assert (error.failure.kind == "context_overflow") is too_long
    assert error_body(error)["error"]["message"].count("prompt is too long") == too_long
