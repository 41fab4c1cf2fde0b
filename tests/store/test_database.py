import asyncio
import socket
import stat

import pytest
from alembic.script import ScriptDirectory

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


def test_the_kept_script_and_head_are_alembics():
    assert ScriptDirectory(schema.MIGRATIONS).get_current_head() == schema.HEAD
    assert schema.NEW_SQLITE.read_text().split() == schema.alembic_script("sqlite", None).split()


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
        patch.setattr("thinkwire.store.database.postgres._REST_SECONDS", 0)
        for _ in range(6):
            with pytest.raises(DatabaseError, match="did not answer"):
                await database.transact([(INSERT, [("b", "2", 0.0)])])
    assert await database.fetch("SELECT name FROM keys") == [("a",)]
    await database.close()
