import pytest

from thinkwire.core.errors import ApiError
from thinkwire.reasoning.repair.request.output_limit import fitting_limit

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
    assert fitting_limit(ApiError(400, message), 32000) == limit
