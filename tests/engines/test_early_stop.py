"""Probes on real engines. The test model is seldom sure, so the rule is made to take any answer."""

import pytest

from tests.support.engines import in_front_of
from thinkwire.reasoning.save import early_stop, tool_steps
from thinkwire.reasoning.save.rule import Probe, Rule

LONG = "Explain step by step why the sky is blue."
FIELDS = {"temperature": 0, "max_tokens": 400}


@pytest.fixture
def probes(monkeypatch):
    """Those that were read. Each then counts as the answer 7."""
    seen, read = [], early_stop.read_probe

    def note(at, deltas):
        seen.append(deltas)
        return Probe(read(at, deltas)[0].at, "7", 1), False

    monkeypatch.setattr(early_stop, "read_probe", note)
    monkeypatch.setattr(early_stop, "_RULE", Rule(first=8, steady=16))
    return seen


def test_the_thinking_goes_on_after_a_probe_and_ends_after_the_next(engine, probes, stream):
    with in_front_of(engine) as client:
        reply = client.chat(
            f"e/{engine.model}", LONG, stream=stream, reasoning={"early_stop": True}, **FIELDS
        )
        whole = client.chat(
            f"e/{engine.model}", LONG, reasoning={"max_tokens": reply.count[0] + 48}, **FIELDS
        )
    assert (reply.ended, bool(reply.answer), reply.headers["thinkwire-ignored"]) == ("settled", True, None)
    assert (reply.count[1] != "estimate", reply.usage["prompt_tokens"]) == (
        True,
        whole.usage["prompt_tokens"],
    )
    assert whole.thinking.startswith(reply.thinking.rpartition("\n\nI have thought")[0])
    assert [any((one.choice_fields or {}).get("logprobs") for one in deltas) for deltas in probes] == [
        True
    ] * 2


def test_a_tool_step_ends_with_the_reply_of_its_last_probe(engine, monkeypatch, stream):
    seen = []

    def note(at, reader):
        seen.append(reader)
        return Probe(at, "7", 1)

    monkeypatch.setattr(early_stop, "read_step_probe", note)
    monkeypatch.setattr(early_stop, "STEP_RULE", Rule(first=8, steady=16))
    monkeypatch.setattr(tool_steps, "STEP_TOKENS", 12)
    tools = [{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}]
    with in_front_of(engine) as client:
        reply = client.chat(
            f"e/{engine.model}", LONG, stream=stream, reasoning={"early_stop": True}, tools=tools, **FIELDS
        )
    assert (reply.ended, [bool(reader.logprobs) for reader in seen]) == ("settled", [True] * 2)
    assert (bool(reply.answer), reply.answer) == (True, "".join(seen[-1].written.answer))
    assert not any(choice.get("logprobs") for choice in reply.choices())
