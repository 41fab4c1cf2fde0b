import asyncio

import pytest

from thinkwire.core.record import Record
from thinkwire.pipeline.context import RequestContext


@pytest.mark.parametrize(("size", "others_move"), [(400_000, False), (10_000_000, True)])
async def test_only_a_large_request_gives_way_to_other_streams(size, others_move):
    context, other = RequestContext(Record(id="", time=0, api=""), b"", body_bytes=size), asyncio.Event()
    asyncio.get_running_loop().call_soon(other.set)
    await context.yield_to_loop()
    assert other.is_set() == others_move
