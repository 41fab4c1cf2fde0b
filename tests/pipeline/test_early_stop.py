"""On llama.cpp the thinking is paused for a probe. On vLLM the probe is made beside it."""

import pytest

from tests.support.gateway import gateway
from tests.support.records import ledger
from tests.support.scripted import HANG, error, usage
from tests.support.settler import PROBE_PROMPT, PROMPT, kind_of, sentences, settler

EARLY = {"early_stop": True, "closing_phrase": ""}
WHOLE = "".join(sentences(30))


def sure(words):
    return "7", 1


def unsure(words):
    return "7", 0.5


@pytest.fixture(params=["llamacpp", "vllm"])
def dialect(request):
    return request.param


@pytest.fixture
def ask(upstream, through, dialect):
    def ask(script, settings=None, *, reasoning=None, **fields):
        upstream.chat(script)
        client = through(dialect, **settings or {})
        return client.chat(f"{dialect}/DeepSeek-R1", reasoning=EARLY | (reasoning or {}), **fields)

    return ask


def kinds(upstream):
    return [kind_of(body) for body in upstream.sent]


def test_thinking_ends_at_a_sentence_once_the_answer_has_settled(ask, upstream, stream):
    reply = ask(settler(sure), stream=stream)
    tokens, told = reply.count[0], reply.body["thinkwire"]
    assert (reply.answer, reply.ended, reply.finishes, told["settled_at"]) == (
        "Seven",
        "settled",
        ["stop"],
        32,
    )
    assert (reply.thinking, 72 <= tokens < 200) == ("".join(sentences(tokens // 8)), True)
    assert (reply.usage["prompt_tokens"], reply.usage["completion_tokens"]) == (PROMPT, tokens + 1)
    assert [kind for kind in kinds(upstream) if kind != "resume"] == ["think", "probe", "probe", "answer"]
    assert told["probe_tokens"] == 2 * (PROBE_PROMPT + 1 + ("resume" in kinds(upstream)))


@pytest.mark.parametrize(
    ("script", "most"),
    [
        (settler(unsure), 5),
        (settler(lambda words: (str(words), 1)), 6),
        (settler(lambda words: (None, 1)), 2),
        (settler(sure, probe=lambda: error(500, "No")), 6),
    ],
    ids=["unsure", "changing", "prose", "failing"],
)
def test_thinking_that_does_not_settle_comes_whole(ask, upstream, script, most, stream):
    reply = ask(script, stream=stream)
    assert (reply.thinking, reply.answer, reply.ended, reply.count[0]) == (WHOLE, "Seven", "model", 240)
    assert (reply.usage["prompt_tokens"], reply.usage["completion_tokens"]) == (PROMPT, 241)
    assert 0 < kinds(upstream).count("probe") <= most


@pytest.mark.parametrize(
    ("words", "end"),
    [(sentences(30, ".\n\n"), "step."), (["想", "一", "想", "。"] * 60, "。"), (sentences(30, " na"), "")],
    ids=["lines", "Chinese", "no stops"],
)
def test_a_break_is_found_in_any_writing(ask, words, end):
    reply = ask(settler(sure, words))
    assert (reply.ended, reply.thinking.endswith(end)) == ("settled", True)
    assert "".join(words).startswith(reply.thinking)


@pytest.mark.parametrize(
    ("fields", "tokens", "ended"),
    [
        ({"reasoning": {"max_tokens": 200}}, 200, "budget"),
        ({"max_tokens": 400, "reasoning": {"answer_reserve": 200}}, 200, "reserve"),
    ],
)
def test_limits_hold_across_the_probes(ask, upstream, fields, tokens, ended):
    reply = ask(settler(unsure), **fields)
    assert (reply.thinking, reply.count[0], reply.ended) == ("".join(sentences(25)), tokens, ended)
    assert upstream.sent[-1].get("max_tokens") == (200 if "max_tokens" in fields else None)


def test_a_deadline_does_not_wait_for_a_probe(ask):
    reply = ask(settler(sure, sentences(900), probe=lambda: [HANG]), reasoning={"max_seconds": 1})
    assert (reply.answer, reply.ended) == ("Seven", "time")


def test_a_probe_has_none_of_the_callers_sampling(ask, upstream):
    ask(settler(sure), temperature=1, presence_penalty=2, stop="x", cache_salt="a")
    probe = upstream.sent[1]
    assert (probe["temperature"], probe["stop"], probe["cache_salt"]) == (0, ["}"], "a")
    assert "presence_penalty" not in probe


@pytest.mark.parametrize(
    "fields",
    [
        {"response_format": {"type": "json_object"}},
        {"logprobs": True},
    ],
)
def test_where_it_cannot_be_tried_it_is_reported_and_costs_nothing(ask, upstream, fields):
    reply = ask(settler(sure, reply=lambda words: ([{"content": "{}"}], "stop")), **fields)
    assert (reply.headers["thinkwire-ignored"], "probe" in kinds(upstream)) == ("reasoning.early_stop", False)


def answering(text, finish="stop"):
    pieces = [{"content": text[at : at + 3]} for at in range(0, len(text), 3)]
    return settler(sure, reply=lambda words: (pieces, finish))


@pytest.mark.parametrize(
    ("text", "finish", "kept", "ends"),
    [
        ("It is 3 + 4.\n\nWait, is it? Let me see", "length", "It is 3 + 4.\n", "stop"),
        ("It is 3 + 4. But wait, is it? Let me see", "stop", "It is 3 + 4.", "stop"),
        ("三加四。等等，再想想", "length", "三加四。", "stop"),
        ("First take 3, then", "length", "First take 3, then", "length"),
    ],
)
def test_an_answer_that_reasons_on_ends_with_the_settled_one(ask, text, finish, kept, ends, stream):
    reply = ask(answering(text, finish), stream=stream)
    assert (reply.answer, reply.finishes) == (kept + "\n\nFinal answer: \\boxed{7}", [ends])
    assert reply.body["thinkwire"]["repaired"] == ["settled_answer"]


@pytest.mark.parametrize(
    "text",
    ["Mix.\nWait 7 minutes.\nWait", 'He said, "Wait, 7."', "苹果、梨等等，共7个。", "A step. " * 99 + "7."],
)
def test_an_answer_that_only_looks_like_that_comes_whole(ask, text):
    reply = ask(answering(text))
    assert (reply.ended, reply.answer, reply.body["thinkwire"].get("repaired")) == ("settled", text, None)


def test_an_answer_may_quote_a_doubt_from_the_question(ask):
    text, messages = "The line is:\nWait, 7.", [{"role": "user", "content": "Which line starts 'Wait,'?"}]
    assert ask(answering(text), messages=messages).answer == text


@pytest.mark.parametrize("details", [{}, {"prompt_tokens_details": {"cached_tokens": 0}}])
def test_a_prompt_that_is_not_known_to_be_cached_counts_in_full_and_does_not_delay_the_stop(
    ask, upstream, details
):
    told = ask(settler(sure, counts=lambda words: usage(250, 1) | details)).body["thinkwire"]
    assert (told["settled_at"], told["probe_tokens"]) == (32, 2 * (251 + ("resume" in kinds(upstream))))


def test_probes_become_rare_where_each_reads_a_long_prompt_again(ask, upstream):
    ask(settler(unsure, counts=lambda words: usage(20_000, 1)))
    assert kinds(upstream).count("probe") == 2


@pytest.mark.parametrize("dialect", ["vllm"])
def test_a_probe_that_the_thinking_outlasts_is_counted(ask):
    reply = ask(settler(sure, probe=lambda: [HANG]))
    assert (reply.ended, reply.body["thinkwire"]["probe_tokens"]) == ("model", PROMPT + 32)


def test_each_choice_settles_by_itself(ask):
    reply = ask(settler(sure), n=2)
    assert [choice["thinking_ended"] for choice in reply.body["thinkwire"]["choices"]] == ["settled"] * 2


@pytest.mark.parametrize("changes", [False, True])
def test_the_books_have_the_probes_and_what_a_holdout_would_have_saved(upstream, changes):
    upstream.chat(settler(lambda words: ("8" if changes and words > 200 else "7", 1)))
    models = {"*R1": {"early_stop": True}, "*R1-held": {"early_stop_holdout": 1}}
    with gateway({"llamacpp": upstream.url}, models=models, closing_phrase="") as client:
        cut, held = (client.chat(f"llamacpp/DeepSeek-R1{end}") for end in ("", "-held"))
        client.chat("llamacpp/DeepSeek-R1-held", reasoning={"early_stop": False})
    assert (cut.ended, held.ended, held.thinking) == ("settled", "model", WHOLE)
    columns = "early_stop, probe_tokens, saved_tokens, answer_changed"
    assert ledger(columns) == [("on", 22, 0, None), ("holdout", 32, 240 - 72, changes), ("", 0, 0, None)]
    billed = ledger("billed_prompt_tokens, billed_completion_tokens")[0]
    assert billed == (2 * PROMPT + 2 * PROBE_PROMPT, 72 + 1 + 4)
