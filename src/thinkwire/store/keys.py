"""The callers' keys in the database: only a digest of each, with its name and its rules."""

import hashlib
import re
import secrets
import time
from typing import Annotated

import msgspec

from thinkwire.core.errors import ThinkwireError
from thinkwire.core.options import Count, Positive, ThinkingAs
from thinkwire.store.database.base import Database, DuplicateError

PREFIX = "tw-"


class Rules(msgspec.Struct, frozen=True, kw_only=True):
    """None is no limit."""

    models: tuple[str, ...] | None = None
    requests_per_minute: Positive | None = None
    tokens_per_minute: Positive | None = None
    max_spend: Annotated[float, msgspec.Meta(ge=0, le=1e12)] | None = None
    max_budget: Count | None = None
    thinking_as: ThinkingAs | None = None
    admin: bool = False


class Key(msgspec.Struct, frozen=True):
    """A key as it is stored, without its secret. The times are in seconds since the epoch."""

    name: str
    digest: bytes
    created: float
    revoked: float | None
    rules: Rules


def key_digest(key: str) -> bytes:
    """A key is 256 random bits, so a slow hash or a salt would add nothing."""
    return hashlib.sha256(key.encode(errors="surrogateescape")).digest()


async def create_key(database: Database, name: str, rules: Rules) -> str:
    """The key itself, which cannot be had again."""
    if not re.fullmatch(r"\w[\w.@-]{0,63}", name):
        raise ThinkwireError(
            f"{name!r} cannot name a key. Use up to 64 letters, digits, '.', '@', '-' and '_', "
            "starting with a letter or a digit."
        )
    secret = PREFIX + secrets.token_urlsafe(32)
    row = (name, key_digest(secret).hex(), time.time(), msgspec.json.encode(rules).decode())
    try:
        await database.execute("INSERT INTO keys (name, digest, created, rules) VALUES (?, ?, ?, ?)", row)
    except DuplicateError:
        raise ThinkwireError(
            f"The name {name!r} is taken. A revoked key keeps its name, for its usage."
        ) from None
    return secret


async def list_keys(database: Database) -> list[Key]:
    """Revoked ones too, oldest first."""
    rows = await database.fetch("SELECT name, digest, created, revoked, rules FROM keys ORDER BY created")
    try:
        return [
            Key(name, bytes.fromhex(digest), created, revoked, msgspec.json.decode(rules, type=Rules))
            for name, digest, created, revoked, rules in rows
        ]
    except msgspec.DecodeError as error:
        raise ThinkwireError(f"The rules of a key in the database cannot be read: {error}.") from None


async def revoke_key(database: Database, name: str) -> None:
    if name not in {key.name for key in await list_keys(database)}:
        raise ThinkwireError(f"No key is named {name!r}. `thinkwire keys list` shows the names.")
    await database.execute(
        "UPDATE keys SET revoked = ? WHERE name = ? AND revoked IS NULL", (time.time(), name)
    )
