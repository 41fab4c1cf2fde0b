import pytest

from tests.support.gateway import gateway
from tests.support.programs import free_port
from tests.support.scripted import error, says

pytestmark = pytest.mark.usefixtures("reloaded_gateway")

TOO_LONG = (
    "This model's maximum context length is 4096 tokens. However, your messages resulted in 5000 tokens."
)


@pytest.mark.parametrize(
    ("failures", "tried", "status"),
    [
        ({"small": "long"}, ["small", "large"], 200),
        ({"small": "long", "large": "down"}, ["small", "large", "huge"], 200),
        ({"small": "long", "large": "long", "huge": "long"}, ["small", "large", "huge"], 400),
        ({"small": "down"}, ["small", "spare"], 200),
        ({"small": "down", "spare": "long"}, ["small", "spare", "large"], 200),
        ({"small": "wrong"}, ["small"], 400),
    ],
)
def test_each_kind_of_failure_has_its_own_fallbacks(upstream, through, stream, failures, tried, status):
    errors = {"long": (400, TOO_LONG), "down": (503, "Busy"), "wrong": (400, "No")}
    answer = says([{"content": "Yes"}])
    upstream.chat(lambda body: error(*errors[how]) if (how := failures.get(body["model"])) else answer(body))
    options = {"fallbacks": ["vllm/spare"], "context_window_fallbacks": ["vllm/large", "vllm/huge"]}
    reply = through(models={"small": options}).chat("vllm/small", stream=stream)
    assert ([body["model"] for body in upstream.sent], reply.status) == (tried, status)
    assert reply.headers["thinkwire-fallback"] == (f"vllm/{tried[-1]}" if status == 200 else None)


def test_a_lower_limit_on_output_is_tried_before_a_larger_model(upstream, through):
    crowded = "This model's maximum context length is 4096 tokens and your request has 3000 input tokens"
    answer = says([{"content": "Yes"}])
    upstream.chat(lambda body: error(400, crowded) if body["max_tokens"] > 1096 else answer(body))
    through(context_window_fallbacks=["vllm/large"]).chat("vllm/small", max_tokens=4000)
    assert [body["model"] for body in upstream.sent] == ["small", "small"]


@pytest.mark.parametrize("name", ["dead/small", "small"])
def test_an_upstream_that_is_known_to_be_down_is_not_called_before_its_fallback(upstream, name):
    upstream.chat(says([{"content": "Yes"}]))
    dead = {"url": f"http://127.0.0.1:{free_port()}/v1", "fallbacks": ["vllm/spare"]}
    with gateway({"dead": dead, "vllm": upstream.url}) as client:
        client.chat(name)
        reply = client.chat(name)
        tried = [attempt["model"] for attempt in client.record_of(reply)["attempts"]]
    assert (reply.answer, tried) == ("Yes", ["vllm/spare"])
