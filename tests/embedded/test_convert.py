import json

import gguf
import pytest
from tokenizers import Tokenizer

from tests.support.embedded import run_engine
from tests.support.engines import call
from tests.support.think_model import stock_folder
from tests.support.tiny_model import KINDS, TEXTS, change
from thinkwire.core.errors import ThinkwireError
from thinkwire.embedded.weights.convert import convert, converted_size


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("converted")
    convert(stock_folder(), folder / "smol.gguf")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("THINKWIRE_HOME", str(folder))
        with run_engine(str(folder / "smol.gguf"), context=512, threads=1) as engine:
            yield engine
    (folder / "smol.gguf").unlink()


def replace(file, content):
    file.unlink()
    file.write_bytes(content)


@pytest.mark.model
def test_the_converted_model_answers_rightly(converted):
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    reply = call(
        converted, "/v1/chat/completions", {"messages": messages, "temperature": 0, "max_tokens": 100}
    )
    assert "Paris" in reply["choices"][0]["message"]["content"]
    assert reply["choices"][0]["finish_reason"] == "stop"


def assert_same_ids(engine, folder):
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    encoder = tokenizer if hasattr(tokenizer, "encode") else tokenizer.compile()
    for text in TEXTS:
        assert call(engine, "/tokenize", {"content": text})["tokens"] == list(encoder.encode(text).ids), text


@pytest.mark.model
def test_token_ids_equal_those_of_the_original_tokenizer(converted):
    assert_same_ids(converted, stock_folder())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.model
def test_each_architecture_runs_with_its_tokenizer_and_its_sampling(tiny, kind):
    folder = tiny(kind)
    (folder / "generation_config.json").write_text('{"temperature": 0.5, "top_k": 7, "top_p": null}')
    with run_engine(str(folder), context=256, threads=1) as engine:
        assert_same_ids(engine, folder)
        used = call(engine, "/props")["default_generation_settings"]["params"]
        assert (used["temperature"], used["top_k"]) == (0.5, 7)
        assert call(engine, "/completion", {"prompt": "x", "n_predict": 0})["tokens_evaluated"] == 1


def test_granites_multipliers_are_kept(tiny, tmp_path):
    convert(tiny("granite"), tmp_path / "out.gguf")
    fields = gguf.GGUFReader(tmp_path / "out.gguf").fields
    keys = ("attention.scale", "embedding_scale", "residual_scale", "logit_scale")
    assert [fields[f"granite.{key}"].contents() for key in keys] == [0.125, 12, 0.25, 8]


@pytest.mark.parametrize(("four_bits_from", "layers"), [(10**9, "Q8_0"), (1, "Q4_0")])
def test_the_size_decides_the_quantization_and_is_known_beforehand(
    tiny, tmp_path, monkeypatch, four_bits_from, layers
):
    monkeypatch.setattr("thinkwire.embedded.weights.convert._FOUR_BITS_FROM", four_bits_from)
    folder = tiny("smollm3")
    convert(folder, tmp_path / "out.gguf")
    matrices = [one for one in gguf.GGUFReader(tmp_path / "out.gguf").tensors if len(one.shape) == 2]
    kinds = {(one.name.partition(".")[0], one.tensor_type.name) for one in matrices}
    assert kinds == {("token_embd", "Q8_0"), ("blk", layers)}
    assert converted_size(folder) == sum(one.n_bytes for one in matrices)


def test_smollm3_with_other_layers_without_rope_is_refused(tiny):
    change((folder := tiny("smollm3")) / "config.json", no_rope_layer_interval=2)
    with pytest.raises(ThinkwireError, match="its no_rope_layer_interval is not supported"):
        converted_size(folder)


@pytest.mark.parametrize(
    ("file", "changes", "cause"),
    [
        ("config.json", {"model_type": "qwen3"}, "its architecture is 'qwen3'"),
        ("config.json", {"rope_scaling": {"rope_type": "llama3"}}, "its rope_scaling is not supported"),
        ("config.json", {"rope_parameters": {"rope_type": "yarn"}}, "its rope_type is not supported"),
        ("config.json", {"attention_bias": True}, "its attention_bias is not supported"),
        ("config.json", {"eos_token_id": [0, 2]}, "its eos_token_id is not one token"),
        ("tokenizer.json", {"pre_tokenizer": {"type": "Metaspace"}}, "its tokenizer is not"),
    ],
)
@pytest.mark.model
def test_what_would_convert_wrongly_is_refused(checkpoint, tmp_path, file, changes, cause):
    changed = json.loads((checkpoint / file).read_bytes()) | changes
    replace(checkpoint / file, json.dumps(changed).encode())
    with pytest.raises(ThinkwireError, match=f"{cause}.*Give a GGUF"):
        convert(checkpoint, tmp_path / "out.gguf")


@pytest.mark.parametrize(
    ("file", "size", "cause"),
    [
        ("config.json", 50, "config.json is not JSON"),
        ("model.safetensors", 4, "model.safetensors is not a safetensors file"),
        ("model.safetensors", 100_000, "model.safetensors is cut short"),
    ],
)
@pytest.mark.model
def test_a_cut_file_is_named(checkpoint, tmp_path, file, size, cause):
    with (checkpoint / file).open("rb") as whole:
        replace(checkpoint / file, whole.read(size))
    with pytest.raises(ThinkwireError, match=cause):
        convert(checkpoint, tmp_path / "out.gguf")
