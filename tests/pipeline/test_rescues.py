"""The default reserve and the default loop check cut nothing that would have ended well."""

import itertools
import re

import pytest

from tests.support.fake_vllm import END, Tokens
from tests.support.scripted import DONE, chunk, usage, usage_chunk
from tests.support.thinker import PROMPT, is_second_call, thinker

pytestmark = pytest.mark.usefixtures("reloaded_gateway")

QWEN = "vllm/Qwen3-8B"
LINE = "2026-03-04 11:02:17 WARN writer could not flush the journal, will try again\n"


def model(thinking, answer, *, field="reasoning", counts_thinking=True):
    """It writes these tokens until `max_tokens` stops it, and "It is 4" after a cut."""
    tokens, second = Tokens(), thinker()
    steps = [(field, text) for text in thinking] + [("content", text) for text in answer]
    if field == "content":
        steps.insert(len(thinking), ("content", "</think>"))
        steps.insert(0, ("content", "<think>"))

    def script(body):
        if is_second_call(body):
            yield from second(body)
            return
        written = steps[: body.get("max_tokens") if counts_thinking else None]
        yield chunk({"role": "assistant"}, top={"prompt_token_ids": [7] * PROMPT})
        for index in range(choices := body.get("n", 1)):
            yield from (
                chunk({key: text}, index=index, token_ids=tokens.ids([text])) for key, text in written
            )
            if written == steps:
                yield chunk({}, "stop", index=index, token_ids=tokens.ids([END]))
            else:
                yield chunk({}, "length", index=index)
        yield from (usage_chunk(usage(PROMPT, choices * (len(written) + (written == steps)))), DONE)

    return script


def words(count):
    return [f" w{number}" for number in range(count)]


@pytest.mark.parametrize("field", ["reasoning", "content"])
@pytest.mark.parametrize(("thinks", "answers"), [(49, 3), (60, 3), (90, 6), (40, 55)])
def test_a_reply_that_fits_is_not_cut_by_the_reserve(upstream, through, stream, field, thinks, answers):
    upstream.chat(model(words(thinks), words(answers), field=field))
    reply = through().chat(QWEN, stream=stream, max_tokens=100)
    assert (reply.thinking.split(), reply.answer.split()) == (
        "".join(words(thinks)).split(),
        "".join(words(answers)).split(),
    )
    assert (reply.count[0], reply.ended, len(upstream.sent)) == (thinks, "model", 1)
    assert "repaired" not in reply.body["thinkwire"]


@pytest.mark.parametrize("field", ["reasoning", "content"])
@pytest.mark.parametrize("thinks", [95, 500], ids=["in the answer", "in the thinking"])
def test_a_reply_that_runs_out_goes_back_to_the_reserve_and_is_billed_whole(
    upstream, through, stream, field, thinks
):
    upstream.chat(model(words(thinks), words(30), field=field))
    gateway = through(closing_phrase="")

    reply = gateway.chat(QWEN, stream=stream, max_tokens=100)

    assert (reply.answer, reply.finishes, reply.ended) == ("It is 4", ["stop"], "reserve")
    assert reply.thinking.split() == "".join(words(reply.count[0])).split()
    assert 49 <= reply.count[0] <= 51
    assert reply.usage["completion_tokens"] + upstream.sent[1]["max_tokens"] == 100 + 4
    assert gateway.record_of(reply)["billed_completion_tokens"] == 100 + 4


def test_a_model_that_stops_in_mid_thought_past_the_reserve_still_has_it_for_its_answer(upstream, through):
    upstream.chat(model(words(97), []))
    reply = through().chat(QWEN, max_tokens=100)
    assert (reply.answer, reply.ended) == ("It is 4", "reserve")
    assert upstream.sent[1]["max_tokens"] >= 49


@pytest.mark.parametrize("field", ["reasoning", "content"])
def test_a_reply_that_a_stop_string_ends_in_time_is_not_cut_by_the_reserve(upstream, through, field):
    """The upstream is not sent the stop string, so it writes on to `max_tokens`."""
    upstream.chat(model(words(60), ["\n\n", "Yes", "\n", *words(90)], field=field))
    reply = through().chat(QWEN, max_tokens=100, stop="\n")
    assert (reply.answer.strip(), reply.count[0], reply.ended, len(upstream.sent)) == ("Yes", 60, "model", 1)


def test_each_choice_goes_back_by_itself(upstream, through):
    upstream.chat(model(words(500), []))
    reply = through().chat(QWEN, max_tokens=100, n=2)
    assert [reply.text("content", index) for index in (0, 1)] == ["It is 4"] * 2


def test_no_reserve_is_kept_where_the_limit_leaves_out_the_thinking(upstream, through, stream):
    upstream.chat(model(words(300), ["Yes"], counts_thinking=False))
    reply = through().chat(QWEN, stream=stream, max_tokens=100)
    assert (reply.count[0], reply.answer, len(upstream.sent)) == (300, "Yes", 1)


@pytest.mark.parametrize(("thinks", "ended"), [(70, "model"), (90, "reserve")])
def test_a_ceiling_past_the_reserve_still_binds(upstream, through, thinks, ended):
    upstream.chat(model(words(thinks), ["Yes"]))
    reply = through(max_budget=80).chat(QWEN, max_tokens=100)
    assert (reply.ended, reply.count[0] <= 80) == (ended, True)


def in_words(text):
    return re.findall(r"\s*\S+", text)


QUOTED = {
    "as it stands": (LINE * 8, LINE * 8),
    "on one line": (LINE * 30, LINE.replace("\n", " ") * 30),
    "as a list": (LINE * 12, f'- "{LINE.strip()}"\n' * 12),
    "twice": (LINE * 8, LINE * 8 + "Again:\n" + LINE * 8),
    "with changing times": (log := "".join(LINE.replace("17", str(at)) for at in range(10, 50)), log),
    "in Chinese": (text := "写入日志失败，磁盘没有响应，稍后将再次尝试写入 \n" * 40, text),
    "figures": (text := "0, " * 2000, text),
}


@pytest.mark.parametrize("break_loops", [None, True])
@pytest.mark.parametrize(("log", "quote"), QUOTED.values(), ids=QUOTED)
def test_thinking_that_quotes_the_prompt_is_no_loop(upstream, through, break_loops, log, quote):
    thinking = f"The log says:\n{quote}FATAL disk full"
    upstream.chat(model(in_words(thinking), ["The disk."]))
    asked = f"Why did it stop?\n{log}FATAL disk full"
    reply = through().chat(QWEN, asked, stream=True, reasoning={"break_loops": break_loops})
    assert (reply.thinking, reply.answer, reply.ended) == (thinking, "The disk.", "model")


@pytest.mark.parametrize("break_loops", [None, True])
@pytest.mark.parametrize("times", [1, 8, 200])
def test_a_quote_that_never_ends_is_a_loop(upstream, through, break_loops, times):
    upstream.chat(thinker(itertools.cycle([LINE]), pause=0))
    reply = through().chat(QWEN, LINE * times, stream=True, reasoning={"break_loops": break_loops})
    assert (reply.answer, reply.ended) == ("It is 4", "loop")
    assert times <= reply.thinking.count(LINE)
