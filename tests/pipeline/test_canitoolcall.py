"""canitoolcall's outputs, as raw text in random pieces through the gateway."""

import json
from itertools import cycle
from random import Random

from tests.reasoning.tool_calls.parsing import pieces_of
from tests.reasoning.tool_calls.test_canitoolcall import MISSES, misses
from tests.support.protocols import chat_calls
from tests.support.scripted import says


def test_the_client_gets_the_labelled_calls_and_no_other(upstream, through):
    """The outputs take turns at being streamed. The library's test has each of them both ways."""
    client, random, streams = through(), Random(3), cycle([False, True])

    def calls_of(output):
        first = says([{"content": piece} for piece in pieces_of(output["raw_output"], random)])
        upstream.sent.clear()
        upstream.chat(lambda body: (first if len(upstream.sent) == 1 else says([{"content": "Next"}]))(body))
        reply = client.chat(f"vllm/{output['models'][0]}", stream=next(streams), tools=output["tools"])
        functions = (call["function"] for call in chat_calls(reply))
        return [(function["name"], json.loads(function["arguments"])) for function in functions]

    assert misses(calls_of) == MISSES
