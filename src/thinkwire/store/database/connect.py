"""Open the database that the settings name."""

from thinkwire.core.errors import ConfigError
from thinkwire.core.home import home
from thinkwire.store.database.base import Database
from thinkwire.store.database.schema import MAIN
from thinkwire.store.database.sqlite import SqliteDatabase


def open_database_for(database_url: str | None, connections: int = 4) -> Database:
    """PostgreSQL at this URL, or else a SQLite file in the home. Close it after use."""
    if not database_url:
        # A power cut must not undo a revocation, or lose a batch whose backlog file is already gone.
        return SqliteDatabase(home() / "thinkwire.sqlite3", MAIN, durable=True)
    if not database_url.startswith(("postgresql://", "postgres://")):
        raise ConfigError("`database_url` must begin with postgresql://. Leave it out to use SQLite.")
    try:
        from thinkwire.store.database.postgres import PostgresDatabase
    except ModuleNotFoundError:
        raise ConfigError("`database_url` needs a driver. In the clone: pip install '.[postgres]'") from None
    return PostgresDatabase(database_url, connections)
