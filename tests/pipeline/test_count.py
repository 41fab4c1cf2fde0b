import pytest
from tokenizers import Tokenizer, decoders, models

from tests.support.fake_vllm import END, Tokens
from tests.support.scripted import DONE, chunk, error, says, usage, usage_chunk

pytestmark = pytest.mark.usefixtures("reloaded_gateway")

R1 = "vllm/deepseek-ai/DeepSeek-R1-Distill-Qwen-1.5B"
QWEN = "vllm/Qwen/Qwen3-8B"
THOUGHT = ["Two", " and", " two", ".\n"]
ANSWER = ["\n\n", "Four", ".", END]
OPENED, CLOSED = "<|assistant|><think>\n", "<|assistant|>"


def test_a_credible_count_of_the_engine_stands(upstream, through, stream):
    upstream.chat(says([{"reasoning": "a b c"}, {"content": "d"}], counts=usage(5, 9, 6)))
    assert through().chat(QWEN, stream=stream).count == (6, "upstream")


@pytest.mark.parametrize("theirs", [0, 99, None])
def test_a_count_that_cannot_be_right_gives_way_to_an_estimate(upstream, through, stream, theirs):
    upstream.chat(
        says(
            [{"reasoning": "one two three four"}, {"content": "the answer is four"}],
            counts=usage(5, 10, theirs),
        )
    )
    assert through().chat(QWEN, stream=stream).count == (4, "estimate")


@pytest.mark.parametrize("step", [1, 3])
@pytest.mark.parametrize("parser", [True, False])
@pytest.mark.parametrize(("prompt", "opener"), [(OPENED, []), (CLOSED, ["<think>"])])
def test_token_ids_count_exactly_and_are_not_shown(upstream, through, stream, prompt, opener, parser, step):
    tokens = Tokens()
    tokens.serve_routes(upstream, prompt)
    upstream.chat(
        tokens.generates([*opener, *THOUGHT, "</think>", *ANSWER], parser=parser, step=step, count=0)
    )

    reply = through().chat("vllm/unheard-of", stream=stream)

    assert (reply.thinking, reply.answer) == ("Two and two.\n", "\n\nFour.")
    assert reply.count == (4, "token_ids")
    assert b'token_ids":' not in reply.raw


def test_a_closer_that_the_thinking_quotes_is_counted_as_thinking(upstream, through, stream):
    tokens = Tokens()
    tokens.serve_routes(upstream, OPENED)
    upstream.chat(tokens.generates(["Not", " `", "</think>", "`", " yet.", "</think>", *ANSWER]))
    reply = through().chat(R1, stream=stream)
    assert (reply.thinking, reply.count) == ("Not `</think>` yet.", (5, "token_ids"))


def test_token_ids_stay_for_a_client_that_asked(upstream, through, stream):
    tokens, generated = Tokens(), [*THOUGHT, "</think>", *ANSWER]
    upstream.chat(tokens.generates(generated))
    reply = through().chat(R1, stream=stream, return_token_ids=True)
    assert [i for choice in reply.choices() for i in choice.get("token_ids", [])] == tokens.ids(generated)
    assert (reply.chunks or [reply.body])[0]["prompt_token_ids"] == [7] * 5


def test_a_marker_of_several_tokens_is_found_through_the_engine(upstream, through, stream):
    tokens = Tokens(markers=[END])
    tokens.serve_routes(upstream, OPENED)
    upstream.chat(tokens.generates(["Two", " and", " two", ".</", "think", ">F", "our", END], step=4))
    reply = through().chat(R1, stream=stream)
    assert (reply.thinking, reply.answer, reply.count) == ("Two and two.", "Four", (3, "token_ids"))


@pytest.mark.parametrize("parser", [True, False])
def test_without_the_markers_ids_a_stream_is_exact_only_token_by_token(upstream, through, parser):
    gateway, generated = through(), [*THOUGHT, "</think>", *ANSWER]
    upstream.chat(Tokens().generates(generated, parser=parser))
    assert gateway.chat(R1, stream=True).count == (4, "token_ids")
    upstream.chat(Tokens().generates(generated, parser=parser, step=3))
    assert gateway.chat(R1, stream=True).count[1] == "estimate"


@pytest.mark.parametrize("routes", [True, False])
def test_the_answer_after_an_empty_block_that_the_engine_removed_is_not_thinking(upstream, through, routes):
    tokens = Tokens()
    if routes:
        tokens.serve_routes(upstream, OPENED)
    upstream.chat(tokens.generates(["</think>", *ANSWER], parser=True, count=0))
    reply = through().chat(R1, stream=True)
    assert (reply.thinking, reply.answer) == ("", "\n\nFour.")
    assert "thinkwire" not in reply.body


@pytest.fixture
def tokenizer(tmp_path):
    """The ids of `Tokens`, in a real tokenizer file."""
    tokens = Tokens()
    tokens.ids([*THOUGHT, *ANSWER])
    vocabulary = {text: number for number, text in enumerate(tokens.texts)}
    real = Tokenizer(models.WordPiece(vocabulary, unk_token=END, continuing_subword_prefix=""))
    real.decoder = decoders.Fuse()
    real.save(str(tmp_path / "tokenizer.json"))
    return tokens, str(tmp_path)


@pytest.mark.parametrize("parser", ["minimax_m2", "minimax_m2_append_think"])
@pytest.mark.parametrize(
    ("rest", "finish"), [(["</think>", "Four", "</think>", END], "stop"), ([], "length")]
)
def test_minimax_counts_up_to_the_first_closer(upstream, through, stream, tokenizer, parser, rest, finish):
    tokens, path = tokenizer
    upstream.chat(tokens.generates([*THOUGHT, *rest], finish=finish, step=3))

    reply = through(reasoning_parser=parser, tokenizer=path).chat("vllm/m", stream=stream)

    assert reply.count == (4, "token_ids")
    assert reply.ended == ("model" if rest else "length")
    if parser == "minimax_m2":
        assert (reply.thinking, reply.answer) == ("Two and two.\n", "".join(rest[1:-1]))
    else:
        assert (reply.thinking, reply.answer) == ("", "<think>Two and two.\n" + "".join(rest[:-1]))


def test_a_tokenizer_counts_where_there_are_no_ids(upstream, through, stream, tokenizer):
    upstream.chat(says([{"reasoning": "Two and two.\n"}, {"content": "Four"}], counts=usage(5, 30)))
    assert through("other", tokenizer=tokenizer[1]).chat("other/m", stream=stream).count == (4, "tokenizer")


def running(*steps):
    """As llama.cpp streams: each step is a choice, a delta and the choice's tokens so far."""
    return [
        chunk(delta, index=index, top={"timings": {"predicted_n": total}}) for index, delta, total in steps
    ]


def test_each_choice_is_counted_and_the_counts_are_summed(upstream, through, stream):
    think, answer = {"reasoning_content": "x"}, {"content": "y"}
    steps = running((0, think, 1), (1, think, 1), (1, think, 4), (0, answer, 3), (1, answer, 6))
    ends = [
        chunk(finish="stop"),
        usage_chunk(usage(5, 4)),
        chunk(finish="stop", index=1),
        usage_chunk(usage(5, 7)),
    ]
    upstream.chat([*steps, *ends, DONE])

    reply = through("llamacpp").chat("llamacpp/m", stream=stream, n=2)

    assert reply.count == (5, "stream")
    assert reply.usage["completion_tokens"] == 11
    assert [one["reasoning_tokens"] for one in reply.body["thinkwire"]["choices"]] == [1, 4]
    assert (reply.text("reasoning", 0), reply.text("reasoning", 1)) == ("x", "xx")
    assert b"predicted_n" not in reply.raw


def logprobs(key, text, *tokens):
    entries = [{"token": token, "logprob": -1.0} for token in tokens or [text]]
    return chunk({key: text}, logprobs={"content": entries})


@pytest.mark.parametrize(
    ("thinking", "completion", "count"),
    [
        ([("a",), (" b",)], 6, (2, "stream")),
        # Two tokens more were swallowed, and one of them may be a newline inside the block.
        ([("a",), (" b",)], 8, (2, "estimate")),
        # The token "<" was held back as a possible marker, and its entry was dropped.
        ([("a",), ("< b", " b")], 7, (4, "estimate")),
    ],
)
def test_ollamas_logprobs_are_exact_only_if_they_are_all_there(
    upstream, through, thinking, completion, count
):
    steps = [*(logprobs("reasoning", *step) for step in thinking), logprobs("content", "c")]
    upstream.chat([*steps, chunk(finish="stop"), usage_chunk(usage(5, completion)), DONE])
    reply = through("ollama").chat("ollama/qwen3:4b")
    assert reply.count == count
    assert reply.choices()[0]["logprobs"] is None


@pytest.mark.parametrize(("completion", "source"), [(6, "stream"), (7, "estimate")])
def test_whitespace_that_ollama_swallowed_in_an_opened_block_makes_an_estimate(
    upstream, through, completion, source
):
    # Ollama always swallows the closer, the blank line after it and the end of the turn.
    steps = [logprobs("reasoning", "a"), logprobs("reasoning", " b"), logprobs("content", "c")]
    upstream.chat([*steps, chunk(finish="stop"), usage_chunk(usage(5, completion)), DONE])
    assert through("ollama", opened=True).chat("ollama/deepseek-r1:8b").count == (2, source)


@pytest.mark.parametrize(("model", "source"), [("Qwen3-8B", "stream"), ("GLM-4.5", "estimate")])
def test_whitespace_that_may_stand_before_the_opener_makes_an_estimate(upstream, through, model, source):
    upstream.routes["/props"] = {"default_generation_settings": {}, "chat_template": "", "build_info": "b1"}
    upstream.routes["/tokenize"] = lambda body: {"tokens": [len(body["content"])]}
    # Two tokens come before the first text: the opener, and a newline on one side of it.
    texts = {3: {"reasoning_content": "a"}, 4: {"reasoning_content": " b"}, 6: {"content": "c"}}
    steps = [chunk(delta, top={"timings": {"predicted_n": total}}) for total, delta in texts.items()]
    upstream.chat([*steps, chunk(finish="stop"), usage_chunk(usage(5, 7)), DONE])
    assert through("llamacpp").chat(f"llamacpp/{model}").count == (3, source)


def test_no_usage_chunk_goes_to_a_client_that_did_not_ask(upstream, through):
    upstream.chat(says([{"reasoning": "a"}, {"content": "b"}], counts=usage(5, 4)))
    reply = through().chat(QWEN, stream=True, stream_options=None)
    assert all(chunk["choices"] and "usage" not in chunk for chunk in reply.chunks)


def test_a_field_of_ours_that_the_server_refuses_is_left_out_from_then_on(upstream, through):
    answer = says([{"reasoning": "a"}, {"content": "b"}], counts=usage(5, 4))
    upstream.chat(
        lambda body: (
            error(400, "Extra input: return_token_ids") if "return_token_ids" in body else answer(body)
        )
    )
    gateway = through()
    assert [gateway.chat(QWEN).answer for _ in range(2)] == ["b", "b"]
    assert ["return_token_ids" in body for body in upstream.sent] == [True, True, False, False]
    assert upstream.sent[1]["messages"] == [{"role": "user", "content": "Hi"}]


def test_an_unstreamed_reply_has_llama_stacks_metrics(upstream, through):
    upstream.chat(says([{"reasoning": "a"}, {"content": "b"}], counts=usage(5, 9, 6)))
    metrics = through().chat(QWEN, headers={"traceparent": f"00-{'a' * 32}-{'b' * 16}-01"}).body["metrics"]
    assert {one["metric"]: one["value"] for one in metrics} == {
        "prompt_tokens": 5,
        "completion_tokens": 9,
        "total_tokens": 14,
        "reasoning_tokens": 6,
    }
    assert set(metrics[0]) == {
        "trace_id",
        "span_id",
        "timestamp",
        "attributes",
        "type",
        "metric",
        "value",
        "unit",
    }
    assert (metrics[0]["trace_id"], metrics[0]["attributes"]) == (
        "a" * 32,
        {"model_id": QWEN, "provider_id": "vllm"},
    )
    assert "metrics" not in through(metrics_in_reply=False).chat(QWEN).body
