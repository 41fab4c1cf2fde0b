"""The statements that bring the database's schema up to date.

Alembic writes them, offline and in a child process: the gateway never imports it, and it never sees the URL.
"""

import subprocess
import sys
from pathlib import Path

from thinkwire.store.database.base import DatabaseError

# The newest revision in migrations/versions.
HEAD = "0001"
VERSION_QUERY = "SELECT version_num FROM alembic_version"
MIGRATIONS = Path(__file__).parent / "migrations"
# What Alembic writes for an empty SQLite file, kept so that a new home does not wait for it.
NEW_SQLITE = MIGRATIONS / "new_sqlite.sql"


def upgrade_statements(dialect: str, version: str | None) -> list[str]:
    if version == HEAD:
        return []
    if version and version > HEAD:
        raise DatabaseError(f"A newer thinkwire wrote the database (schema {version}). Upgrade this one.")
    new_file = dialect == "sqlite" and version is None
    script = NEW_SQLITE.read_text("utf-8") if new_file else alembic_script(dialect, version)
    return [statement for statement in script.split(";\n") if statement.strip()]


def alembic_script(dialect: str, version: str | None) -> str:
    options = ["-c", str(MIGRATIONS / "alembic.ini"), "-x", f"dialect={dialect}"]
    command = [sys.executable, "-P", "-m", "alembic", *options, "upgrade", f"{version or 'base'}:{HEAD}"]
    done = subprocess.run([*command, "--sql"], capture_output=True, text=True)
    if done.returncode:
        problem = (done.stdout + done.stderr).strip().rpartition("\n")[2]
        raise DatabaseError(f"Cannot migrate the database from schema {version}: {problem}")
    return done.stdout
