"""Open one of thinkwire's SQLite files: private to the user, shared by the workers, with a schema version."""

import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from thinkwire.core.errors import ThinkwireError

_WAIT_SECONDS = 10


def connect(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # SQLite gives its side files the mode of this one. To close an existing file would drop SQLite's locks.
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


def open_versioned(path: Path, migrations: Sequence[Sequence[str]]) -> sqlite3.Connection:
    """`migrations[n]` has the statements that lead from version n to the next."""
    try:
        connection = connect(path)
    except OSError as error:
        raise ThinkwireError(
            f"Cannot open {path}: {error}. Set THINKWIRE_HOME to a writable folder."
        ) from None
    except sqlite3.Error as error:
        raise ThinkwireError(f"Cannot use {path}: {error}. Move it away, or set THINKWIRE_HOME.") from None
    try:
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version > len(migrations):
                raise sqlite3.DatabaseError(f"a newer thinkwire wrote it (schema version {version})")
            for statements in migrations[version:]:
                for statement in statements:
                    connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {len(migrations)}")
    except sqlite3.Error as error:
        connection.close()
        raise ThinkwireError(f"Cannot use {path}: {error}. Move it away, or set THINKWIRE_HOME.") from None
    return connection
