import gguf
import pytest

from tests.support.think_model import think_model
from thinkwire.config.settings import EmbeddedSettings, Settings
from thinkwire.core.options import ModelOptions
from thinkwire.embedded.configured import embedded_engine
from thinkwire.embedded.memory import fitting_context
from thinkwire.pipeline.router import Router

GIB = 2**30
KV_HEADS = "attention.head_count_kv"
V1, V2 = {"proc/self/cgroup": "5:cpu:/x\n4:memory:/a/b\n"}, {"proc/self/cgroup": "0::/a/b\n"}


def weights(path, size, trained=2**20, **shape):
    """By default a token takes 128 KiB, so that each GiB holds 8,192."""
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_token_list(["a", "b"])
    usual = {"block_count": 32, "embedding_length": 4096, "attention.head_count": 32, KV_HEADS: 8}
    for key, value in (usual | {"context_length": trained} | shape).items():
        (writer.add_array if isinstance(value, list) else writer.add_uint32)(f"llama.{key}", value)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    with path.open("r+b") as file:
        file.truncate(size)
    return path


@pytest.mark.parametrize(
    ("total", "files", "spare"),
    [
        (18, {}, 8),
        (512, {}, 16),
        (1, {}, 1),
        (18, {"proc/meminfo": f"MemFree: 1 kB\nMemAvailable:    {6 * 2**20} kB\n"}, 3),
        (18, V2 | {"sys/fs/cgroup/a/b/memory.max": "max\n", "sys/fs/cgroup/a/memory.max": f"{6 * GIB}\n"}, 2),
        (18, V1 | {"sys/fs/cgroup/memory/memory.limit_in_bytes": f"{8 * GIB}\n"}, 3),
        (18, V1 | {"sys/fs/cgroup/memory/a/b/memory.limit_in_bytes": "9223372036854771712\n"}, 8),
    ],
)
def test_the_context_gets_half_of_what_the_weights_leave(tmp_path, total, files, spare):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert fitting_context(weights(tmp_path / "m[1].gguf", 2 * GIB), total * GIB, tmp_path) == spare * 8192


def test_every_shard_of_the_weights_counts(tmp_path):
    first, _ = (weights(tmp_path / f"m-0000{number}-of-00002.gguf", GIB) for number in (1, 2))
    assert fitting_context(first, 18 * GIB, tmp_path) == 8 * 8192


@pytest.mark.parametrize(
    ("shape", "tokens"),
    [
        ({"trained": 2048}, 2048),
        ({"attention.key_length": 256, "attention.value_length": 256}, 32768),
        ({KV_HEADS: [8, 0] * 16}, 131072),
        ({"full_attention_interval": 4}, 262144),
        ({"attention.head_count": 0, KV_HEADS: 0}, 2**20),
    ],
)
def test_the_models_shape_decides_how_many_tokens_that_is(tmp_path, shape, tokens):
    assert fitting_context(weights(tmp_path / "m.gguf", 2 * GIB, **shape), 18 * GIB, tmp_path) == tokens


@pytest.mark.parametrize("size", [0, 20, 100])
def test_a_damaged_file_is_left_for_the_engine_to_report(tmp_path, size):
    assert fitting_context(weights(tmp_path / "m.gguf", size), 18 * GIB, tmp_path) == 8192


@pytest.mark.model
@pytest.mark.parametrize(("context", "window"), [(None, 512), (256, 256)])
async def test_the_gateway_states_the_window_that_the_engine_runs_with(context, window):
    embedded = EmbeddedSettings(model=str(think_model().gguf), context=context, threads=1)
    settings = Settings(embedded=embedded, models={"embedded/*": ModelOptions(context_window=512)})
    with embedded_engine(settings) as engine:
        router = Router(settings, engine, {})
        profile = (await router.model("default")).profile
        await router.close()
    assert profile.context_window == profile.facts.context_window == window
