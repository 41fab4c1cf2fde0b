import asyncio
from contextlib import AsyncExitStack

import pytest

from tests.support import services
from thinkwire.core.errors import ConfigError
from thinkwire.store.rate_limit import Draw, LocalRateLimiter, RateLimiter
from thinkwire.store.valkey import ValkeyLink


@pytest.fixture(params=["file", pytest.param("valkey", marks=pytest.mark.engines)])
async def pair(request, tmp_path):
    """The buckets of two workers."""
    async with AsyncExitStack() as stack:
        url = stack.enter_context(services.valkey()).url if request.param == "valkey" else None
        both = []
        for _ in range(2):
            if link := url and ValkeyLink(url):
                stack.push_async_callback(link.close)
            both.append(RateLimiter(LocalRateLimiter(None if url else tmp_path / "limits.sqlite3"), link))
            stack.push_async_callback(both[-1].close)
        yield both


@pytest.mark.parametrize("limit", [1, 7])
async def test_two_workers_together_take_the_limit_and_no_more(pair, limit):
    waits = await asyncio.gather(*(one.draw([Draw("a", limit, 1, 1)]) for one in pair * 10))
    assert waits.count([0]) == limit
    assert max(waits)[0] == pytest.approx(60 / limit, abs=2)


async def test_a_debt_refuses_and_a_refusal_takes_nothing(pair):
    one, other = pair
    await one.draw([Draw("tokens", 60, 0, 150)])
    request = Draw("requests", 1, 1, 1)
    assert await other.draw([request, Draw("tokens", 60, 1, 0)]) == [0, pytest.approx(91, abs=2)]
    assert await other.draw([request]) == [0]


async def test_a_bucket_has_refilled_after_the_wait_that_it_names(pair):
    one, other = pair
    await one.draw([Draw("a", 300, 0, 300)])
    (wait,) = await other.draw([Draw("a", 300, 1, 0)])
    await asyncio.sleep(wait + 0.01)
    assert await other.draw([Draw("a", 300, 1, 1)]) == [0]


@pytest.mark.parametrize("url", ["http://:hunter2@127.0.0.1", "valkey://:hunter2@127.0.0.1?nonsense=1"])
def test_a_wrong_url_is_refused_without_its_password(url):
    with pytest.raises(ConfigError, match="valkey_url") as caught:
        ValkeyLink(url)
    assert "hunter2" not in str(caught.value)
