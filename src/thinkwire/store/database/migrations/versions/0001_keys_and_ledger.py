"""Keys, the ledger and its sums, and what gateways share."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, LargeBinary, Text

revision = "0001"
down_revision = None


def _keys(kind: Any, names: str) -> list[Column[Any]]:
    return [Column(name, kind, primary_key=True, autoincrement=False) for name in names.split()]


def _required(kind: Any, names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names.split()]


def _optional(kind: Any, names: str) -> list[Column[Any]]:
    return [Column(name, kind) for name in names.split()]


def upgrade() -> None:
    op.create_table(
        "keys",
        *_keys(Text, "name"),
        Column("digest", Text, nullable=False, unique=True),
        *_required(Double, "created"),
        *_optional(Double, "revoked"),
        *_required(Text, "rules"),
    )
    op.create_table(
        "ledger",
        # The time is first, so that the index grows at its end and serves a range of dates.
        *_keys(Double, "time"),
        *_keys(Text, "id"),
        *_required(Text, "api key requested model dialect outcome error"),
        *_required(Boolean, "stream"),
        *_required(BigInteger, "status prompt_tokens cached_tokens completion_tokens reasoning_tokens"),
        *_required(BigInteger, "billed_prompt_tokens billed_completion_tokens"),
        *_optional(Double, "first_token first_answer duration cost thinking_cost"),
        *_optional(Text, "count thinking_ended traceparent text"),
    )
    op.create_table(
        "daily_usage",
        *_keys(Text, "day model key"),
        *_required(BigInteger, "requests errors prompt_tokens reasoning_tokens answer_tokens"),
        *_optional(Double, "cost thinking_cost"),
        sqlite_with_rowid=False,
    )
    for table, kind, name in (("daily_endings", Text, "ended"), ("daily_lengths", BigInteger, "up_to")):
        op.create_table(
            table,
            *_keys(Text, "day model key"),
            *_keys(kind, name),
            *_required(BigInteger, "requests"),
            sqlite_with_rowid=False,
        )
    op.create_table("spending", *_keys(Text, "key"), *_required(Double, "cost"))
    op.create_table("secrets", *_keys(Text, "name"), *_required(Text, "value"))
    op.create_table(
        "shelves",
        *_keys(Text, "shelf"),
        *_keys(LargeBinary, "key"),
        *_required(Double, "used"),
        *_required(LargeBinary, "value"),
    )
