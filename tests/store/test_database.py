import asyncio
import shutil
import socket
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import asyncpg
import pytest

from thinkwire.core.errors import ThinkwireError
from thinkwire.core.home import home
from thinkwire.store.database import schema
from thinkwire.store.database.base import DatabaseError, DuplicateError
from thinkwire.store.database.connect import open_database_for

INSERT = "INSERT INTO keys (name, digest, created, rules) VALUES (?, ?, ?, '{}')"


async def test_statements_read_write_and_roll_back_alike(database):
    await database.transact([(INSERT, [("a", "1", 0.5), ("b", "2", 1798156800.25)])])
    await database.execute("UPDATE keys SET revoked = ? WHERE created > ?", (2.0, 0.0))
    with pytest.raises(DuplicateError):
        await database.transact([(INSERT, [("c", "3", 0.0), ("d", "1", 0.0)])])
    with pytest.raises(DatabaseError, match="nowhere"):
        await database.fetch("SELECT * FROM nowhere")
    rows = await database.fetch("SELECT name, created, revoked FROM keys ORDER BY name")
    assert rows == [("a", 0.5, 2.0), ("b", 1798156800.25, 2.0)]


async def test_several_gateways_can_migrate_at_once(unmigrated_url):
    databases = [open_database_for(unmigrated_url) for _ in range(6)]
    await asyncio.gather(*(one.execute(INSERT, (str(n), str(n), 0.0)) for n, one in enumerate(databases)))
    assert await databases[0].fetch("SELECT COUNT(*) FROM keys") == [(6,)]
    for one in databases:
        await one.close()


async def test_a_newer_schema_is_refused(url, database):
    await database.execute("UPDATE alembic_version SET version_num = '9999'")
    later = open_database_for(url)
    with pytest.raises(DatabaseError, match="newer thinkwire"):
        await later.fetch("SELECT 1")
    await later.close()


async def test_the_file_is_private_and_made_at_the_first_write():
    database = open_database_for(None)
    assert await database.fetch("SELECT COUNT(*) FROM keys") == [(0,)]
    assert not home().exists()
    await database.execute(INSERT, ("a", "1", 0.0))
    assert {stat.S_IMODE(path.stat().st_mode) for path in home().iterdir()} == {0o600}
    await database.close()


async def test_each_commit_to_the_file_is_synced():
    database, full = open_database_for(None), 2
    await database.execute(INSERT, ("a", "1", 0.0))
    assert await database.fetch("PRAGMA synchronous") == [(full,)]
    await database.close()


def test_the_migrations_are_numbered_in_a_row():
    """Git sees no conflict between two branches that take the same number."""
    files = sorted(schema.MAIN.folder.iterdir())
    assert [(file.name[:5], file.suffix) for file in files] == [
        (f"{number:04}_", ".sql") for number in range(1, len(files) + 1)
    ]


@pytest.fixture
def add_migration(tmp_path, monkeypatch):
    folder = shutil.copytree(schema.MAIN.folder, tmp_path / "migrations")
    monkeypatch.setattr(schema.MAIN, "folder", folder)

    def add(script):
        number = f"{len(list(folder.iterdir())) + 1:04}"
        (folder / f"{number}_test.sql").write_text(script)
        return number

    return add


async def fetch_anew(url, sql):
    database = open_database_for(url)
    try:
        return await database.fetch(sql)
    finally:
        await database.close()


async def test_new_files_run_once_and_in_order_however_many_gateways_start(url, database, add_migration):
    await database.execute(INSERT, ("a", "1", 0.0))
    add_migration("-- A note; no more.\nALTER TABLE keys ADD COLUMN note TEXT NOT NULL DEFAULT 'why?; '")
    last = add_migration("UPDATE keys SET note = note || /* sqlite: 'file' */ /* postgresql:\n'server' */;")
    found = await asyncio.gather(*(fetch_anew(url, "SELECT name, note FROM keys") for _ in range(6)))
    assert found == [[("a", "why?; server" if url else "why?; file")]] * 6
    # Version 0.1.0 asks just this, and refuses what sorts after its own.
    assert await database.fetch("SELECT version_num FROM alembic_version") == [(last,)]
    assert last > "0001"


async def test_the_manuals_migration_runs(url, add_migration):
    page = (Path(__file__).parents[2] / "docs/contributing/storage.md").read_text("utf-8")
    add_migration(page.partition("```sql")[2].partition("```")[0])
    assert await fetch_anew(url, "SELECT COUNT(content) FROM attachments") == [(0,)]


async def test_a_migration_that_fails_changes_nothing(url, database, add_migration):
    await database.execute(INSERT, ("a", "1", 0.0))
    before = [await database.fetch(sql) for sql in (schema.VERSION_QUERY, "SELECT * FROM keys")]
    add_migration("ALTER TABLE keys ADD COLUMN note TEXT;")
    add_migration("DELETE FROM keys; DELETE FROM nowhere;")
    with pytest.raises(DatabaseError, match="nowhere"):
        await fetch_anew(url, "SELECT 1")
    assert [await database.fetch(sql) for sql in (schema.VERSION_QUERY, "SELECT * FROM keys")] == before


@pytest.mark.engines
async def test_both_databases_get_the_same_columns(empty_url):
    in_sqlite = await fetch_anew(
        None,
        "SELECT one.name, field.name FROM sqlite_master AS one, pragma_table_info(one.name) AS field"
        " WHERE one.type = 'table'",
    )
    in_postgres = await fetch_anew(
        empty_url,
        "SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = 'public'",
    )
    assert ("ledger", "reasoning_tokens") in in_sqlite
    assert sorted(in_sqlite) == sorted(in_postgres)


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://u:hunter2@127.0.0.1:{port}/db",
        "postgresql://u:hunter2@127.0.0.1:{port}/db?sslmode=odd",
        "postgresql://127.0.0.1:hunter2/x@127.0.0.1:{port}/db",
        "mysql://u:hunter2@127.0.0.1:{port}/db",
    ],
)
async def test_no_error_holds_the_password(form):
    with socket.socket() as refusing, pytest.raises(ThinkwireError, match="database_url") as raised:
        refusing.bind(("127.0.0.1", 0))
        await open_database_for(form.format(port=refusing.getsockname()[1])).fetch("SELECT 1")
    assert "hunter2" not in str(raised.value)


@pytest.mark.engines
async def test_a_silent_server_is_given_up_on_and_found_again(server, empty_url, monkeypatch):
    database = open_database_for(empty_url)
    await database.execute(INSERT, ("a", "1", 0.0))
    with server.frozen(), monkeypatch.context() as patch:
        patch.setattr("thinkwire.store.database.postgres._STATEMENT_SECONDS", 0.2)
        patch.setattr("thinkwire.store.database.postgres._COOLDOWN_SECONDS", 0)
        for _ in range(6):
            with pytest.raises(DatabaseError, match="did not answer"):
                await database.transact([(INSERT, [("b", "2", 0.0)])])
    assert await database.fetch("SELECT name FROM keys") == [("a",)]
    await database.close()


@pytest.mark.engines
@pytest.mark.parametrize(
    "hold", ["LOCK spending", "INSERT INTO spending VALUES ('a', 0)"], ids=["prepare", "run"]
)
async def test_a_gateway_that_stops_inside_a_transaction_holds_no_row_for_long(empty_url, hold):
    async def write():
        for _ in range(2):  # As the ledger tries again.
            with suppress(DatabaseError):
                await other.transact([(INSERT, [("a", "other", 0.0)])])
        found = await other.fetch("SELECT digest FROM keys")
        await other.close()
        return found

    stopping, other, holder = (
        open_database_for(empty_url),
        open_database_for(empty_url),
        await asyncpg.connect(empty_url),
    )
    await holder.execute(f"BEGIN; {hold}")
    steps = [(INSERT, [("a", "stopped", 0.0)]), ("INSERT INTO spending VALUES (?, 0)", [("a",)])]
    writing = asyncio.create_task(stopping.transact(steps))
    while not await holder.fetchval("SELECT COUNT(*) FROM pg_locks WHERE NOT granted"):
        assert not writing.done()
    holder.terminate()
    with ThreadPoolExecutor(1) as thread:  # To wait for it stops this loop.
        assert thread.submit(asyncio.run, write()).result() == [("other",)]
    with pytest.raises(DatabaseError):
        await writing
    await stopping.close()


@pytest.mark.engines
async def test_a_query_that_is_given_up_keeps_no_connection_on_the_server(empty_url):
    database, holder = open_database_for(empty_url), await asyncpg.connect(empty_url)
    await database.fetch("SELECT 1")
    await holder.execute("BEGIN; LOCK ledger")
    for _ in range(10):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(database.fetch("SELECT id FROM ledger"), 0.15)
    assert await database.fetch("SELECT COUNT(*) FROM keys") == [(0,)]
    await database.close()
    assert await holder.fetchval("SELECT COUNT(*) FROM pg_locks WHERE NOT granted") == 0
    await holder.close()
