"""One small async interface to SQLite and PostgreSQL."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

from thinkwire.core.errors import ThinkwireError

Row = tuple[Any, ...]
# A statement, and the parameters of each time that it runs.
Step = tuple[str, Sequence[Sequence[Any]]]


class DatabaseError(ThinkwireError):
    """The database is unavailable, or refused a statement. The message never holds the password."""


class DuplicateError(DatabaseError):
    """A row with this primary key or unique value exists already."""


class NewerSchemaError(DatabaseError):
    """A later release has migrated the database."""


class Database(ABC):
    """Every `?` in a statement is a parameter. It connects and migrates when used, on one event loop."""

    @abstractmethod
    async def fetch(self, sql: str, params: Sequence[Any] = ()) -> list[Row]:
        """The rows of a statement that only reads."""

    async def execute(self, sql: str, params: Sequence[Any] = ()) -> None:
        """Run a statement that writes."""
        await self.transact([(sql, [params])])

    @abstractmethod
    async def transact(self, steps: Sequence[Step]) -> None:
        """Run all the steps, or none."""

    @abstractmethod
    async def checkpoint(self) -> None:
        """Empty the write-ahead log, which still holds deleted rows, if a client may do that."""

    @abstractmethod
    async def close(self) -> None: ...

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
