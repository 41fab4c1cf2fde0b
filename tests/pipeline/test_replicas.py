import asyncio
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from tests.support.gateway import HELLO, gateway
from tests.support.scripted import HANG, chunk, error, says, scripted
from tests.support.thinker import thinker
from tests.support.waiting import eventually
from thinkwire.config.settings import Settings
from thinkwire.config.validate import Server, resolve_upstreams
from thinkwire.core.errors import ApiError, ConfigError
from thinkwire.profiles.dialect_table import DialectTable
from thinkwire.upstreams.http.replicas import Affinity, Replica, Replicas
from thinkwire.upstreams.http.slots import Slots

YES = says([{"content": "Yes"}])


def weighing(*weights):
    return Replicas([Replica(Server("http://gpu/v1", {}, weight)) for weight in weights], 10)


@pytest.mark.parametrize("continues", [False, True])
def test_idle_replicas_share_conversations_by_weight(continues):
    replicas = weighing(6, 3, 1, 0)
    shares = Counter(replicas.order(Affinity(key, continues))[0] for key in range(4000))
    assert [round(shares[one] / 400) for one in replicas.all] == [6, 3, 1, 0]


def test_open_requests_are_shared_by_weight_and_a_standby_serves_while_the_others_rest():
    replicas = weighing(3, 1, 0)
    for key in range(40):
        replicas.order(Affinity(key, continues=False))[0].load += 1
    assert [one.load for one in replicas.all] == [30, 10, 0]
    for one in replicas.all[:2]:
        replicas.cool_down(one)
    assert replicas.order(None)[0] is replicas.all[2]


def test_each_replica_has_its_own_key_headers_and_name_for_the_model(upstream):
    upstream.lists("eu-4", "other")
    upstream.chat(YES)
    upstream.routes["/v1/embeddings"] = {"data": [], "model": "theirs"}
    replicas = [
        {"models": {"m": "eu-4"}},
        {"api_key": "us", "headers": {"X-At": "us"}, "models": {"m": "us-4"}},
    ]
    table = {"url": upstream.url, "api_key": "eu", "headers": {"X-At": "any"}, "replicas": replicas}
    with gateway({"vllm": table}) as client:
        assert [one["id"] for one in client.send("/v1/models").body["data"]] == ["vllm/m", "vllm/other"]
        for at in range(20):
            assert client.chat("m", f"Topic {at}").answer == "Yes"
        assert client.send("/v1/embeddings", {"model": "m", "input": "a"}).body["model"] == "m"
    pairs = zip(upstream.sent, upstream.headers, strict=True)
    seen = {(body["model"], headers["Authorization"], headers["X-At"]) for body, headers in pairs}
    assert seen == {("eu-4", "Bearer eu", "any"), ("us-4", "Bearer us", "us")}


def test_a_refused_key_is_passed_over_and_no_key_is_quoted(upstream):
    def script(body):
        key = upstream.headers[-1]["Authorization"]
        return YES(body) if key in valid else error(401, f"{key} is revoked")

    valid = {"Bearer second-key"}
    upstream.chat(script)
    table = {"url": upstream.url, "replicas": [{"api_key": "first-key"}, {"api_key": "second-key"}]}
    with gateway({"vllm": table}, limits={"retries": 2}) as client:
        assert {client.chat("vllm/m", f"Topic {at}").status for at in range(10)} == {200}
        valid.clear()
        upstream.sent.clear()
        reply = client.chat("vllm/m")
    assert (reply.status, reply.error["message"], len(upstream.sent)) == (
        401,
        "Bearer [secret] is revoked",
        2,
    )


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        ({"url": "http://a", "replicas": [{"url": "http://b"}]}, "for those that have none"),
        ({"url": ["http://a", "http://b"], "replicas": [{}]}, "can only be one"),
        ({"replicas": [{"url": "http://a"}, {"weight": 2}]}, "needs a URL"),
        ({"url": "http://a", "max_requests": 1}, "2 workers share"),
    ],
)
def test_replicas_that_cannot_work_are_refused(table, problem):
    settings = msgspec.convert({"workers": 2, "upstreams": {"own": table}}, Settings)
    with pytest.raises(ConfigError, match=problem):
        resolve_upstreams(settings, DialectTable({}))


def test_no_more_than_max_requests_are_open_and_the_rest_wait(upstream):
    now, most = [0], [0]

    async def script(body):
        now[0] += 1
        most[0] = max(most[0], now[0])
        await asyncio.sleep(0.03)
        now[0] -= 1
        return YES(body)

    upstream.chat(script)
    upstream.routes["/v1/completions"] = script
    paths = ["/v1/chat/completions", "/v1/completions"] * 5
    with (
        gateway({"vllm": {"url": upstream.url, "max_requests": 2}}) as client,
        ThreadPoolExecutor(10) as pool,
    ):
        replies = list(
            pool.map(lambda path: client.send(path, {"model": "vllm/m", "messages": HELLO}), paths)
        )
    assert ({reply.status for reply in replies}, most) == ({200}, [2])


def test_a_wait_that_runs_out_falls_back_or_is_refused_and_a_client_that_leaves_frees_its_slot(upstream):
    upstream.chat([chunk({"content": "Well"}), HANG])
    full = {"url": upstream.url, "max_requests": 1, "queue_seconds": 0.05}
    with scripted() as spare:
        spare.chat(YES)
        with gateway(
            {"vllm": full, "spare": spare.url}, models={"vllm/n": {"fallbacks": ["spare/n"]}}
        ) as client:
            with client.streaming():
                refused, moved = client.chat("vllm/m"), client.chat("vllm/n")
            assert upstream.left.wait(5)
            upstream.chat(YES)
            eventually(lambda: client.chat("vllm/m").status == 200)
    assert (refused.status, refused.error["code"], refused.headers["Retry-After"]) == (
        503,
        "upstream_busy",
        "1",
    )
    assert (moved.answer, moved.headers["thinkwire-fallback"]) == ("Yes", "spare/n")


def test_the_answer_after_a_cut_does_not_queue_again(upstream):
    upstream.chat(thinker())
    begin = threading.Barrier(4)

    def ask(at):
        begin.wait()
        return client.chat("vllm/DeepSeek-R1", f"Topic {at}", thinking_token_budget=3).status

    with gateway({"vllm": {"url": upstream.url, "max_requests": 1}}) as client, ThreadPoolExecutor(4) as pool:
        assert set(pool.map(ask, range(4))) == {200}
    topics = [body["messages"][0]["content"] for body in upstream.sent]
    assert topics[::2] == topics[1::2]


async def test_slots_go_in_order_skip_who_left_and_count_across_a_reload():
    slots, served = Slots("vllm", 1, 5), []

    async def ask(name):
        async with slots:
            served.append(name)

    async with slots:
        tasks = [asyncio.create_task(ask(name)) for name in "abcd"]
        await asyncio.sleep(0)
        tasks[1].cancel()
    tasks[0].cancel()  # Its turn has come, and it has not woken yet.
    await asyncio.wait(tasks)
    assert served == ["c", "d"]
    async with slots:
        with pytest.raises(ApiError, match="busy"):
            await slots.resized(Slots("vllm", 1, 0)).__aenter__()
        async with slots.resized(Slots("vllm", 2, 0)):
            pass
