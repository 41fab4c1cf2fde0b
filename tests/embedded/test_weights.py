import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

import pytest

from tests.support.programs import free_port
from tests.support.tiny_model import change
from thinkwire.core.errors import ThinkwireError
from thinkwire.embedded.children import Children
from thinkwire.embedded.progress import Progress
from thinkwire.embedded.weights import find as module
from thinkwire.embedded.weights.disk import check_room
from thinkwire.embedded.weights.find import STAND_IN, find_sources

SMOLLM3 = "HuggingFaceTB/SmolLM3-3B"


def find_weights(model, report=lambda name, progress: None):
    return module.find_weights(find_sources(model), Children(), report)


def files_of(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def free_bytes(folder):
    return shutil.disk_usage(folder).free


def lose_the_network(monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{free_port()}")


def test_the_default_is_qwen3_and_a_second_start_asks_the_hub_nothing(hub, caplog):
    hub.repos["Qwen/Qwen3-0.6B-GGUF"] = {"Qwen3-0.6B-Q8_0.gguf": b"weights"}
    weights = find_weights(None)
    assert weights.name == "Qwen/Qwen3-0.6B-GGUF"
    assert weights.path.read_bytes() == b"weights"
    hub.requests.clear()
    assert find_weights(None) == weights
    assert hub.requests == []
    assert caplog.messages == []


def test_smollm3_is_next_and_then_works_offline(hub, tiny, caplog, monkeypatch):
    hub.repos[SMOLLM3] = hub.repos[STAND_IN] = files_of(tiny("smollm3"))
    weights = find_weights(None)
    assert weights.name == SMOLLM3
    with weights.path.open("rb") as file:
        assert file.read(4) == b"GGUF"
    [line] = caplog.messages
    assert "Qwen3-0.6B" in line and "403" in line and line.endswith(f"Trying {SMOLLM3}.")

    lose_the_network(monkeypatch)
    assert find_weights(None) == weights
    assert "the download failed" in caplog.messages[1]
    assert find_weights(SMOLLM3) == weights


def test_the_stand_in_is_the_last_resort(hub, tiny, caplog):
    hub.repos[STAND_IN] = files_of(tiny("llama"))
    weights = find_weights(None)
    assert weights.name == STAND_IN
    assert SMOLLM3 in caplog.messages[1] and "not trained to reason" in caplog.messages[1]


def test_a_default_that_would_not_fit_is_not_downloaded(hub, tiny, caplog, tmp_path):
    hub.repos[STAND_IN], hub.repos[SMOLLM3] = files_of(tiny("llama")), files_of(tiny("smollm3"))
    hub.sizes[f"/{SMOLLM3}/resolve/main/model.safetensors"] = 2 * free_bytes(tmp_path)
    assert find_weights(None).name == STAND_IN
    assert re.search(rf"Cannot get {SMOLLM3}: it needs [\d.]+ GB in .* is free", caplog.messages[1])
    assert not any(SMOLLM3 in path and "safetensors" in path for path in hub.downloads)


def test_a_conversion_that_would_not_fit_is_refused_before_the_download(hub, tiny, tmp_path, home):
    folder = tiny("llama")
    change(folder / "config.json", intermediate_size=free_bytes(tmp_path))
    hub.repos["org/m"] = files_of(folder)
    for model in ("org/m", str(folder)):
        with pytest.raises(ThinkwireError, match=f"it needs .* {home / 'models'}, and .* is free"):
            find_weights(model)
    assert not any("safetensors" in path for path in hub.downloads)


def test_a_download_and_its_conversion_share_the_room_of_one_disk(tmp_path):
    most = free_bytes(tmp_path) * 2 // 3
    check_room({tmp_path / "hub": most, tmp_path / "models": 0})
    with pytest.raises(ThinkwireError, match=r"hub and .*models, and"):
        check_room({tmp_path / "hub": most, tmp_path / "models": most})


def test_progress_runs_through_the_download_and_the_conversion_once(hub, tiny):
    files = hub.repos["org/m"] = files_of(tiny("granite"))
    seen = []
    for _ in range(2):
        find_weights("org/m", lambda name, progress: seen.append(progress))
    downloading, converting = (list(group) for _, group in groupby(seen, lambda progress: progress.phase))
    size = len(files["model.safetensors"])
    assert (downloading[0], downloading[-1]) == tuple(Progress("downloading", n, size) for n in (0, size))
    done = [progress.done for progress in converting]
    assert done == sorted(set(done)) and done[0] == 0 and done[-1] == converting[0].total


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


@pytest.mark.model
def test_two_starts_at_once_share_one_conversion_of_a_folder(checkpoint, home):
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(find_weights, [str(checkpoint)] * 2)
    assert first == second
    assert first.name == "my-model"
    assert list((home / "models").iterdir()) == [first.path]
    written = first.path.stat().st_mtime_ns
    assert find_weights(str(checkpoint)).path.stat().st_mtime_ns == written


@pytest.mark.parametrize(
    "name", ["", "qwen", "./org/m", "models/m.gguf", "/no/such/m.gguf", "~nobody-here/m"]
)
def test_a_wrong_path_is_not_taken_for_a_hub_name(hub, name):
    with pytest.raises(ThinkwireError, match="There is no file or folder"):
        find_weights(name)
