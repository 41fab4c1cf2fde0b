import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.programs import free_port
from tests.support.think_model import stock_folder
from thinkwire.core.errors import ThinkwireError
from thinkwire.upstreams.embedded.weights import STAND_IN, find_weights


def lose_the_network(monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{free_port()}")


def test_the_default_is_qwen3_and_a_second_start_asks_the_hub_nothing(hub, capfd):
    hub.repos["Qwen/Qwen3-0.6B-GGUF"] = {"Qwen3-0.6B-Q8_0.gguf": b"weights"}
    weights = find_weights(None)
    assert (weights.name, weights.two_phase) == ("Qwen/Qwen3-0.6B-GGUF", False)
    assert weights.path.read_bytes() == b"weights"
    hub.requests.clear()
    assert find_weights(None) == weights
    assert hub.requests == []
    assert STAND_IN not in capfd.readouterr().err


def test_a_refused_default_falls_back_in_one_line_and_then_works_offline(hub, capfd, monkeypatch):
    hub.repos[STAND_IN] = {file.name: file.read_bytes() for file in stock_folder().iterdir()}
    weights = find_weights(None)
    assert (weights.name, weights.two_phase) == (STAND_IN, True)
    with weights.path.open("rb") as file:
        assert file.read(4) == b"GGUF"
    [line] = capfd.readouterr().err.splitlines()
    assert "Qwen3-0.6B" in line and "403" in line and STAND_IN in line

    lose_the_network(monkeypatch)
    assert find_weights(None) == weights
    [line] = capfd.readouterr().err.splitlines()
    assert "the download failed" in line
    assert find_weights(STAND_IN) == weights


def test_a_named_model_never_falls_back(hub):
    with pytest.raises(ThinkwireError, match=r"Cannot get Qwen/Qwen3-0\.6B-GGUF: the hub answered 403"):
        find_weights("Qwen/Qwen3-0.6B-GGUF")
    assert not any("SmolLM2" in path for path in hub.requests)


QUANTS = ["m-Q4_K_M.gguf", "m-Q8_0.gguf", "m-BF16.gguf", "mmproj-F16.gguf"]
SHARDS = ["F16/m-F16-00001-of-00002.gguf", "F16/m-F16-00002-of-00002.gguf"]


@pytest.mark.parametrize(
    ("name", "files"),
    [("org/m", ["m-Q4_K_M.gguf"]), ("org/m:f16", SHARDS), ("org/m/m-BF16.gguf", ["m-BF16.gguf"])],
)
def test_a_hub_name_downloads_just_its_files(hub, tmp_path, name, files):
    hub.repos["org/m"] = {file: file.encode() for file in QUANTS + SHARDS}
    assert find_weights(name).path.read_text() == files[0]
    assert sorted(path.read_text() for path in (tmp_path / "hf").rglob("*.gguf")) == files


def test_an_unknown_quantization_lists_those_that_there_are(hub):
    hub.repos["org/m"] = dict.fromkeys(QUANTS, b"weights")
    with pytest.raises(ThinkwireError, match=r"m-BF16\.gguf, m-Q4_K_M\.gguf, m-Q8_0\.gguf\.$"):
        find_weights("org/m:Q2_K")


def test_the_hugging_face_cache_serves_a_new_home_offline(hub, home, monkeypatch):
    hub.repos["org/m"] = {"m.gguf": b"weights"}
    weights = find_weights("org/m")
    shutil.rmtree(home)
    lose_the_network(monkeypatch)
    assert find_weights("org/m") == weights


def test_another_architecture_is_refused_before_its_weights_are_downloaded(hub):
    hub.repos["org/m"] = {"config.json": b'{"model_type": "qwen3"}', "model.safetensors": b"large"}
    with pytest.raises(ThinkwireError, match=r"'qwen3'.*Give a GGUF"):
        find_weights("org/m")
    assert not any("safetensors" in path for path in hub.requests)


def test_two_starts_at_once_share_one_conversion_of_a_folder(checkpoint, home):
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(find_weights, [str(checkpoint)] * 2)
    assert first == second
    assert (first.name, first.two_phase) == ("my-model", False)
    assert list((home / "models").iterdir()) == [first.path]
    written = first.path.stat().st_mtime_ns
    assert find_weights(str(checkpoint)).path.stat().st_mtime_ns == written


@pytest.mark.parametrize(
    "name", ["", "qwen", "./org/m", "models/m.gguf", "/no/such/m.gguf", "~nobody-here/m"]
)
def test_a_wrong_path_is_not_taken_for_a_hub_name(hub, name):
    with pytest.raises(ThinkwireError, match="There is no file or folder"):
        find_weights(name)
