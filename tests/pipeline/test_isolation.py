"""What one caller sends or gets never changes another's result."""

import json

from tests.support.scripted import error, says


def test_an_error_that_quotes_its_request_marks_no_field_as_refused(upstream, through):
    answer = says([{"reasoning": "a"}, {"content": "b"}])
    upstream.chat(lambda body: error(400, f"Bad: {json.dumps(body)}") if "bad" in body else answer(body))
    client = through()
    assert client.chat("vllm/Qwen3-8B", stream=True, bad=True).status == 400
    client.chat("vllm/Qwen3-8B", stream=True)
    assert upstream.sent[-1]["return_token_ids"]


def test_an_answer_that_starts_with_a_tag_does_not_make_a_plain_model_a_thinking_one(upstream, through):
    upstream.routes["/props"] = {"default_generation_settings": {}, "chat_template": "{{ messages }}"}
    client = through("llamacpp")
    for text in ("Hi", "<think>a</think>b", "Hi"):
        upstream.chat(says([{"content": text}]))
        client.chat("llamacpp/plain", stop="END")
    assert upstream.sent[0] == upstream.sent[2]
