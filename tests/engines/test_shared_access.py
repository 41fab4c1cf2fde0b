"""Two gateways on one real PostgreSQL and one real Valkey."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from tests.support import services
from tests.support.keys import keys, new_key
from tests.support.scripted import says, usage
from tests.support.thinker import thinker
from tests.support.waiting import eventually

pytestmark = pytest.mark.engines

M = "vllm/DeepSeek-R1"
NAMES = (f"key-{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def postgres():
    with services.postgres() as service:
        yield service


@pytest.fixture(scope="module")
def valkey():
    with services.valkey() as service:
        yield service


@pytest.fixture
def config(postgres, tmp_path):
    (tmp_path / "thinkwire.toml").write_text(f'database_url = "{postgres.url}"')
    return f"--config={tmp_path / 'thinkwire.toml'}"


@pytest.fixture
def key(config):
    return lambda *flags: new_key(next(NAMES), config, *flags)


@pytest.fixture
def pair(upstream, through, postgres, valkey, key, tmp_path, monkeypatch):
    upstream.chat(says([{"content": "Hi"}], counts=usage(30, 10)))
    key()
    gateways = []
    for name in "ab":
        monkeypatch.setenv("THINKWIRE_HOME", str(tmp_path / name))
        gateways.append(through(database_url=postgres.url, valkey_url=valkey.url, price={"output": 100_000}))
    return gateways


def statuses(gateways, key):
    return [gateway.chat(M, headers=key).status for gateway in gateways]


def answer_now_crosses(upstream, pair, owner, other):
    upstream.sent.clear()
    upstream.chat(thinker())
    with ThreadPoolExecutor() as pool:
        headers = owner | {"x-request-id": "job"}
        reply = pool.submit(pair[0].chat, M, headers=headers, reasoning={"max_seconds": 10})
        eventually(lambda: upstream.sent)
        told = [pair[1].send("/v1/thinking/job/stop", {}, key).status for key in (other, owner)]
    return (told, reply.result().ended, reply.result().answer) == ([404, 200], "request", "It is 4")


@contextmanager
def load(pair, key):
    """Yields the statuses, which grow while the block runs."""
    seen, done = [], threading.Event()

    def ask(gateway):
        while not done.wait(0.02):
            seen.append(gateway.chat(M, headers=key, stream=True).status)

    with ThreadPoolExecutor() as pool, ExitStack() as stack:
        for asking in [pool.submit(ask, gateway) for gateway in pair * 2]:
            stack.callback(asking.result)
        stack.callback(done.set)
        eventually(lambda: len(seen) > 10)
        yield seen


def test_each_limit_holds_across_both(pair, key):
    few = key("--rpm=3")
    with ThreadPoolExecutor(8) as pool:
        burst = pool.map(lambda gateway: gateway.chat(M, headers=few).status, pair * 10)
    assert sorted(burst) == [200] * 3 + [429] * 17
    for limited, status in ((key("--tpm=5"), 429), (key("--max-spend=1"), 402)):
        assert statuses(pair[:1], limited) == [200]
        # A body that is refused after admission uses nothing, so only the other's reply can stop this one.
        eventually(lambda: pair[1].send("/v1/chat/completions", {}, limited).status == status)  # noqa: B023


def test_a_revoked_key_stops_on_both(pair, config):
    ann = new_key("ann", config)
    assert statuses(pair, ann) == [200, 200]
    keys("revoke", "ann", config)
    eventually(lambda: statuses(pair, ann) == [401, 401])


def test_answer_now_crosses_for_the_owner_only(upstream, pair, key):
    assert answer_now_crosses(upstream, pair, key(), key())


@contextmanager
def killed(service):
    service.kill()
    try:
        yield
    finally:
        service.start()


@pytest.mark.parametrize("fault", [killed, services.Service.frozen], ids=["killed", "frozen"])
def test_without_valkey_each_counts_alone_and_no_request_fails(upstream, pair, valkey, key, caplog, fault):
    with load(pair, key("--rpm=1000000", "--tpm=1000000000")) as seen:
        with fault(valkey):
            eventually(lambda: caplog.text.count("Valkey is unavailable") == 2)
            assert statuses(pair * 2, key("--rpm=1")) == [200, 200, 429, 429]
            assert pair[0].send("/v1/thinking/job/stop", {}, key()).status == 404
            before = len(seen)
            eventually(lambda: len(seen) > before + 50)
        eventually(lambda: caplog.text.count("Valkey is back") == 2)
    assert set(seen) == {200}
    assert caplog.text.count("Valkey is unavailable") == 2 and services.PASSWORD not in caplog.text
    assert statuses(pair, key("--rpm=1")) == [200, 429]
    assert answer_now_crosses(upstream, pair, key(), key())


def test_without_postgres_known_keys_go_on_and_nothing_opens(pair, postgres, key, caplog):
    with load(pair, key()) as seen:
        with killed(postgres):
            eventually(lambda: caplog.text.count("keys cannot be read") == 2)
            assert statuses(pair, {}) + statuses(pair, {"x-api-key": "tw-unknown"}) == [401, 401, 503, 503]
        late = key()
        eventually(lambda: statuses(pair, late) == [200, 200])
    assert set(seen) == {200} and services.PASSWORD not in caplog.text
