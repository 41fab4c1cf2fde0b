"""The labelled upstream replies, and the engines' captured ones."""

import json
from pathlib import Path

import pytest

from tests.support.scripted import says
from thinkwire.core.jsontext import dig

pytestmark = pytest.mark.shared

SHARED = Path(__file__).parents[3] / "shared"
FILE = SHARED / "cases" / "upstream.jsonl"
CASES = [json.loads(line) for line in FILE.read_text().splitlines()] if FILE.exists() else []


def test_the_cases_are_there():
    assert CASES


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_the_client_gets_what_the_case_expects(case, upstream, through):
    upstream.chat(says(case["deltas"], case["finish_reason"], case["usage"]))
    name = f"{case['upstream']}/{case['model']}"

    reply = through(case["upstream"]).chat(name, stream=True, **case["request"])

    expect = case["expect"]
    assert (reply.thinking.strip() or None) == expect["reasoning"]
    assert reply.text("reasoning_content") == reply.thinking
    assert (reply.answer.strip() or None) == expect["content"]
    assert bool(reply.error) == expect.get("error", False)
    if count := expect.get("reasoning_tokens"):
        least, most = count if isinstance(count, list) else (count, count)
        assert least <= reply.count[0] <= most
    if "completion_tokens" in expect:
        assert reply.usage["completion_tokens"] == expect["completion_tokens"]
    for path, value in expect.get("sent_has", {}).items():
        assert dig(upstream.sent[-1], path) == value
    for path in expect.get("sent_lacks", []):
        assert dig(upstream.sent[-1], path) is None


@pytest.mark.parametrize("kind", ["json", "sse"])
@pytest.mark.parametrize(
    ("capture", "dialect", "thinking_tokens"),
    [
        ("xllamacpp", "llamacpp", 38),
        ("llama-server", "llamacpp", 82),
        ("ollama", "ollama", 38),
        ("vllm", "vllm", 23),
    ],
)
def test_a_capture_is_separated_and_counted_or_called_an_estimate(
    capture, dialect, thinking_tokens, kind, upstream, through
):
    raw = (SHARED / "captures" / f"{capture}.{kind}").read_bytes()
    message = json.loads((SHARED / "captures" / f"{capture}.json").read_bytes())["choices"][0]["message"]
    upstream.chat([raw] if kind == "sse" else json.loads(raw))

    reply = through(dialect).chat(f"{dialect}/think", stream=kind == "sse")

    assert reply.thinking == (message.get("reasoning") or message["reasoning_content"])
    assert reply.answer == message["content"]
    # Only this capture holds its own accounting.
    if (capture, kind) == ("vllm", "sse"):
        assert reply.count == (thinking_tokens, "token_ids")
    else:
        assert reply.count == (pytest.approx(thinking_tokens, rel=0.3), "estimate")
