import json

import pytest

from tests.support.scripted import DONE, HEAD, chunk, completion
from thinkwire.upstreams.json_repair import JsonRepairer


def escaped(delta, index=0):
    return f"data: {json.dumps(HEAD | {'choices': [{'index': index, 'delta': delta}]})}\n\n".encode()


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (['[-Infinity, NaN, "-Infinity \\" NaN"]'], [[-9999, None, '-Infinity " NaN']]),
        (['"a\\ud83d"', '"\\ude00b"'], ["a", "😀b"]),
        (['"\\ud83d\\ude00\\ud83d"', '"\\ude00"'], ["😀", "😀"]),
        (['"\\ud83dx\\ude00"', '"\\ude00"'], ["\ufffdx\ufffd", "\ufffd"]),
        (['"\\\\ud83d"'], ["\\ud83d"]),
    ],
)
def test_it_becomes_json_and_text_stays_as_it_is(texts, values):
    reply = JsonRepairer()
    assert [json.loads(reply.repaired(text.encode())) for text in texts] == values


def test_a_character_that_two_chunks_share_is_whole_in_each_choice(upstream, through):
    halves = [escaped({"content": "a\ud83d"}), escaped({"content": "\ud83e"}, 1)]
    halves += [escaped({"content": "\ude00"}), escaped({"content": "\uddee"}, 1)]
    upstream.chat([*halves, chunk(finish="stop"), chunk(finish="stop", index=1), DONE])
    reply = through().chat("vllm/m", stream=True, n=2)
    assert [reply.text("content", index) for index in (0, 1)] == ["a😀", "🧮"]


def test_a_logprob_of_minus_infinity_is_the_least_that_openai_gives(upstream, through, stream):
    logprobs = {"content": [{"token": "a", "logprob": float("-inf")}]}
    streamed = [chunk({"content": "a"}, "stop", logprobs=logprobs), DONE]
    upstream.chat(streamed if stream else completion({"content": "a"}, logprobs=logprobs))
    reply = through().chat("vllm/m", stream=stream, logprobs=True)
    assert reply.choices()[0]["logprobs"]["content"][0]["logprob"] == -9999
