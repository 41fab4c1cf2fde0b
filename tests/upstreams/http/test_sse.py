import pytest
from hypothesis import given
from hypothesis import strategies as st

from thinkwire.core.errors import ApiError
from thinkwire.upstreams.http.sse import MAX_LINES, SseDecoder


def read(*reads, limit=1000):
    decoder = SseDecoder(limit)
    return [event for data in reads for event in decoder.feed(data)]


@pytest.mark.parametrize(
    ("stream", "events"),
    [
        (b"data: a\n\ndata: b\n\n", [b"a", b"b"]),
        (b"data: a\r\n\r\ndata: b\r\rdata:c\n\r\n", [b"a", b"b", b"c"]),
        (b": ping\n\n\n\nevent: x\nid: 1\ndata: a\nretry: 5\n\n", [b"a"]),
        (b"data: a\ndata\ndata:  b\n\n", [b"a\n\n b"]),
        (b"\xef\xbb\xbfdata: a\n\n", [b"a"]),
        ("data: a\u2028b\x85c\n\n".encode(), ["a\u2028b\x85c".encode()]),
        (b"event: ping\ndata: alive\n\ndata: a\n\n", [b"a"]),
        (b"data: a\n\ndata: unfinished\n", [b"a"]),
    ],
)
def test_events_are_read_to_the_standard_however_the_bytes_arrive(stream, events):
    assert read(stream) == events
    assert read(*(bytes([byte]) for byte in stream)) == events


@given(st.lists(st.lists(st.sampled_from([b"\n", b"\r", b"data:", b" ", b"x", b":"])).map(b"".join)))
def test_the_cutting_of_reads_changes_nothing(reads):
    assert read(*reads) == read(b"".join(reads))


@pytest.mark.parametrize("reads", [[b"data: " + b"x" * 20 + b"\n\n"], [b"data: "] + [b"x"] * 20])
def test_an_event_over_the_limit_is_refused(reads):
    with pytest.raises(ApiError, match="more than 16 bytes"):
        read(*reads, limit=16)


def test_many_small_events_in_one_read_are_within_the_limit():
    assert read(b"data: a\n\n" * 50, limit=16) == [b"a"] * 50


def test_an_event_of_too_many_lines_is_refused_before_its_end():
    decoder = SseDecoder(2**24)
    assert decoder.feed(b"data: x\n" * MAX_LINES) + decoder.feed(b"\n") == [b"\n".join([b"x"] * MAX_LINES)]
    with pytest.raises(ApiError, match=f"more than {MAX_LINES} lines"):
        decoder.feed(b":\n" * (MAX_LINES + 1))
