"""These also guard what `upstreams/http/content.py` takes for granted of aiohttp."""

import asyncio
import gzip
import random
import ssl
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import aiohttp
import pytest
import uvloop
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from thinkwire.upstreams.http.body import Body, TooLarge
from thinkwire.upstreams.http.content import FIRST_READ_BYTES

CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
END = b"0\r\n\r\n"
TEXT = random.Random(0).randbytes(1_500_000).hex().encode()


def framed(data, size):
    pieces = (data[start : start + size] for start in range(0, len(data), size))
    return b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces)


@asynccontextmanager
async def replying(*writes, then_close=False, tls=None):
    """Yields a function that gets a Body, and the server's connections. A number is a pause."""
    connections, tasks = [], []

    async def serve(reader, writer):
        connections.append(writer)
        tasks.append(asyncio.current_task())
        while await reader.read(2**16):
            for write in writes:
                writer.write(write) if isinstance(write, bytes) else await asyncio.sleep(write)
            if then_close:
                return writer.close()
        return None

    async def get(silence=60):
        url = f"{'https' if tls else 'http'}://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        return Body(await session.get(url, ssl=False), silence)

    server = await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls)
    async with aiohttp.ClientSession(read_bufsize=FIRST_READ_BYTES) as session:
        yield get, connections
    server.close()
    for writer in connections:
        writer.transport.abort()
    for task in tasks:
        task.cancel()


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
            body = await get()
            assert await body.read_all(len(TEXT)) == text
            body.close()
        assert len(connections) == 1


@pytest.fixture
def tls(tmp_path):
    key, name, now = Ed25519PrivateKey.generate(), x509.Name.from_rfc4514_string("CN=x"), datetime.now(UTC)
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(days=1))
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    (tmp_path / "pem").write_bytes(private + draft.sign(key, None).public_bytes(Encoding.PEM))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "pem")
    return context


@pytest.mark.parametrize("length", [20_000, 600_000, 900_000, 2_000_000])
def test_a_slow_reader_loses_nothing_when_tls_closes_behind_the_body(tls, length):
    async def read_slowly():
        reply = CHUNKED, 0.05, framed(TEXT[:length], 200) + END
        async with replying(*reply, then_close=True, tls=tls) as (get, _):
            body, text = await get(), b""
            while piece := await body.read():
                text += piece
                await asyncio.sleep(0.002)
            return text

    assert uvloop.run(read_slowly()) == TEXT[:length]


@pytest.mark.parametrize("chunks", [513, 16_385])
async def test_no_number_of_chunks_beside_the_headers_leaves_the_parser_paused(chunks):
    async with replying(CHUNKED + framed(TEXT[:chunks], 1), 0.1, framed(b"ab", 1) + END) as (get, _):
        assert await (await get(silence=5)).read_all(len(TEXT)) == TEXT[:chunks] + b"ab"


async def test_a_body_may_end_with_its_connection():
    async with replying(b"HTTP/1.0 200 OK\r\n\r\n" + TEXT, then_close=True) as (get, _):
        assert await (await get()).read_all(len(TEXT)) == TEXT


async def test_a_reply_that_has_no_body_is_empty():
    async with replying(b"HTTP/1.1 204 No Content\r\n\r\n") as (get, _):
        body = await get()
        assert (await body.read(), body.is_complete()) == (b"", True)


async def test_a_body_over_the_limit_is_refused():
    async with replying(CHUNKED + framed(TEXT, 200) + END) as (get, _):
        with pytest.raises(TooLarge):
            await (await get()).read_all(len(TEXT) - 1)


async def test_what_came_before_a_fault_is_given_first():
    async with replying(CHUNKED, 0.05, framed(b"abc", 1), then_close=True) as (get, _):
        body = await get()
        await asyncio.sleep(0.3)
        assert await body.read() == b"abc"
        with pytest.raises(aiohttp.ClientPayloadError):
            await body.read()


async def test_an_unread_body_holds_its_upstream_back_and_that_is_not_silence():
    async with replying(CHUNKED + framed(TEXT * 10, 2000) + END) as (get, connections):
        body = await get(silence=0.4)
        await asyncio.sleep(0.8)
        assert connections[0].transport.get_write_buffer_size() > len(TEXT)
        assert await body.read_all(10 * len(TEXT)) == TEXT * 10


async def test_silence_is_counted_from_the_last_byte():
    async with replying(CHUNKED, *[framed(b"a", 1), 0.1] * 8) as (get, _):
        body, text = await get(silence=0.5), b""
        with pytest.raises(TimeoutError):
            while True:
                text += await body.read()
        assert text == b"a" * 8
