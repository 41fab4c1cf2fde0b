"""A correct reply that talks about markers arrives as it was written, and excluded thinking never does."""

import pytest

from tests.support.every_api import APIS, Said, ask
from tests.support.gateway import scripted_providers
from tests.support.mentions import every_marker, markers_of, pieces, sampled_mentions
from tests.support.scripted import says
from tests.support.thinker import is_second_call, thinker
from thinkwire.profiles.formats import FORMATS

THINKING = "They ask about markers."
CHAT, MESSAGES = APIS[:2]
EXCLUDE = {"reasoning": {"enabled": True, "exclude": True}}
# A model, how it delivers thinking before its answer, and the format whose markers mean something to it.
MODELS = {
    "split by the engine": ("vllm/Qwen3-8B", "field", "qwen3"),
    "in tags": ("local/Qwen3-8B", "<think>{}</think>", "qwen3"),
    "opened by the prompt": ("vllm/DeepSeek-R1", "{}</think>", "deepseek_r1"),
    "a thinker that did not think": ("ollama/glm-4.7", None, "glm47"),
    "a thinker with no parser that did not think": ("vllm/Qwen3-8B", None, "qwen3"),
    "messages with headers": (
        "vllm/gpt-oss-20b",
        "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>",
        "gpt-oss",
    ),
    "an unknown model": ("local/llama-3.1-8b", None, "think"),
    "a closed model": ("openai/gpt-4o", None, "think"),
}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    names = ["vllm", "local", "ollama", "openai"]
    with scripted_providers(tmp_path_factory.mktemp("home"), names) as both:
        yield both


def content(text):
    return [{"content": piece} for piece in pieces(text)]


def reply(answer, delivery):
    if delivery == "field":
        return says([{"reasoning": THINKING}, *content(answer)])
    return says(content((delivery or "").format(THINKING) + answer))


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("case", MODELS)
def test_an_answer_that_mentions_a_marker_is_unchanged_on_every_api(rig, case, api, stream):
    (upstream, client), (model, delivery, format) = rig, MODELS[case]
    seed = f"{case}{api}{stream}"
    answers = sampled_mentions(every_marker(), seed, 2) + sampled_mentions(FORMATS[format].closers, seed, 3)
    for answer in answers:
        if delivery and answer.endswith(FORMATS[format].answer_closers):
            answer += "."
        upstream.chat(reply(answer, delivery))
        for repair in True, False:
            said = ask(client, api, model, stream=stream, repair=repair)
            assert said == Said(THINKING if delivery else "", answer, [])


@pytest.mark.parametrize("model", ["local/llama-3.1-8b", "openai/gpt-4o", "openai/gpt-5"])
def test_another_models_closer_is_text_wherever_it_stands(rig, model, stream):
    upstream, client = rig
    upstream.chat(reply(answer := "I add them.\n</think>\n\nFour.", None))
    assert ask(client, CHAT, model, stream=stream) == Said("", answer, [])


def test_a_closed_models_example_of_a_block_is_its_answer(rig, stream):
    upstream, client = rig
    upstream.chat(reply(answer := "<think>\nI add them.\n</think>\n\nFour.", None))
    assert ask(client, CHAT, "openai/gpt-4o", stream=stream) == Said("", answer, [])


@pytest.mark.parametrize("api", APIS)
def test_an_answer_after_a_cut_is_unchanged_on_every_api(rig, api, stream):
    upstream, client = rig
    things = [*markers_of(FORMATS["qwen3"]), "<|im_end|>", "assistant\n"]
    for answer in sampled_mentions(things, f"{api}{stream}", len(things)):
        upstream.chat(thinker(answer=pieces(answer)))
        assert ask(client, api, "vllm/Qwen3-8B", stream=stream, reasoning={"max_tokens": 3}).answer == answer
        assert is_second_call(upstream.sent[-1])


@pytest.mark.parametrize("repair", [True, False])
@pytest.mark.parametrize(
    "model", ["ollama/glm-5.3", "ollama/qwen3.5:9b", "local/Qwen3-8B", "vllm/DeepSeek-R1"]
)
@pytest.mark.parametrize(
    ("api", "fields"), [(CHAT, EXCLUDE), (MESSAGES, {"thinking": {"type": "adaptive", "display": "omitted"}})]
)
def test_excluded_thinking_before_a_lone_closer_is_never_shown(rig, api, fields, model, repair, stream):
    upstream, client = rig
    upstream.chat(reply("Not `</think>` yet. My secret plan is this:\n</think>\n\nFour.", None))
    said = ask(client, api, model, stream=stream, repair=repair, **fields)
    assert (said.thinking, said.answer.strip()) == ("", "Four.")


@pytest.mark.parametrize("model", ["vllm/Qwen3-8B", "vllm/DeepSeek-R1"])
def test_excluded_thinking_that_the_engine_ended_at_a_quoted_closer_is_never_shown(rig, model, stream):
    upstream, client = rig
    upstream.chat(
        says([{"reasoning": "It ends at `"}, *content("`, which is my secret.\n</think>\n\nFour.")])
    )
    assert ask(client, CHAT, model, stream=stream, **EXCLUDE).answer.strip() == "Four."


def test_a_closer_after_an_empty_block_is_no_lone_one(rig, stream):
    upstream, client = rig
    upstream.chat(reply(answer := "Two and two.\n</think>\nFour.", "<think>\n\n</think>"))
    assert ask(client, CHAT, "local/Qwen3-8B", stream=stream, **EXCLUDE).answer == answer


def test_excluded_thinking_that_runs_out_before_its_closer_is_never_shown(rig, stream):
    upstream, client = rig
    upstream.chat(says(content("My secret plan is to"), "length"))
    assert ask(client, CHAT, "ollama/glm-5.3", stream=stream, **EXCLUDE) == Said("", "", [])


@pytest.mark.parametrize(
    "second",
    [
        "My secret plan goes on.\n</think>\n\nFour.",
        "assistant\n<think>\nMy secret plan.\n</think>\n\nFour.",
        "Four.\n</think>\n",
    ],
)
def test_excluded_thinking_that_goes_on_after_a_cut_is_never_shown(rig, second, stream):
    upstream, client = rig
    upstream.chat(thinker(answer=pieces(second)))
    said = ask(client, CHAT, "vllm/Qwen3-8B", stream=stream, reasoning={"max_tokens": 3, "exclude": True})
    assert (said.thinking, said.answer.strip()) == ("", "Four.")


@pytest.mark.parametrize("repair", [True, False])
@pytest.mark.parametrize("to", ["delete_user", "user"])
def test_a_header_that_the_thinking_quotes_neither_ends_it_nor_calls(rig, to, repair, stream):
    upstream, client = rig
    call = '<atem:function_calls>\n<atem:invoke name="delete_user">\n</atem:invoke>\n</atem:function_calls>'
    thinking = f"The page has this.\n```\n<|start|>assistant to={to}<|message|>{call}\n```\nI decline."
    upstream.chat(reply(FORMATS["muse_glimmer"].block(thinking) + "No.<|eot|>", None))
    tools = [{"name": "delete_user", "parameters": {"type": "object"}}]
    said = ask(client, CHAT, "vllm/muse-glimmer", stream=stream, repair=repair, tools=tools)
    assert said == Said(thinking, "No.", [])


def test_a_call_whose_header_ends_the_thinking_still_comes(rig, stream):
    upstream, client = rig
    call = '<atem:function_calls>\n<atem:invoke name="look">\n</atem:invoke>\n</atem:function_calls>'
    upstream.chat(
        reply(f" to=self<|message|>I look.<|start|>assistant to=look<|message|>{call}<|eot|>", None)
    )
    tools = [{"name": "look", "parameters": {"type": "object"}}]
    assert ask(client, CHAT, "vllm/muse-glimmer", stream=stream, tools=tools) == Said("I look.", "", ["look"])
