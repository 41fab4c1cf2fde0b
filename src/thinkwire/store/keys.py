"""The callers' keys in the database: only a digest of each, with its name and its rules."""

import hashlib
import re
import secrets
import time
from datetime import UTC, datetime

import msgspec

from thinkwire.core.errors import ApiError, ThinkwireError
from thinkwire.core.events import Json
from thinkwire.core.key_rules import Rules, as_iso
from thinkwire.store.database.base import Database, DuplicateError
from thinkwire.store.usage import spent_by_key, spent_since

PREFIX = "tw-"

_SELECT = """
SELECT name, digest, COALESCE(first_digest, digest), old_digest, rules, created, revoked, edited, old_until
FROM keys ORDER BY created
"""
_ROTATE = """
UPDATE keys SET first_digest = COALESCE(first_digest, digest), old_digest = digest, digest = ?, old_until = ?
WHERE name = ?
"""


class Key(msgspec.Struct, frozen=True):
    """A key as it is stored, without its secret. The times are in seconds since the epoch."""

    name: str
    digest: bytes
    # The digest of its first secret, under which all that it has stored is found.
    owner: bytes
    # The digest of the secret before the last rotation, which works until `old_until`.
    old_digest: bytes | None
    rules: Rules
    created: float
    revoked: float | None
    edited: float | None
    old_until: float | None


def key_digest(key: str) -> bytes:
    """A key is 256 random bits, so a slow hash or a salt would add nothing."""
    return hashlib.sha256(key.encode(errors="surrogateescape")).digest()


async def create_key(database: Database, name: str, rules: Rules) -> str:
    """Return the key's secret, which is not stored."""
    if not re.fullmatch(r"\w[\w.@-]{0,63}", name):
        problem = (
            f"{name!r} cannot name a key. Use up to 64 letters, digits, '.', '@', '-' and '_', "
            "starting with a letter or a digit."
        )
        raise ApiError(400, problem, code="invalid_value", param="name")
    secret = _new_secret()
    row = (name, key_digest(secret).hex(), time.time(), msgspec.json.encode(rules).decode())
    try:
        await database.execute("INSERT INTO keys (name, digest, created, rules) VALUES (?, ?, ?, ?)", row)
    except DuplicateError:
        problem = f"The name {name!r} is taken. A revoked key keeps its name, for its usage."
        raise ApiError(409, problem, code="name_taken", param="name") from None
    return secret


async def list_keys(database: Database) -> list[Key]:
    """Return every key, revoked or not, oldest first."""
    unhex, decode = bytes.fromhex, msgspec.json.Decoder(Rules).decode
    try:
        return [
            Key(name, unhex(digest), unhex(owner), old and unhex(old), decode(rules), *times)
            for name, digest, owner, old, rules, *times in await database.fetch(_SELECT)
        ]
    except msgspec.DecodeError as error:
        raise ThinkwireError(f"The rules of a key in the database cannot be read: {error}.") from None


async def find_key(database: Database, name: str) -> Key:
    for key in await list_keys(database):
        if key.name == name:
            return key
    raise ApiError(
        404, f"No key is named {name!r}. `thinkwire keys list` shows the names.", code="key_not_found"
    )


async def edit_key(database: Database, name: str, changes: Json) -> None:
    """Apply validated rules by compare-and-swap, so that concurrent edits of different rules both hold."""
    await _check_not_revoked(database, name)
    while True:
        ((stored,),) = await database.fetch("SELECT rules FROM keys WHERE name = ?", (name,))
        rules = msgspec.json.decode(stored, type=Rules)
        if (edited := msgspec.structs.replace(rules, **changes)) == rules:
            return
        row = (msgspec.json.encode(edited).decode(), time.time(), name, stored)
        await database.execute("UPDATE keys SET rules = ?, edited = ? WHERE name = ? AND rules = ?", row)


async def rotate_key(database: Database, name: str, old_until: float | None) -> str:
    """Return the new secret. With no `old_until`, the old one stops at once."""
    await _check_not_revoked(database, name)
    secret = _new_secret()
    await database.execute(_ROTATE, (key_digest(secret).hex(), old_until, name))
    return secret


async def revoke_key(database: Database, name: str) -> None:
    await find_key(database, name)
    await database.execute(
        "UPDATE keys SET revoked = ? WHERE name = ? AND revoked IS NULL", (time.time(), name)
    )


async def describe_keys(database: Database, keys: list[Key]) -> list[Json]:
    """Return the keys with their rules and spending, as the CLI and the HTTP API show them."""
    today = datetime.now(UTC).date()
    spent = {
        "spent": await spent_by_key(database),
        "spent_today": await spent_since(database, today),
        "spent_this_month": await spent_since(database, today.replace(day=1)),
    }
    return [
        {"name": key.name, "created": as_iso(key.created), "revoked": as_iso(key.revoked)}
        | {"edited": as_iso(key.edited), "old_secret_until": as_iso(key.old_until)}
        | {period: totals.get(key.name, 0) for period, totals in spent.items()}
        | msgspec.structs.asdict(key.rules)
        | {"expires": as_iso(key.rules.expires)}
        for key in keys
    ]


async def _check_not_revoked(database: Database, name: str) -> None:
    if (await find_key(database, name)).revoked is not None:
        raise ApiError(409, f"The key {name!r} was revoked, which is permanent.", code="already_revoked")


def _new_secret() -> str:
    return PREFIX + secrets.token_urlsafe(32)
