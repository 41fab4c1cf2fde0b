import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from aiohttp import web

from tests.support.gateway import HELLO, gateway
from tests.support.programs import free_port
from tests.support.scripted import DONE, HANG_UP, RESET, chunk, error, says, scripted, usage
from tests.support.thinker import thinker
from tests.support.waiting import eventually

MODEL = "vllm/DeepSeek-R1"


@pytest.fixture
def replicas():
    with ExitStack() as stack:
        servers = [stack.enter_context(scripted()) for _ in range(3)]
        for number, server in enumerate(servers):
            server.lists("DeepSeek-R1")
            server.chat(says([{"reasoning": "hm"}, {"content": str(number)}]))
        yield servers


def in_front_of(*urls, **settings):
    return gateway({"vllm": {"url": list(urls)}}, **settings)


def test_new_conversations_go_to_the_least_loaded(replicas):
    for server in replicas:
        server.chat([chunk({"reasoning": "hm"}), 1, chunk({"content": "Yes"}, "stop"), DONE])
    with in_front_of(*(server.url for server in replicas)) as client, ThreadPoolExecutor(9) as pool:
        list(pool.map(lambda _: client.chat(MODEL, stream=True), range(9)))
    assert [len(server.sent) for server in replicas] == [3, 3, 3]


def test_a_conversation_stays_on_its_replica_on_any_gateway(replicas):
    urls, homes = [server.url for server in replicas], set()
    with in_front_of(*urls) as one, in_front_of(*urls) as other:
        for topic in range(20):
            question = [{"role": "user", "content": f"Topic {topic}"}]
            home = one.chat(MODEL, question).answer
            later = [*question, {"role": "assistant", "content": home}, *HELLO]
            assert [one.chat(MODEL, later).answer, other.chat(MODEL, later).answer] == [home, home]
            homes.add(home)
    assert len(homes) > 1


def test_the_second_call_of_a_cap_goes_where_the_first_did(replicas):
    for server in replicas:
        server.chat(thinker())
    with in_front_of(*(server.url for server in replicas)) as client, ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda at: client.chat(MODEL, f"Topic {at}", thinking_token_budget=3), range(12)))
    for server in replicas:
        topics = [body["messages"][0]["content"] for body in server.sent]
        assert all(topics.count(topic) == 2 for topic in topics)


def test_a_failing_replica_is_passed_over_rests_and_comes_back(replicas, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 1000)
    monkeypatch.setattr("thinkwire.upstreams.http.replicas.time", clock)
    good, bad, _ = replicas
    bad.chat(lambda body: error(503, "Busy"))
    down = f"http://127.0.0.1:{free_port()}"
    with in_front_of(good.url, bad.url, down, limits={"cooldown_seconds": 2}) as client:
        assert {client.chat(MODEL, f"Topic {at}").answer for at in range(30)} == {"0"}
        assert 1 <= len(bad.sent) <= 2
        bad.chat(says([{"reasoning": "hm"}, {"content": "1"}]))
        clock.monotonic = lambda: 1002
        assert {client.chat(MODEL, f"Topic {at}").answer for at in range(30)} == {"0", "1"}


def test_a_health_check_takes_a_replica_out_before_a_request_meets_it(replicas):
    good, bad, _ = replicas
    bad.routes["/v1/models"] = lambda body: error(500, "Dead")
    with in_front_of(good.url, bad.url, limits={"health_seconds": 0.05}) as client:
        eventually(lambda: bad.paths.count("/v1/models") >= 2)
        assert {client.chat(MODEL, f"Topic {at}").answer for at in range(20)} == {"0"}


def failing_once(failure):
    failures, answer = [failure], says([{"content": "Yes"}])
    return lambda body: failures.pop()() if failures else answer(body)


def busy(seconds):
    return lambda: web.json_response({"error": "Busy"}, status=429, headers={"Retry-After": seconds})


@pytest.mark.parametrize(
    ("failure", "status"),
    [
        (lambda: error(503, "Busy"), 200),
        (lambda: [RESET], 200),
        (busy("60"), 429),
        (lambda: error(400, "No"), 400),
    ],
)
def test_only_what_may_soon_pass_is_tried_again(upstream, through, stream, failure, status):
    upstream.chat(failing_once(failure))
    assert through(limits={"retries": 2}).chat("vllm/m", stream=stream).status == status
    assert len(upstream.sent) == (2 if status == 200 else 1)


def test_retry_after_is_waited_out(upstream, through):
    times, script = [], failing_once(busy("1"))
    upstream.chat(lambda body: (times.append(time.monotonic()), script(body))[1])
    assert through(limits={"retries": 1}).chat("vllm/m").answer == "Yes"
    assert times[1] - times[0] >= 0.99


def test_nothing_is_tried_again_once_the_client_has_text(upstream, through):
    upstream.chat(failing_once(lambda: [chunk({"content": "Y"}), 0.05, RESET]))
    reply = through(limits={"retries": 2}, fallbacks=["vllm/other"]).chat("vllm/m", stream=True)
    assert (reply.answer, reply.error["code"], len(upstream.sent)) == ("Y", "upstream_cut", 1)


def test_a_fallback_gets_the_request_in_its_own_dialect(upstream, stream):
    upstream.chat(says([{"content": "Yes"}]))
    down = {"url": f"http://127.0.0.1:{free_port()}", "fallbacks": ["nowhere/m", "deepseek/deepseek-v4-pro"]}
    history = [*HELLO, {"role": "assistant", "content": "Hi", "reasoning": "hm"}, *HELLO]
    with gateway({"ollama": down, "deepseek": upstream.url}) as client:
        reply = client.chat("ollama/qwen3:4b", history, stream=stream, reasoning_effort="none")
    assert (reply.answer, reply.headers["thinkwire-fallback"]) == ("Yes", "deepseek/deepseek-v4-pro")
    (body,) = upstream.sent
    assert body["messages"][1] == {"role": "assistant", "content": "Hi", "reasoning_content": "hm"}
    assert (body["thinking"], "reasoning_effort" in body) == ({"type": "disabled"}, False)


def test_a_failure_before_any_text_still_falls_back(upstream, through, stream):
    upstream.chat(failing_once(lambda: [chunk({"role": "assistant"}), 0.05, RESET]))
    reply = through(fallbacks=["vllm/other"]).chat("vllm/m", stream=stream)
    assert (reply.answer, reply.headers["thinkwire-fallback"]) == ("Yes", "vllm/other")


def test_a_messages_request_is_read_again_for_a_fallback_of_another_protocol(upstream):
    upstream.chat(says([{"content": "Yes"}]))
    down = {"url": f"http://127.0.0.1:{free_port()}", "fallbacks": ["other/m"]}
    part = {"type": "text", "text": "Hello", "cache_control": {"type": "ephemeral"}}
    body = {
        "model": "anthropic/claude",
        "max_tokens": 2000,
        "messages": [{"role": "user", "content": [part]}],
    }
    with gateway({"anthropic": down, "other": upstream.url}) as client:
        assert client.send("/v1/messages", body).body["content"][0]["text"] == "Yes"
    assert upstream.sent[0]["messages"] == HELLO


def test_signed_thinking_in_a_response_goes_only_to_the_upstream_that_made_it(upstream):
    detail = {"type": "reasoning.text", "text": "hm", "signature": "c2ln"}
    upstream.chat(says([{"reasoning_details": [detail]}, {"content": "Yes"}]))
    with gateway({"one": upstream.url, "other": upstream.url}) as client:
        first = client.send("/v1/responses", {"model": "one/m", "input": "Hello"}).body["id"]
        for name in ("one", "other"):
            client.send(
                "/v1/responses", {"model": f"{name}/m", "input": "More", "previous_response_id": first}
            )
    assert [body["messages"][1].get("reasoning_details") for body in upstream.sent[1:]] == [[detail], None]


def test_each_fallback_is_tried_although_the_one_before_opened_its_reply(upstream, through, stream):
    dying, answer = [chunk({"role": "assistant"}), 0.05, RESET], says([{"content": "Yes"}])
    upstream.chat(lambda body: answer(body) if body["model"] == "c" else dying)
    reply = through(models={"a": {"fallbacks": ["vllm/b", "vllm/c"]}}).chat("vllm/a", stream=stream)
    assert (reply.answer, [body["model"] for body in upstream.sent]) == ("Yes", ["a", "b", "c"])


@pytest.mark.parametrize("settings", [{"limits": {"retries": 1}}, {"fallbacks": ["llamacpp/other"]}])
def test_an_unstreamed_reply_starts_again_if_the_engine_dies_in_it(upstream, through, settings):
    upstream.chat(
        failing_once(lambda: [chunk({"reasoning_content": "lost"}), chunk({"content": "N"}), 0.05, RESET])
    )
    reply = through("llamacpp", **settings).chat("llamacpp/Qwen3-8B")
    assert (reply.thinking, reply.answer, len(upstream.sent)) == ("", "Yes", 2)


def test_the_call_for_an_answer_is_tried_again_behind_thinking_that_was_streamed(upstream, through):
    script, second = thinker(), failing_once(lambda: error(503, "Busy"))
    upstream.chat(lambda body: (second if "continue_final_message" in body else script)(body))
    reply = through(limits={"retries": 1}).chat(MODEL, stream=True, thinking_token_budget=2)
    assert (reply.count[0], reply.answer) == (2, "Yes")


@pytest.mark.parametrize("retries", [0, 2])
def test_an_upstream_that_reads_a_request_and_hangs_up_gets_it_once_for_each_try(upstream, through, retries):
    client = through(limits={"retries": retries})
    upstream.chat(says([{"content": "Yes"}]))
    client.chat("vllm/m")  # This leaves a connection to use again.
    upstream.chat(HANG_UP)
    assert (client.chat("vllm/m").error["code"], len(upstream.sent)) == ("upstream_cut", 2 + retries)


def test_the_metrics_name_the_provider_that_served(upstream):
    upstream.chat(says([{"content": "Yes"}], counts=usage(1, 1)))
    down = {"url": f"http://127.0.0.1:{free_port()}", "fallbacks": ["other/m"]}
    with gateway({"vllm": down, "other": upstream.url}) as client:
        assert client.chat("vllm/m").body["metrics"][0]["attributes"]["provider_id"] == "other"


@pytest.mark.parametrize("seen", [False, True], ids=["down from the start", "listed before"])
def test_a_bare_name_falls_back_while_its_upstream_is_down(upstream, monkeypatch, seen):
    monkeypatch.setattr("thinkwire.upstreams.upstream._LIST_SECONDS", 0)
    upstream.lists("spare")
    upstream.chat(says([{"content": "Yes"}]))
    with ExitStack() as stack:
        first = stack.enter_context(scripted())
        first.lists("m")
        if not seen:
            stack.close()
        with gateway(
            {"vllm": {"url": first.url, "fallbacks": ["other/spare"]}, "other": upstream.url}
        ) as client:
            if seen:
                client.send("/v1/models")
            stack.close()
            assert client.chat("m").headers["thinkwire-fallback"] == "other/spare"
            assert (client.chat("unheard-of").status == 404) == seen
