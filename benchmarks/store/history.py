"""History repair at 200 and 2,000 messages, beside the JSON work that any gateway does on the same body.

Run `python -m benchmarks.store.history`.
The client has dropped all thinking, so every turn comes from the store. The check is the pass that finds
nothing else to repair.
"""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path

from msgspec import json

from thinkwire.core.options import ModelOptions
from thinkwire.core.request import Request
from thinkwire.pipeline.carry import Carrier
from thinkwire.profiles.dialect_table import DialectTable
from thinkwire.reasoning.carry.history import Carried
from thinkwire.reasoning.carry.turn_keys import TurnKeys
from thinkwire.reasoning.model import ModelProfile
from thinkwire.reasoning.request.apply import repaired as with_repairs
from thinkwire.store.cache.base import Cache
from thinkwire.store.cache.encrypted import FILE_SCHEMA, EncryptedCache
from thinkwire.store.database.sqlite import SqliteDatabase
from thinkwire.store.encryption import Cipher

OWNER = b"owner"
THINKING = "Check the next file. " * 50
RUNS = 31


def conversation(size: int) -> list[dict]:
    messages = []
    for step in range(size // 2):
        call = {
            "id": f"call_{step:024d}",
            "type": "function",
            "function": {"name": "read", "arguments": "{}"},
        }
        result = {"role": "tool", "tool_call_id": call["id"], "content": "A line of the file.\n" * 200}
        messages += [{"role": "assistant", "content": None, "tool_calls": [call]}, result]
    return messages


async def measure(size: int, model: ModelProfile, cache: Cache) -> tuple[float, float, float]:
    messages = conversation(size)
    keys = TurnKeys(Request(model="m", messages=messages), OWNER, {})
    for at in range(0, size, 2):
        await cache.put(OWNER, [keys.primary(at, messages[at])], json.encode(Carried(THINKING)))
    body, repairs, checks, codings = json.encode(messages), [], [], []
    for _ in range(RUNS):
        start = time.process_time()
        request = Request(model="m", messages=json.decode(body))
        json.encode(request.messages)
        middle = time.process_time()
        repaired = await Carrier(request, model, cache, OWNER).repaired_history()
        repairs.append(time.process_time() - middle)
        codings.append(middle - start)
        assert all(message["reasoning_content"] == THINKING for message in repaired[::2])
        start = time.process_time()
        assert with_repairs(request, model) is request
        checks.append(time.process_time() - start)
    return statistics.median(repairs), statistics.median(checks), statistics.median(codings)


async def main(folder: Path) -> None:
    dialect = DialectTable().get("deepseek")
    model = ModelProfile(
        upstream="deepseek", name="m", dialect=dialect, dialect_name="deepseek", options=ModelOptions()
    )
    print("| Messages | Repair, CPU ms | Per message, µs | Ratio to JSON | Check, ratio |")
    print("|---" * 5 + "|")
    database, cipher = SqliteDatabase(folder / "cache", FILE_SCHEMA), Cipher(None, folder / "secret")
    cache = EncryptedCache(database, "thinking", cipher, max_bytes=2**28, max_seconds=3600)
    for size in (200, 2000):
        repair, check, coding = await measure(size, model, cache)
        ratios = f"{repair / coding:.1f} | {check / coding:.2f}"
        print(f"| {size:,} | {repair * 1e3:.1f} | {repair / size * 1e6:.1f} | {ratios} |")
    await database.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        asyncio.run(main(Path(name)))
