"""PostgreSQL as hosted services offer it: behind a pooler, and with other drivers' parameters in its URL."""

import asyncio
import shutil

import pytest

from tests.store.conftest import new_database
from tests.support.services import pgbouncer
from thinkwire.store.database.connect import open_database_for

pytestmark = pytest.mark.engines


@pytest.mark.skipif(not shutil.which("pgbouncer"), reason="pgbouncer is not on PATH.")
async def test_gateways_start_and_work_behind_pgbouncer(server):
    with pgbouncer(new_database(server)) as pooler:
        for _ in range(2):
            databases = [open_database_for(pooler.url) for _ in range(3)]
            sums = (one.fetch("SELECT 1 + CAST(? AS INT)", [n]) for n, one in enumerate(databases * 10))
            assert await asyncio.gather(*sums) == [[(1 + n,)] for n in range(30)]
            assert await databases[0].fetch("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'") == [
                (0,)
            ]
            for database in databases:
                await database.close()


async def test_a_url_may_have_other_drivers_parameters_and_no_statement_is_left_prepared(empty_url):
    database = open_database_for(f"{empty_url}?channel_binding=prefer&application_name=ours&pgbouncer=true")
    assert await database.fetch("SHOW application_name") == [("ours",)]
    assert await database.fetch("SELECT name FROM pg_prepared_statements") == []
    await database.close()
