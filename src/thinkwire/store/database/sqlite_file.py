"""Open one of thinkwire's SQLite files: private to the user, shared by the workers, and migrated."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from thinkwire.store.database.schema import VERSION_QUERY, Schema

_WAIT_SECONDS = 10


def connect(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # SQLite gives its side files the mode of this one. Closing an existing file would drop SQLite's locks.
    with suppress(FileExistsError):
        path.touch(mode=0o600, exist_ok=False)
    connection = sqlite3.connect(path, timeout=_WAIT_SECONDS, check_same_thread=False)
    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        try:
            for pragma in ("synchronous = NORMAL", "journal_mode = WAL", "secure_delete = ON"):
                connection.execute(f"PRAGMA {pragma}").fetchall()
            return connection
        except sqlite3.Error as error:
            # Where two processes turn WAL on at once, SQLite fails one without waiting.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                connection.close()
                raise
            time.sleep(0.01)


def migrated(db: sqlite3.Connection, schema: Schema) -> sqlite3.Connection:
    """Run the missing migrations and return the connection, or close it if they fail."""
    try:
        if schema.upgrade_script("sqlite", _version(db)):
            with db:
                # Of workers that start together, the later ones find nothing to do.
                db.execute("BEGIN IMMEDIATE")
                for statement in _statements(schema.upgrade_script("sqlite", _version(db))):
                    db.execute(statement)
    except BaseException:
        db.close()
        raise
    return db


def _statements(script: str) -> Iterator[str]:
    """`executescript` would commit first, and so give up the lock."""
    statement = ""
    for piece in script.split(";"):
        statement += f"{piece};"
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""


def _version(db: sqlite3.Connection) -> int:
    """The main database keeps its version in a table, as PostgreSQL does. Other files use the pragma."""
    has_table = db.execute("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'").fetchall()
    return int(db.execute(VERSION_QUERY if has_table else "PRAGMA user_version").fetchall()[0][0])
