"""The SQL that brings the database up to date: the files `migrations/NNNN_name.sql` that it has not yet run.

A file serves both databases. What only one of them takes is written as `/* sqlite: ... */` or
`/* postgresql: ... */`.
"""

import re
from pathlib import Path
from typing import Literal

from thinkwire.store.database.base import NewerSchemaError

MIGRATIONS = Path(__file__).parent / "migrations"
VERSION_QUERY = "SELECT version_num FROM alembic_version"


def upgrade_script(dialect: Literal["sqlite", "postgresql"], version: str | None) -> str:
    """To be run in one transaction. It is empty where nothing is missing. A new database has no version."""
    files = sorted(MIGRATIONS.glob("[0-9][0-9][0-9][0-9]_*.sql"))
    versions = [None, *(file.name[:4] for file in files)]
    if version not in versions:
        raise NewerSchemaError(f"A newer thinkwire wrote the database (schema {version}). Upgrade this one.")
    if version == versions[-1]:
        return ""
    missing = [file.read_text("utf-8") for file in files[versions.index(version) :]]
    script = "\n;".join([*missing, f"UPDATE alembic_version SET version_num = '{versions[-1]}'"])
    return re.sub(rf"/\* {dialect}:(.*?)\*/", r"\1", script, flags=re.DOTALL)
