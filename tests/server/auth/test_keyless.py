import json
from contextlib import closing

import pytest

from tests.support.gateway import HELLO, gateway, serving
from tests.support.keys import new_key
from tests.support.scripted import says
from thinkwire.config.settings import Settings
from thinkwire.core.errors import ApiError, ConfigError
from thinkwire.core.home import home
from thinkwire.server.auth.keyless import check_address, check_keyless
from thinkwire.server.http import Http
from thinkwire.server.services import Route

CHAT = json.dumps({"model": "vllm/m", "messages": HELLO, "stream": True})


@pytest.fixture(autouse=True)
def answers(upstream):
    upstream.chat(says([{"content": "Hi"}]))


def raw(client, headers, method="POST", path="/v1/chat/completions"):
    with closing(client.connect()) as connection:
        connection.request(method, path, CHAT if method == "POST" else None, headers)
        response = connection.getresponse()
        response.read()
        return response


def test_programs_and_its_own_page_may_call(through):
    client = through()
    for headers in (
        {},
        {"Content-Type": "application/x-www-form-urlencoded"},
        {"Host": "localhost:8321"},
        {"Host": "[::1]:8321"},
        {"Host": "[::1]"},
        {"Origin": client.url, "Sec-Fetch-Site": "same-origin"},
        {"Sec-Fetch-Site": "none"},
    ):
        assert raw(client, headers).status == 200, headers


def test_a_proxy_on_this_machine_does_not_open_it(upstream, through):
    closed, opened = through(), through(without_keys=True)
    for name in (
        *(
            "X-Forwarded-For",
            "Forwarded",
            "X-Forwarded-Host",
            "X-Forwarded-Proto",
            "X-Original-Forwarded-For",
        ),
        *("X-Real-IP", "True-Client-IP", "CF-Connecting-IP", "Via"),
    ):
        refused = closed.chat("vllm/m", headers={name: "127.0.0.1"})
        assert (refused.status, refused.error["code"]) == (403, "not_local")
        assert name.lower() in refused.error["message"]
        assert raw(opened, {name: "192.0.2.7"}).status == 200
    assert raw(closed, {"X-Forwarded-For": ""}).status == 403


def test_a_key_passes_through_a_proxy(through):
    key = new_key("ann")
    assert raw(through(), key | {"X-Forwarded-For": "192.0.2.7"}).status == 200


def test_no_other_page_may_call(upstream, through):
    client = through()
    for headers in (
        {"Origin": "https://other.example", "Content-Type": "text/plain"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": f"{client.url}.other.example"},
        {"Host": "rebound.example:8321", "Origin": "http://rebound.example:8321"},
        {"Host": "localhost.other.example"},
        {"Host": "127.0.0.1.other.example"},
        {"Host": "0.0.0.0:8321"},
        {"Host": ""},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        assert raw(client, headers).status == 403, headers
        assert raw(client, headers, "GET", "/v1/models").status == 403, headers
    assert upstream.paths == []


def test_a_link_from_elsewhere_opens_what_is_public(through):
    assert raw(through(), {"Sec-Fetch-Site": "cross-site"}, "GET", "/v1/health").status == 200


@pytest.mark.parametrize("keyed", [False, True])
def test_an_allowed_origin_gets_cors_headers_and_no_other_does(through, keyed):
    key = new_key("ann") if keyed else {}
    client, ours = through(allowed_origins=["https://*.team.example"]), "https://chat.team.example"
    preflight = raw(client, {"Origin": ours}, "OPTIONS")
    assert (preflight.status, preflight.headers["Access-Control-Allow-Origin"]) == (204, ours)
    assert "Authorization" in preflight.headers["Access-Control-Allow-Headers"]
    reply = raw(client, {"Origin": ours} | key)
    assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (200, ours)
    for method in ("OPTIONS", "POST"):
        other = raw(client, {"Origin": "https://other.example"} | key, method)
        assert "Access-Control-Allow-Origin" not in other.headers


def test_without_keys_accepts_addresses_but_only_the_names_it_was_given(through):
    client = through(without_keys=True, allowed_hosts=["Gateway.team.example"])
    hosts = ("192.0.2.7:8321", "gateway.team.example", "rebound.example")
    assert [raw(client, {"Host": host}).status for host in hosts] == [200, 200, 403]


def test_another_machine_is_refused_whatever_it_says():
    headers = [(b"host", b"localhost"), (b"x-forwarded-for", b"127.0.0.1")]
    scope = {"method": "GET", "path": "/", "headers": headers, "client": ("192.0.2.7", 4000)}
    http, route = Http(scope, None, None, 0, own_server=False), Route("GET", "/", None)
    check_keyless(http, route, Settings(without_keys=True))
    with pytest.raises(ApiError, match="only its own machine"):
        check_keyless(http, route, Settings())


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.7", "gateway.team.example"])
def test_another_address_needs_a_key_or_the_flag(host):
    with pytest.raises(ConfigError, match="--without-keys"):
        check_address(Settings(host=host))
    check_address(Settings(host=host, without_keys=True))
    new_key("ann")
    check_address(Settings(host=host))


def test_serve_checks_its_address_before_it_listens():
    # The system would take this spelling for loopback, so nothing is exposed if the check is missing.
    with (
        pytest.raises(ConfigError, match="--without-keys"),
        gateway({"x": "http://127.0.0.1:1"}, host="127.1"),
    ):
        pass


@pytest.fixture(params=["missing", "empty"])
def lost_keys(request):
    new_key("ann")
    (home() / "thinkwire.sqlite3").unlink()
    if request.param == "empty":
        (home() / "thinkwire.sqlite3").touch()


def guarded(client):
    return {client.send(path).status for path in ("/v1/models", "/v1/usage", "/metrics")}


def test_a_gateway_whose_keys_are_lost_does_not_start(through, lost_keys):
    for settings in ({}, {"without_keys": True}):
        with pytest.raises(ConfigError, match="had-keys shows that there were some"):
            through(**settings)
    (home() / "had-keys").unlink()
    assert through().send("/v1/usage").status == 200


def test_a_worker_that_starts_after_the_keys_were_lost_serves_nobody(through, lost_keys, monkeypatch, caplog):
    monkeypatch.setattr("thinkwire.server.run.check_address", lambda settings: None)
    assert guarded(through()) == {401}
    assert "Nobody is served" in caplog.text


def test_a_gateway_marks_the_home_of_keys_that_were_made_elsewhere(through):
    new_key("ann")
    (home() / "had-keys").unlink()
    through()
    assert (home() / "had-keys").exists()


def test_with_require_keys_nobody_is_served_until_there_is_a_key(through, caplog):
    client = through(require_keys=True)
    assert (guarded(client), client.send("/v1/health").status) == ({401}, 200)
    assert "nobody is served" in caplog.text
    assert client.send("/v1/usage", None, new_key("ann")).status == 200
    with pytest.raises(ConfigError, match="contradict"):
        through(require_keys=True, without_keys=True)


def test_an_open_gateway_says_so(upstream):
    with serving(f"--upstream=vllm={upstream.url}") as (process, _):
        line = json.loads(process.stderr.readline())
    assert (line["level"], "it is open" in line["message"]) == ("warning", True)
