import gc
import itertools
import os
import signal
import sys
from contextlib import ExitStack

import hypothesis
import pytest

from tests.support.gateway import gateway
from tests.support.reloaded import ReloadedGateway
from tests.support.scripted import scripted

# A run that a shell started in the background ignores SIGINT, and so would the programs that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Likewise SIGHUP, under nohup.
signal.signal(signal.SIGHUP, signal.SIG_DFL)
# Many tests start a Python, and each would compile all that it imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# Importing numpy would start a busy thread for each core.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

hypothesis.settings.register_profile(
    "seeded",
    max_examples=int(os.environ.get("THINKWIRE_TEST_EXAMPLES", 40)),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


def pytest_xdist_auto_num_workers(config):
    """Only the default run is shared out unasked, since each process would start its own engines.

    There is one process more than cores, since the tests wait for a quarter of their time.
    """
    chosen = (
        config.args_source is pytest.Config.ArgsSource.ARGS or "not engines" not in config.option.markexpr
    )
    return 0 if chosen else min((os.cpu_count() or 1) + 1, 6)


def pytest_collection():
    gc.disable()  # Importing makes many objects and little garbage.


def pytest_collection_finish():
    gc.freeze()  # Else each full collection walks the SDKs and every test.
    gc.set_threshold(20_000)
    gc.enable()


@pytest.fixture(scope="session")
def new_homes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("homes")
    return (folder / str(number) for number in itertools.count())


@pytest.fixture(autouse=True)
def own_home(new_homes, monkeypatch):
    """A home that does not exist yet. `tmp_path` would list every earlier test's folder to name its own."""
    home = next(new_homes)
    monkeypatch.setenv("THINKWIRE_HOME", str(home))
    return home


@pytest.fixture
def upstream():
    with scripted() as server:
        yield server


@pytest.fixture(scope="module")
def reloaded_gateway(tmp_path_factory):
    """In a module that uses this fixture, `through` reloads one gateway in place of starting many."""
    with ExitStack() as stack:
        yield ReloadedGateway(stack, tmp_path_factory.mktemp("reloaded") / "home")


@pytest.fixture
def through(upstream, own_home, request):
    """Gives a gateway in front of the scripted upstream, which gets the given name.

    A test that has put something in its home always gets a gateway that starts there.
    """
    with ExitStack() as stack:

        def start(name="vllm", table=None, **settings):
            reloads = "reloaded_gateway" in request.fixturenames and not own_home.exists()
            begin = request.getfixturevalue("reloaded_gateway").serving if reloads else gateway
            return stack.enter_context(begin({name: {"url": upstream.url} | (table or {})}, **settings))

        yield start


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param
