"""Build the SQL that brings a database up to date, from the files `NNNN_name.sql` that it has not yet run.

A file of the main schema serves both databases. What only one of them takes is written as
`/* sqlite: ... */` or `/* postgresql: ... */`.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from thinkwire.store.database.base import NewerSchemaError


@dataclass
class Schema:
    """A folder of migrations, and the statement that records the number of the last one."""

    folder: Path
    set_version: str = "PRAGMA user_version = {}"

    def upgrade_script(self, dialect: Literal["sqlite", "postgresql"], version: int) -> str:
        """Run it in one transaction. It is empty if nothing is missing. A new database has version 0."""
        files = sorted(self.folder.glob("[0-9][0-9][0-9][0-9]_*.sql"))
        if version > len(files):
            raise NewerSchemaError(
                f"A newer thinkwire wrote the database (schema {version}). Upgrade this one."
            )
        if not (missing := [file.read_text("utf-8") for file in files[version:]]):
            return ""
        script = "\n;".join([*missing, self.set_version.format(len(files))])
        return re.sub(rf"/\* {dialect}:(.*?)\*/", r"\1", script, flags=re.DOTALL)


# Keys, the ledger and, in PostgreSQL, the caches.
MAIN = Schema(Path(__file__).parent / "migrations", "UPDATE alembic_version SET version_num = '{:04}'")
VERSION_QUERY = "SELECT version_num FROM alembic_version"
