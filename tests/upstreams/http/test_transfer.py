"""What the gateway takes for granted of libcurl."""

import asyncio
import gzip
import hashlib
import os
import random
import ssl
from contextlib import asynccontextmanager, nullcontext
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pycurl
import pytest
import uvloop
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from yarl import URL

from thinkwire.pipeline.tick import Tick
from thinkwire.upstreams.http.transfer import SILENCE, Pool, Transfer, TransferError

CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
END = b"0\r\n\r\n"
TEXT = random.Random(0).randbytes(1_500_000).hex().encode()


def framed(data, size):
    pieces = (data[start : start + size] for start in range(0, len(data), size))
    return b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces)


@asynccontextmanager
async def replying(*writes, then_close=False, tls=None, silence=60, host="127.0.0.1"):
    """Yields a function that starts a Transfer, and the server's connections. A number is a pause."""
    connections, tasks = [], []

    async def serve(reader, writer):
        connections.append(writer)
        tasks.append(asyncio.current_task())
        while await reader.read(2**16):
            for write in writes:
                writer.write(write) if isinstance(write, bytes) else await asyncio.sleep(write)
            if then_close:
                break
        writer.close()

    def get(body=None, **options):
        url = f"{'https' if tls else 'http'}://{host}:{server.sockets[0].getsockname()[1]}"
        return Transfer(pool, url, body, [], **options)

    server = await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls)
    pool = Pool(connect_seconds=10, silence_seconds=silence)
    yield get, connections
    await pool.close()
    server.close()
    for writer in connections:
        writer.transport.abort()
    for task in tasks:
        task.cancel()


async def read(transfer, into=None, pause=None):
    pieces = [] if into is None else into

    def consume(data):
        pieces.append(data)
        return None if pause is None else asyncio.sleep(pause)

    await transfer.started()
    await transfer.stream(consume)
    transfer.close()
    return b"".join(pieces)


@pytest.mark.parametrize("length", [0, 1, 50_000, len(TEXT)])
@pytest.mark.parametrize("framing", ["tokens", "blocks", "length", "gzip"])
async def test_a_body_comes_whole_and_its_connection_is_used_again(framing, length):
    text = TEXT[:length]
    packed = gzip.compress(text, 1) if framing == "gzip" else b""
    reply = {
        "tokens": lambda: CHUNKED + framed(text, 200) + END,
        "blocks": lambda: CHUNKED + framed(text, 2**20) + END,
        "length": lambda: b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (length, text),
        "gzip": lambda: CHUNKED[:-2] + b"Content-Encoding: gzip\r\n\r\n" + framed(packed, 5000) + END,
    }[framing]()
    async with replying(reply) as (get, connections):
        for _ in range(2):
            assert await read(get()) == text
        assert len(connections) == 1


@pytest.fixture
def tls(tmp_path, monkeypatch):
    """A server's context, whose certificate for 127.0.0.1 this machine is told to trust."""
    key, name, now = Ed25519PrivateKey.generate(), x509.Name.from_rfc4514_string("CN=x"), datetime.now(UTC)
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    draft = draft.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    (tmp_path / "pem").write_bytes(private + draft.sign(key, None).public_bytes(Encoding.PEM))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "pem"))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "pem")
    return context


@pytest.mark.parametrize("length", [20_000, 600_000, 900_000, 2_000_000])
def test_a_slow_reader_loses_nothing_when_tls_closes_behind_the_body(tls, length):
    async def read_slowly():
        reply = CHUNKED, 0.05, framed(TEXT[:length], 200) + END
        async with replying(*reply, then_close=True, tls=tls) as (get, _):
            return await read(get(), pause=0.002)

    assert uvloop.run(read_slowly()) == TEXT[:length]


@pytest.mark.parametrize(("host", "trusted"), [("localhost", True), ("127.0.0.1", False)])
async def test_a_certificate_for_another_name_or_from_nobody_known_is_refused(
    tls, monkeypatch, host, trusted
):
    if not trusted:
        monkeypatch.delenv("SSL_CERT_FILE")
    async with replying(CHUNKED + END, tls=tls, host=host) as (get, _):
        with pytest.raises(TransferError) as refused:
            await read(get())
    assert refused.value.code == pycurl.E_PEER_FAILED_VERIFICATION


@pytest.mark.parametrize("chunks", [513, 16_385])
async def test_no_number_of_chunks_beside_the_headers_leaves_it_paused(chunks):
    async with replying(CHUNKED + framed(TEXT[:chunks], 1), 0.1, framed(b"ab", 1) + END, silence=5) as (
        get,
        _,
    ):
        assert await read(get()) == TEXT[:chunks] + b"ab"


async def test_a_body_may_end_with_its_connection():
    async with replying(b"HTTP/1.0 200 OK\r\n\r\n" + TEXT, then_close=True) as (get, _):
        assert await read(get()) == TEXT


async def test_a_reply_that_has_no_body_is_empty():
    async with replying(b"HTTP/1.1 204 No Content\r\n\r\n") as (get, _):
        assert (await read(transfer := get()), transfer.status) == (b"", 204)


async def test_what_came_before_a_fault_is_given_first():
    async with replying(CHUNKED, 0.05, framed(b"abc", 1), then_close=True) as (get, _):
        transfer, pieces = get(), []
        await asyncio.sleep(0.3)
        with pytest.raises(TransferError):
            await read(transfer, pieces)
    assert pieces == [b"abc"]


async def test_a_slow_reader_holds_its_upstream_back_and_that_is_not_silence():
    async with replying(CHUNKED + framed(TEXT * 10, 2000) + END, silence=0.4) as (get, connections):
        pieces, freed = [], asyncio.Event()

        def consume(data):
            pieces.append(data)
            return None if freed.is_set() else freed.wait()

        reading = asyncio.create_task(get().stream(consume))
        await asyncio.sleep(0.8)
        assert connections[0].transport.get_write_buffer_size() > len(TEXT)
        freed.set()
        await reading
    assert b"".join(pieces) == TEXT * 10


async def started_and_paused(get, consume):
    """A transfer that has had its first chunk, and the task that reads it."""
    await (transfer := get()).started()
    reading = asyncio.create_task(transfer.stream(consume))
    while not transfer.pause():  # noqa: ASYNC110
        await asyncio.sleep(0)
    return transfer, reading


async def test_a_pause_is_not_silence_and_the_body_may_end_during_it():
    async with replying(CHUNKED + framed(b"a", 1), silence=0.4) as (get, connections):
        transfer, reading = await started_and_paused(get, (pieces := []).append)
        connections[0].write(framed(b"b", 1) + END)
        await asyncio.sleep(0.6)
        assert pieces == [b"a"]
        transfer.resume()
        await reading
    assert pieces == [b"a", b"b"]


async def test_resuming_does_not_override_a_slow_reader():
    async with replying(CHUNKED + framed(b"a", 1)) as (get, connections):
        pieces, freed = [], asyncio.Event()
        transfer, reading = await started_and_paused(
            get, lambda data: pieces.append(data) if data else freed.wait()
        )
        transfer.poke()
        connections[0].write(framed(TEXT * 10, 2000) + END)
        await asyncio.sleep(0.01)
        transfer.resume()
        await asyncio.sleep(0.1)
        assert (pieces, transfer.pause()) == ([b"a"], False)
        assert connections[0].transport.get_write_buffer_size() > len(TEXT)
        freed.set()
        await reading
    assert b"".join(pieces) == b"a" + TEXT * 10


async def test_a_pause_outlasts_a_wait_for_the_reader():
    async with replying(CHUNKED + framed(b"a", 1)) as (get, connections):
        pieces, written = [], asyncio.Event()

        async def write():
            connections[0].write(framed(b"b", 1) + END)
            written.set()

        def consume(data):
            pieces.append(data)
            return write() if data == b"a" and transfer.pause() else None

        reading = asyncio.create_task((transfer := get()).stream(consume))
        await written.wait()
        await asyncio.sleep(0.05)
        assert pieces == [b"a"]
        transfer.resume()
        await reading
    assert pieces == [b"a", b"b"]


@pytest.mark.parametrize("records", [[b"1\r\nb\r\n"], [b"1\r\n", b"b", b"\r\n"]], ids=["whole", "split"])
@pytest.mark.parametrize("run", [uvloop.run, asyncio.run])
def test_one_tick_takes_a_backlog_of_many_tls_records(tls, run, records):
    async def read_backlog():
        async with replying(CHUNKED + framed(b"a", 1), tls=tls) as (get, connections):
            tick, pieces = Tick(60), []

            def consume(data):
                pieces.append(data)
                if data != b"a":
                    tick.pause(transfer, len(data))

            transfer, reading = await started_and_paused(get, consume)
            for record in records * 200:
                connections[0].write(record)
                await asyncio.sleep(0)
            await asyncio.sleep(0.05)
            transfer.resume()
            while not transfer.paused_at:  # noqa: ASYNC110
                await asyncio.sleep(0)
            transfer.close()
            await reading
            return b"".join(pieces)

    assert run(read_backlog()) == b"a" + b"b" * 200


async def test_a_paused_stream_holds_up_no_other_on_a_server_that_prefers_http2(tls):
    tls.set_alpn_protocols(["h2", "http/1.1"])
    async with replying(CHUNKED + framed(b"a", 1), tls=tls) as (get, connections):
        paused, waiting = await started_and_paused(get, [].append)
        await (other := get()).started()
        connections[0].write(framed(TEXT, 2000))
        connections[1].write(framed(b"b", 1) + END)
        protocols = [one.get_extra_info("ssl_object").selected_alpn_protocol() for one in connections]
        assert (await read(other), protocols) == (b"ab", ["http/1.1"] * 2)
        paused.close()
        await waiting


async def test_silence_is_counted_from_the_last_byte():
    async with replying(CHUNKED, *[framed(b"a", 1), 0.1] * 8, silence=0.5) as (get, _):
        with pytest.raises(TransferError) as silent:
            await read(get(), pieces := [])
    assert (silent.value.code, b"".join(pieces)) == (SILENCE, b"a" * 8)


@pytest.mark.parametrize("writes", [(), (CHUNKED, framed(b"a", 1))], ids=["before the reply", "within it"])
async def test_closing_ends_the_wait_and_the_connection(writes):
    async with replying(*writes) as (get, connections):
        reading = asyncio.create_task(read(transfer := get()))
        await asyncio.sleep(0.1)
        transfer.close()
        await reading
        await asyncio.wait_for(connections[0].wait_closed(), 10)


async def test_a_transfer_can_follow_one_that_was_closed_at_once():
    async with replying(CHUNKED + framed(b"a", 1) + END, silence=5) as (get, _):
        get().close()
        assert await read(get()) == b"a"


async def test_a_transfer_can_follow_one_that_was_closed_while_it_was_paused():
    async with replying(CHUNKED + framed(TEXT, 2000) + END, silence=5) as (get, _):
        unread = get()
        await asyncio.sleep(0.1)
        unread.close()
        await asyncio.sleep(0)
        assert await read(get()) == TEXT


@pytest.mark.parametrize("repeatable", [False, True])
async def test_a_request_that_is_read_and_not_answered_is_sent_again_only_if_that_is_harmless(repeatable):
    bodies = []

    async def serve(reader, writer):
        while data := await reader.read(2**16):
            bodies.append(data.rpartition(b"\n")[2])
            if len(bodies) == 2:
                break
            writer.write(CHUNKED + END)
        writer.close()

    pool = Pool(connect_seconds=10, silence_seconds=10)
    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        await read(Transfer(pool, url, b"first", []))
        with nullcontext() if repeatable else pytest.raises(TransferError):
            await read(Transfer(pool, url, b"second", [], repeatable=repeatable))
        await pool.close()
    assert bodies == [b"first", b"second", *[b"second"] * repeatable]


@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
async def test_the_bundles_of_requests_and_curl_are_trusted(tls, monkeypatch, tmp_path, variable):
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv(variable, str(tmp_path / "pem"))
    async with replying(CHUNKED + framed(b"ab", 1) + END, tls=tls) as (get, _):
        assert await read(get()) == b"ab"


async def test_a_list_of_certificate_directories_is_searched(tls, monkeypatch, tmp_path):
    # OpenSSL finds a certificate by the hash of its subject, which here is CN=x.
    digest = hashlib.sha1(bytes.fromhex("310a300806035504030c0178")).digest()
    (tmp_path / "pem").rename(tmp_path / f"{int.from_bytes(digest[:4], 'little'):08x}.0")
    monkeypatch.delenv("SSL_CERT_FILE")
    monkeypatch.setenv("SSL_CERT_DIR", os.pathsep.join([str(tmp_path / "absent"), str(tmp_path)]))
    async with replying(CHUNKED + framed(b"ab", 1) + END, tls=tls) as (get, _):
        assert await read(get()) == b"ab"


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", None])
async def test_an_https_proxy_is_verified_by_the_same_certificates(tls, monkeypatch, tmp_path, variable):
    async def serve(reader, writer):
        await reader.read(2**16)
        writer.write(CHUNKED + framed(b"ab", 1) + END)
        writer.close()

    for name in [name for name in os.environ if name.lower().endswith("_proxy")] + ["SSL_CERT_FILE"]:
        monkeypatch.delenv(name)
    if variable:
        monkeypatch.setenv(variable, str(tmp_path / "pem"))
    async with await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls) as proxy:
        port = proxy.sockets[0].getsockname()[1]
        monkeypatch.setenv("http_proxy", f"https://127.0.0.1:{port}")
        # Nothing listens there, so only the proxy can answer.
        url = f"http://127.0.0.2:{port}"
        pool = Pool([URL(url)], connect_seconds=10, silence_seconds=10)
        with nullcontext() if variable else pytest.raises(TransferError, match="certificate"):
            assert await read(Transfer(pool, url, None, [])) == b"ab"
        await pool.close()


@pytest.mark.parametrize("seconds_later", [0, 1.1])
async def test_one_stale_connection_retires_all_that_are_as_old(seconds_later):
    connections, stale = [], []

    async def serve(reader, writer):
        connections.append(writer)
        while await reader.read(2**16) and writer not in stale:
            writer.write(CHUNKED + framed(b"ab", 1) + END)
        writer.close()

    pool = Pool(connect_seconds=10, silence_seconds=10)
    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        await asyncio.gather(*(read(Transfer(pool, url, b"{}", [])) for _ in range(8)))
        stale += connections
        with pytest.raises(TransferError):
            await read(Transfer(pool, url, b"{}", []))
        await asyncio.sleep(seconds_later)
        replies = [await read(Transfer(pool, url, b"{}", [])) for _ in range(8)]
        await pool.close()
    assert (len(stale), replies) == (8, [b"ab"] * 8)
    assert len(connections) < 16 or not seconds_later, "new connections are used again"
