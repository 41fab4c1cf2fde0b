import asyncio
import itertools

import pytest

from tests.support.fake_vllm import END, Tokens
from tests.support.gateway import HELLO
from tests.support.scripted import DONE, HANG, RESET, chunk, error, event, says, usage, usage_chunk
from tests.support.thinker import PROMPT, is_second_call, thinker
from thinkwire.reasoning.cap.limits import CLOSING_PHRASE

pytestmark = pytest.mark.usefixtures("reloaded_gateway")

R1 = "vllm/DeepSeek-R1"
WATCHED = {"vllm": {"budget_field": ""}}
# Its closer follows the thinking with no whitespace.
GLM = "vllm/GLM-4.7"
TOOLS = [{"type": "function", "function": {"name": "f"}}]
JSON = {"type": "json_object"}
ENDS = [chunk({}, "stop", token_ids=[2]), usage_chunk(usage(PROMPT, 3)), DONE]


@pytest.fixture
def gateway(upstream, through):
    upstream.chat(thinker())
    return through(closing_phrase="")


def budget(tokens):
    return {"reasoning": {"max_tokens": tokens}}


@pytest.mark.parametrize("field", ["reasoning", "content"])
@pytest.mark.parametrize(
    "spelling", [budget(3), {"thinking_token_budget": 3}, {"thinking": {"budget_tokens": 3}}]
)
def test_at_the_budget_the_turn_is_cancelled_and_continued(upstream, gateway, stream, spelling, field):
    upstream.chat(thinker(field=field))

    reply = gateway.chat(R1, stream=stream, max_tokens=100, tools=TOOLS, **spelling)

    assert (reply.thinking, reply.answer, reply.finishes) == (" 0 1 2", "It is 4", ["stop"])
    assert (reply.usage, reply.count[1], reply.ended) == (usage(PROMPT, 7, 3), "token_ids", "budget")
    assert upstream.left.wait(10)
    second = upstream.sent[1]
    assert second["messages"] == [*HELLO, {"role": "assistant", "content": "<think>\n 0 1 2\n</think>\n\n"}]
    assert (second["continue_final_message"], second["max_tokens"], second["tools"]) == (True, 97, TOOLS)


def test_the_budget_holds_where_an_expected_opener_does_not_come(gateway):
    assert gateway.chat("vllm/Qwen3-8B", **budget(3)).thinking == " 0 1 2"


def test_thinking_within_the_budget_takes_one_call(upstream, gateway, stream):
    upstream.chat(Tokens().generates(["a", "b", "</think>", "Yes", END]))
    reply = gateway.chat(R1, stream=stream, **budget(3))
    assert (reply.count[0], reply.ended, len(upstream.sent)) == (2, "model", 1)


def test_the_engines_own_budget_is_used_where_it_gives_the_same_bytes(upstream, gateway):
    upstream.chat(Tokens().generates(["a", "b", "c", "</think>", "Yes", END], parser=True))
    reply = gateway.chat(GLM, **budget(3))
    assert (reply.answer, reply.ended) == ("Yes", "budget")
    assert [body["thinking_token_budget"] for body in upstream.sent] == [3]


@pytest.mark.parametrize(("model", "phrase"), [(R1, ""), (GLM, None), (GLM, "So:")])
def test_the_engines_own_budget_is_not_used_where_it_would_close_otherwise(upstream, through, model, phrase):
    upstream.chat(thinker())
    reply = through().chat(model, reasoning={"max_tokens": 3, "closing_phrase": phrase})
    assert (reply.count[0], "thinking_token_budget" in upstream.sent[0]) == (3, False)


def test_the_engines_own_budget_is_used_where_nothing_else_could_hold(upstream, through):
    tokens = Tokens()
    tokens.serve_routes(upstream, "<think>\n")
    upstream.chat(tokens.generates(["a", "b", "c", "</think>", "Yes", END], parser=True))
    assert through().chat(R1, tools=TOOLS, **budget(3)).ended == "budget"
    assert [body["thinking_token_budget"] for body in upstream.sent] == [3]


def test_an_own_budget_that_is_refused_or_not_kept_is_made_up_for(upstream, gateway):
    script = thinker()
    upstream.chat(script)
    assert gateway.chat(GLM, **budget(3)).count[0] == 4
    upstream.chat(
        lambda body: (
            error(400, "thinking_token_budget needs a parser")
            if "thinking_token_budget" in body
            else script(body)
        )
    )
    assert gateway.chat(GLM, **budget(3)).count[0] == 3


def test_an_own_budget_that_is_refused_inside_the_stream_is_made_up_for(upstream, gateway):
    script = thinker()
    refusal = [event({"error": {"message": "thinking_token_budget needs a parser", "code": 400}}), DONE]
    upstream.chat(lambda body: refusal if "thinking_token_budget" in body else script(body))
    reply = gateway.chat(GLM, **budget(3))
    assert (reply.count[0], reply.answer) == (3, "It is 4")


def test_each_choice_has_its_own_budget(gateway, stream):
    reply = gateway.chat(R1, stream=stream, n=2, **budget(3))
    assert [(reply.text("reasoning", at), reply.text("content", at)) for at in range(2)] == [
        (" 0 1 2", "It is 4")
    ] * 2
    assert reply.usage == usage(PROMPT, 14, 6)


@pytest.mark.parametrize(
    ("options", "fields", "tokens", "adapted"),
    [
        ({"budget": 4}, {}, 4, None),
        ({"budget": 4}, budget(6), 6, None),
        ({"max_budget": 4}, {}, 4, None),
        ({"max_budget": 4}, budget(6), 4, "reasoning.max_tokens=4"),
        ({"effort_budgets": {"low": 5}}, {"reasoning_effort": "low"}, 5, "reasoning_effort=5"),
    ],
)
def test_the_config_gives_a_default_a_ceiling_and_efforts(
    upstream, through, options, fields, tokens, adapted
):
    upstream.chat(thinker())
    reply = through(dialects=WATCHED, models={"*R1": options}).chat(R1, **fields)
    assert (reply.count[0], reply.headers["thinkwire-adapted"], reply.headers["thinkwire-ignored"]) == (
        tokens,
        adapted,
        None,
    )


@pytest.mark.parametrize(
    ("options", "fields"), [({}, budget(0)), ({"max_budget": 0}, budget(9)), ({"budget": 0}, {})]
)
def test_zero_closes_the_block_of_a_model_that_has_no_switch(upstream, through, stream, options, fields):
    upstream.chat(thinker())
    reply = through(**options).chat(R1, stream=stream, **fields)
    assert (reply.thinking, reply.answer, reply.headers["thinkwire-ignored"]) == ("", "It is 4", None)
    assert [body["messages"][-1]["content"] for body in upstream.sent] == ["<think>\n\n</think>\n\n"]


@pytest.mark.parametrize(
    ("quirks", "ceiling"),
    [({"shows_thinking": False}, 4), ({"continuations": []}, 4), ({"continuations": []}, 0)],
)
def test_a_ceiling_that_cannot_be_kept_is_reported_or_refused(upstream, through, quirks, ceiling):
    upstream.chat(says([{"reasoning": "Hm"}, {"content": "4"}]))
    settings = {"dialects": {"vllm": WATCHED["vllm"] | quirks}, "max_budget": ceiling}

    assert through(**settings).chat(R1).headers["thinkwire-ignored"] == "max_budget"
    refused = through(**settings, strict=True).chat(R1)
    assert (refused.status, refused.error["param"]) == (400, "max_budget")


@pytest.mark.parametrize(
    ("configured", "asked", "ending"),
    [
        (None, None, f"\n\n{CLOSING_PHRASE}"),
        ("So:", None, "\n\nSo:"),
        ("So:", " ... Now:", " ... Now:"),
        (None, "", ""),
    ],
)
def test_the_closing_phrase_ends_the_cut_thinking(upstream, through, configured, asked, ending):
    upstream.chat(thinker())
    reply = through(closing_phrase=configured).chat(R1, reasoning={"max_tokens": 2, "closing_phrase": asked})
    assert (reply.thinking, reply.count[0]) == (f" 0 1{ending}", 2)
    assert upstream.sent[1]["messages"][-1]["content"] == f"<think>\n 0 1{ending}\n</think>\n\n"


@pytest.mark.parametrize("field", ["reasoning", "content"])
@pytest.mark.parametrize(
    ("last_words", "kept"),
    [
        ([".", " So", " it", " is"], 1),
        ([".", " So", "!", " Now"], 3),
        ([" 3", ".", "14", " is"], 4),
        (["\n1", ".", " First", " we"], 4),
        (["。", "所", "以", "是"], 1),
        ([".\n\n", "So", " 3", "."], 1),
        ([".", " So", " yes", "."], 4),
        ([".\n\n", "  ", "So", ":\n\n"], 1),
    ],
)
def test_the_cut_is_at_a_sentence_that_ends_shortly_before_the_budget(
    upstream, gateway, stream, field, last_words, kept
):
    words = ["One", ".", *[" w"] * 6, *last_words]
    upstream.chat(thinker([*words, " more"], then=[HANG], field=field))
    reply = gateway.chat(R1, stream=stream, **budget(12))
    assert (reply.thinking, reply.count[0], reply.ended) == ("".join(words[: 8 + kept]), 8 + kept, "budget")
    assert upstream.sent[1]["messages"][-1]["content"] == f"<think>\n{reply.thinking.rstrip()}\n</think>\n\n"


@pytest.mark.parametrize("parser", [False, True])
def test_thinking_that_ends_by_itself_just_before_the_budget_is_whole(upstream, gateway, stream, parser):
    words = [*[" w"] * 8, ".", " Done", "."]
    upstream.chat(Tokens().generates([*words, "</think>", "Yes", END], parser=parser))
    reply = gateway.chat(R1, stream=stream, **budget(12))
    assert (reply.thinking, reply.answer, reply.ended, len(upstream.sent)) == (
        "".join(words),
        "Yes",
        "model",
        1,
    )


@pytest.mark.parametrize(
    "answer",
    [["\n", "assistant", "\n", "<think>", "\nOkay", "</think>", "\nIt is 4"], ["</", "think>", "It is 4"]],
)
def test_no_marker_role_header_or_new_block_reaches_the_answer(upstream, gateway, stream, answer):
    upstream.chat(thinker(answer=answer))
    reply = gateway.chat(R1, stream=stream, **budget(3))
    assert (reply.thinking, reply.answer.strip(), len(upstream.sent)) == (" 0 1 2", "It is 4", 2)


@pytest.mark.parametrize("start", ["<think>\n", "\nassistant\n<think>\n"])
def test_a_continuation_that_leaves_its_answer_gives_way_to_the_next(upstream, gateway, start):
    lost, script = thinker(answer=[start, *[" on and on"] * 99]), thinker()
    upstream.chat(lambda body: (lost if "continue_final_message" in body else script)(body))
    assert gateway.chat("vllm/Qwen3-8B", **budget(3)).answer == "It is 4"


@pytest.mark.parametrize("model", ["ollama/gemma4:e4b", "ollama/qwen3.5:2b", "vllm/DeepSeek-V3.1"])
def test_limits_hold_on_a_model_that_was_not_expected_to_think(upstream, through, model):
    upstream.chat(thinker())
    name = model.partition("/")[0]
    assert through(name).chat(model, max_tokens=10, reasoning={"answer_reserve": 6}).ended == "reserve"
    assert through(name, budget=4).chat(model).ended == "budget"
    assert not {"reasoning_effort", "chat_template_kwargs"} & {*upstream.sent[0], *upstream.sent[2]}


def test_a_limit_holds_where_the_template_shows_no_thinking_and_the_model_thinks(upstream, through):
    upstream.routes["/props"] = {"default_generation_settings": {}, "chat_template": "{{ messages }}"}
    upstream.chat(thinker(["<think>", *"abcdef"], then=[HANG], field="content"))
    reply = through("llamacpp", budget=3).chat("llamacpp/tuned")
    assert (reply.answer, reply.ended) == ("It is 4", "budget")


@pytest.mark.parametrize("script", [thinker(), thinker([" a"], then=[HANG])], ids=["talking", "silent"])
def test_the_time_limit_ends_the_thinking(upstream, gateway, stream, script):
    upstream.chat(script)
    reply = gateway.chat(R1, stream=stream, reasoning={"max_seconds": 0.5})
    assert (bool(reply.thinking), reply.answer, reply.ended) == (True, "It is 4", "time")
    assert upstream.left.wait(10)


def test_the_time_limit_holds_before_the_upstream_has_said_anything(upstream, gateway, stream):
    script = thinker()
    upstream.chat(lambda body: script(body) if is_second_call(body) else asyncio.sleep(60))
    reply = gateway.chat(R1, stream=stream, reasoning={"max_seconds": 0.2})
    assert (reply.thinking, reply.answer, reply.ended, reply.count[0]) == ("", "It is 4", "time", 0)


def test_the_time_limit_leaves_an_answer_that_has_begun(upstream, gateway):
    upstream.chat([chunk({"reasoning": "a", "content": "It"}), 1, chunk({"content": " is"}, "stop"), DONE])
    reply = gateway.chat(R1, reasoning={"max_seconds": 0.6})
    assert (reply.answer, reply.ended) == ("It is", "model")


def test_the_reserve_is_left_for_the_answer(upstream, gateway, stream):
    reply = gateway.chat(R1, stream=stream, max_tokens=10, reasoning={"answer_reserve": 6})
    assert (reply.count[0], reply.ended, upstream.sent[1]["max_tokens"]) == (4, "reserve", 6)


def test_a_reserve_that_leaves_no_room_is_refused(gateway):
    reply = gateway.chat(R1, max_tokens=10, reasoning={"answer_reserve": 10})
    assert (reply.status, reply.error["param"]) == (400, "reasoning.answer_reserve")


@pytest.mark.parametrize("field", ["reasoning", "content"])
def test_a_stop_in_mid_thought_is_continued(upstream, gateway, stream, field):
    upstream.chat(thinker(["First I add", " the two and"], then=ENDS, field=field))
    reply = gateway.chat(R1, stream=stream, reasoning={"answer_reserve": 6})
    assert (reply.thinking, reply.answer) == ("First I add the two and", "It is 4")
    assert (reply.ended, reply.usage) == ("model", usage(PROMPT, 7, 2))


def test_thinking_that_ends_in_a_tool_call_is_not_continued(upstream, gateway):
    call = {"index": 0, "id": "a", "function": {"name": "f", "arguments": "{}"}}
    upstream.chat(says([{"reasoning": "a"}, {"tool_calls": [call]}]))
    assert gateway.chat(R1, reasoning={"answer_reserve": 6}).messages()[0]["tool_calls"]
    assert len(upstream.sent) == 1


def test_a_loop_is_broken(upstream, gateway, stream):
    words = "Wait, let me check that once more, because the sum may still be wrong."
    upstream.chat(thinker((f"{word} " for word in itertools.cycle(words.split())), pause=0))
    reply = gateway.chat(R1, stream=stream, reasoning={"break_loops": True})
    assert (reply.answer, reply.ended) == ("It is 4", "loop")


def test_a_stop_string_ends_the_answer_and_not_the_thinking(upstream, gateway, stream):
    texts = [("reasoning", "END\n\n"), ("content", "\n\nA E"), ("content", "N and E"), ("content", "ND b")]
    steps = [chunk({key: text}, token_ids=[9]) for key, text in texts]
    upstream.chat([chunk(top={"prompt_token_ids": [7] * PROMPT}), *steps, HANG])
    reply = gateway.chat(R1, stream=stream, stop=["END", "\n\n"])
    assert (reply.thinking, reply.answer, reply.finishes) == ("END\n\n", "\n\nA EN and ", ["stop"])
    assert reply.usage == usage(PROMPT, 4, 1)
    assert "stop" not in upstream.sent[0]
    assert upstream.left.wait(10)


def test_a_model_that_does_not_think_gets_its_stop_strings_and_ignores_limits(upstream, gateway):
    upstream.chat(says([{"content": "Hi"}]))
    reply = gateway.chat("vllm/Llama-3.1-8B", stop="END", reasoning={"max_tokens": 1, "answer_reserve": 1})
    assert (reply.answer, [body["stop"] for body in upstream.sent]) == ("Hi", ["END"])


def test_a_grammar_that_leaves_no_room_to_think_is_kept_for_the_answer(upstream, through, stream):
    tokens = Tokens()
    tokens.serve_routes(upstream, "<think>\n")
    free, bound = tokens.generates(["hm", "</think>", "prose", END]), tokens.generates(["{}", END])
    upstream.chat(lambda body: bound(body) if "response_format" in body else free(body))
    gateway = through()
    for _ in range(2):
        upstream.sent.clear()
        reply = gateway.chat(R1, stream=stream, response_format=JSON)
        assert (reply.thinking, reply.answer, reply.count[0], reply.ended) == ("hm", "{}", 1, "model")
        assert ["response_format" in body for body in upstream.sent] == [True, False, True]


def test_a_provider_that_cannot_continue_is_asked_again_with_thinking_off(upstream, through, stream):
    upstream.chat(thinker())
    reply = through("deepseek", closing_phrase="").chat(
        "deepseek/deepseek-v4-pro", stream=stream, **budget(3)
    )
    assert (reply.thinking, reply.answer, reply.ended) == (" 0 1 2", "It is 4", "budget")
    (message,) = upstream.sent[1]["messages"]
    assert message["content"].startswith("Hello\n\n") and message["content"].endswith("0 1 2")
    assert upstream.sent[1]["thinking"] == {"type": "disabled"}


@pytest.mark.parametrize("model", ["deepseek/deepseek-reasoner", "openai/gpt-5.1"])
def test_a_budget_that_nothing_can_hold_is_told(upstream, through, model):
    upstream.chat(says([{"content": "Hi"}]))
    name = model.partition("/")[0]
    assert through(name).chat(model, **budget(3)).headers["thinkwire-ignored"] == "reasoning.max_tokens"
    assert through(name, strict=True).chat(model, **budget(3)).error["param"] == "reasoning.max_tokens"


def test_a_continuation_that_is_refused_gives_way_to_asking_again(upstream, gateway):
    script = thinker()
    upstream.chat(lambda body: error(400, "No") if "continue_final_message" in body else script(body))
    assert gateway.chat("vllm/Qwen3-8B", **budget(3)).answer == "It is 4"
    assert len(upstream.sent) == 3


@pytest.mark.parametrize(
    ("second", "told"),
    [
        (lambda: error(429, "Busy"), "Busy"),
        (lambda: [RESET], "closed the connection"),
        (lambda: ENDS, "gave no answer"),
    ],
)
def test_a_failure_of_the_second_call_is_an_error(upstream, gateway, stream, second, told):
    script = thinker()
    upstream.chat(lambda body: second() if is_second_call(body) else script(body))
    assert told in gateway.chat(R1, stream=stream, **budget(3)).error["message"]


def with_usage_if_asked(deltas, counts):
    return lambda body: says(deltas, counts=counts if body.get("stream_options") else None)(body)


def test_a_stream_that_only_thinkwire_wanted_still_gives_the_usage(upstream, through):
    upstream.chat(with_usage_if_asked([{"content": "Hi"}], usage(100, 2)))
    assert through("other").chat("other/llama-3", **budget(500)).usage == usage(100, 2)


def test_after_a_stop_string_a_hosted_providers_usage_is_waited_for(upstream, through, stream):
    upstream.chat(
        [chunk({"content": "a END"}), 0.1, chunk({}, "stop"), usage_chunk(usage(900, 3003, 3000)), DONE]
    )
    reply = through("openai").chat("openai/gpt-5", stream=stream, stop="END")
    assert (reply.answer, reply.usage) == ("a ", usage(900, 3003, 3000))


@pytest.mark.parametrize(
    ("model", "delta", "calls"), [(R1, {"refusal": "No."}, 1), ("vllm/Llama-3.1-8B", {"content": ""}, 3)]
)
def test_a_refusal_or_a_plain_models_silence_is_not_continued(upstream, gateway, model, delta, calls):
    """An empty reply is asked for again, by the very same request."""
    upstream.chat(says([delta]))
    assert gateway.chat(model, **budget(3)).finishes == ["stop"]
    assert upstream.sent == upstream.sent[:1] * calls


@pytest.mark.parametrize("finish", ["length", "content_filter"])
def test_a_second_call_that_the_limit_or_a_filter_ends_says_so(upstream, gateway, finish):
    script = thinker()
    upstream.chat(
        lambda body: [chunk({"content": "\n"}, finish), DONE] if is_second_call(body) else script(body)
    )
    assert (gateway.chat(R1, **budget(3)).finishes, len(upstream.sent)) == ([finish], 2)


@pytest.mark.parametrize(("word", "fields"), [("\n", {}), ("[", {"response_format": JSON})])
def test_thinking_that_is_held_back_counts_against_the_budget(upstream, gateway, word, fields):
    upstream.chat(thinker(itertools.repeat(word, 500), answer=["[", "4", "]"]))
    reply = gateway.chat(R1, **budget(3), **fields)
    assert (reply.answer, reply.usage["completion_tokens"]) == ("[4]", 7)


def test_thinking_that_stays_in_the_answer_is_capped_and_has_no_stop_strings(upstream, through):
    upstream.chat(thinker(field="content"))
    client = through(closing_phrase="", reasoning_parser="minimax_m2_append_think")
    reply = client.chat("vllm/m", stop=" 1", **budget(3))
    assert (reply.answer, reply.count[0]) == ("<think> 0 1 2\n</think>\n\nIt is 4", 3)


def test_a_deadline_holds_for_a_model_that_is_not_yet_known_to_think(upstream, gateway):
    script = thinker()
    upstream.chat(lambda body: script(body) if is_second_call(body) else itertools.chain([0.4], script(body)))
    assert gateway.chat("vllm/unheard-of", reasoning={"max_seconds": 0.1}).ended == "time"


def test_a_block_that_the_client_began_is_continued_as_one_turn(upstream, gateway):
    def script(body):
        return thinker()(body if "</think>" in body["messages"][-1]["content"] else {"messages": HELLO})

    upstream.chat(script)
    gateway.chat(
        R1,
        [*HELLO, {"role": "assistant", "content": "<think>\nSo"}],
        continue_final_message=True,
        **budget(2),
    )
    assert upstream.sent[1]["messages"] == [
        *HELLO,
        {"role": "assistant", "content": "<think>\nSo 0 1\n</think>\n\n"},
    ]


def test_a_large_prompt_is_sent_for_few_choices_at_a_time(upstream, gateway, monkeypatch):
    monkeypatch.setattr("thinkwire.pipeline.driver._CONCURRENT_BYTES", 25_000)
    running, most = set(), []

    async def script(body):
        running.add(body["seed"])
        await asyncio.sleep(0.02)
        most.append(len(running))
        running.remove(body["seed"])
        return says([{"reasoning": "a"}, {"content": "4"}])(body)

    upstream.chat(script)
    reply = gateway.chat(R1, "a" * 10_000, n=6, seed=0, **budget(9))
    assert (reply.text("content", 5), len(most), max(most)) == ("4", 6, 2)
