import pytest

from thinkwire.store.responses import StoredResponses


class CountingCache:
    def __init__(self):
        self.values, self.queries = {}, 0

    async def get(self, keys):
        self.queries += 1
        return {key: self.values[key] for key in keys if key in self.values}

    async def put(self, owner, keys, value):
        self.values |= dict.fromkeys(keys, value)

    async def delete(self, keys):
        for key in keys:
            del self.values[key]


async def grown(cache, turns, old=0):
    """The first `old` turns name only the one before them, as release 0.1.0 stored them."""
    stored, ids = StoredResponses(cache, b"ann"), []
    for turn in range(turns):
        response = {"id": f"resp_{turn}", "previous_response_id": ids[0] if ids else None, "output": []}
        await stored.put(response, [], [], ids if turn >= old else ())
        ids.insert(0, response["id"])
    return stored, ids


@pytest.mark.parametrize(
    ("turns", "old", "most"), [(1, 0, 1), (501, 0, 7), (512, 0, 10), (513, 500, 2), (9, 9, 9)]
)
async def test_a_chain_is_read_whole_in_a_few_queries(turns, old, most):
    stored, ids = await grown(cache := CountingCache(), turns, old)
    chain = await stored.chain(ids[0])
    assert (list(chain), all(chain.values())) == (ids, True)
    assert cache.queries <= most
    assert sum(len(record.earlier) for record in chain.values()) <= 5 * turns


async def test_a_chain_ends_at_a_turn_that_is_gone_although_earlier_ones_were_read():
    stored, ids = await grown(CountingCache(), 17)
    await stored.delete("resp_9")
    chain = await stored.chain(ids[0])
    assert (list(chain), chain["resp_9"]) == (ids[:8], None)
