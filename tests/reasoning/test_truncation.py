"""Truncation of a growing history, as an agent's session sees it."""

import random
from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from thinkwire.reasoning.carry.history import text_of
from thinkwire.reasoning.request.truncation import rough_tokens, truncated_histories, without_middle

HEAD = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Fix the build."}]
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


def tool_step(name, *results, arguments="{}"):
    function = {"name": "run", "arguments": arguments}
    calls = [{"id": f"{name}-{at}", "type": "function", "function": function} for at in range(len(results))]
    outputs = [
        {"role": "tool", "tool_call_id": call["id"], "content": text}
        for call, text in zip(calls, results, strict=True)
    ]
    return [{"role": "assistant", "content": None, "tool_calls": calls}, *outputs]


def session(seed, steps, result_bytes, *, images=False):
    """The history at each of a session's requests."""
    chance, messages = random.Random(seed), HEAD
    for at in range(steps):
        if chance.random() < 0.1:
            step = [{"role": "assistant", "content": "Done."}, {"role": "user", "content": f"Now do {at}."}]
        else:
            count = chance.choice([1, 1, 1, 3])
            step = tool_step(at, *("é" * chance.randrange(result_bytes // 2 // count) for _ in range(count)))
            if images and chance.random() < 0.1:
                step.append({"role": "user", "content": [IMAGE]})
        yield (messages := messages + step)


def first_that_fits(messages, window):
    if rough_tokens(messages) <= window:
        return messages
    return next(one for one in truncated_histories(messages) if rough_tokens(one) <= window)


@given(st.integers(), st.sampled_from([200, 4000, 60_000]))
def test_every_history_keeps_the_task_the_last_step_and_each_calls_results(seed, result_bytes):
    *_, messages = session(seed, 30, result_bytes, images=True)
    request = [one["content"] for one in messages if one["role"] == "user" and text_of(one["content"])][-1]
    histories = list(truncated_histories(messages))

    sizes = [rough_tokens(one) for one in (messages, *histories)]
    assert histories
    assert sizes == sorted(set(sizes), reverse=True)
    for history in histories:
        assert history[0] == HEAD[0]
        assert text_of(history[1]["content"]).startswith("Fix the build.")
        assert any(request in text_of(one["content"]) for one in history)
        assert history[-1].get("tool_call_id") == messages[-1].get("tool_call_id")
        assert ("user", "user") not in pairwise(one["role"] for one in history)
        awaited = []
        for message in history:
            if message["role"] == "tool":
                assert message["tool_call_id"] == awaited.pop(0)
            else:
                assert not awaited
                awaited = [call["id"] for call in message.get("tool_calls", ())]
        assert not awaited


@settings(max_examples=5)
@given(st.integers(), st.integers(1500, 3000))
def test_the_prefix_changes_only_a_few_times_while_a_window_of_history_is_added(seed, window):
    histories = list(session(seed, 120, 400))
    sent = [first_that_fits(messages, window) for messages in histories]

    changes = sum(after[: len(before)] != before for before, after in pairwise(sent))
    windows_added = rough_tokens(histories[-1]) / window - 1
    assert 1 <= changes <= 4 * windows_added + 1
    # The steps are large, but leave the model a good part of its window.
    full = [rough_tokens(one) for one, whole in zip(sent, histories, strict=True) if one is not whole]
    assert sum(full) / len(full) > 0.4 * window


def test_a_result_that_is_larger_than_the_window_loses_its_middle():
    messages = HEAD + tool_step("log", "START" + "x" * 400_000 + "END")
    *head, result = first_that_fits(messages, 4000)

    assert head == messages[:-1]
    assert result["content"].startswith("STARTxx")
    assert result["content"].endswith("xxEND")
    assert "bytes left out" in result["content"]


def test_an_earlier_call_that_is_larger_than_the_window_is_dropped_with_its_result():
    last = tool_step("test", "Passed.")
    messages = HEAD + tool_step("patch", "Applied.", arguments=f'"{"x" * 400_000}"') + last

    assert first_that_fits(messages, 4000)[2:] == last


def test_a_lone_question_is_never_cut():
    assert not list(truncated_histories([HEAD[0], {"role": "user", "content": "x" * 400_000}]))


@given(st.text("aé語😀\n"), st.integers(0, 20))
def test_cutting_a_text_never_lengthens_it_or_breaks_a_character(text, tokens):
    cut = without_middle(text * 5, tokens)
    assert len(cut.encode()) <= len(text.encode()) * 5
    assert "\ufffd" not in cut
