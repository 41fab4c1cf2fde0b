"""Encrypt with the gateway's secret: the caches, the ledger's text, and thinking that a client sends back."""

import base64
import hashlib
import os
import secrets
import tempfile
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import msgspec

from thinkwire.core.errors import ThinkwireError
from thinkwire.reasoning.carry.history import Carried
from thinkwire.store.sync import sync_folder, write_synced

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM, AESSIV

# The version of the format: this, then the nonce and the AES-256-GCM ciphertext of JSON, in URL-safe base64.
PREFIX = "tw1."
_NONCE_BYTES = 12


class Cipher:
    """The key comes from `secret`, or else from a file that is made at first use."""

    def __init__(self, secret: str | None, key_file: Path) -> None:
        self._secret = secret
        self._key_file = key_file

    def close(self, carried: Carried, owner: bytes) -> str:
        """Seal thinking, so that a client can neither read it, change it nor pass it to another."""
        return self.seal(carried, owner)

    def open(self, token: str, owner: bytes) -> Carried | None:
        return cast(Carried | None, self.unseal(token, owner, Carried))

    def seal(self, value: object, owner: bytes) -> str:
        nonce = os.urandom(_NONCE_BYTES)
        sealed = nonce + self._cipher.encrypt(nonce, msgspec.json.encode(value), owner)
        return PREFIX + base64.urlsafe_b64encode(sealed).decode()

    def unseal(self, token: str, owner: bytes, shape: Any = Any) -> Any:
        """None for a token that is not ours, was changed, or was sealed for another owner."""
        from cryptography.exceptions import InvalidTag

        if token.startswith(PREFIX):
            with suppress(ValueError, InvalidTag):
                sealed = base64.urlsafe_b64decode(token.removeprefix(PREFIX))
                plain = self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], owner)
                return msgspec.json.decode(plain, type=shape)
        return None

    def digest(self, value: bytes) -> bytes:
        """Return a name for `value` that can be stored, since it reveals nothing without the secret."""
        return hashlib.blake2b(value, digest_size=32, key=self._key, person=b"cache id").digest()

    def encrypt(self, entry_key: bytes, value: bytes) -> bytes:
        return self._entry_cipher(entry_key).encrypt(value, None)

    def decrypt(self, entry_key: bytes, ciphertext: bytes) -> bytes:
        from cryptography.exceptions import InvalidTag

        try:
            return self._entry_cipher(entry_key).decrypt(ciphertext, None)
        except InvalidTag:
            raise ThinkwireError("A stored entry is damaged.") from None

    def _entry_cipher(self, entry_key: bytes) -> "AESSIV":
        """AES-256-SIV is deterministic, which lets a database compare two values of one entry."""
        from cryptography.hazmat.primitives.ciphers.aead import AESSIV

        return AESSIV(hashlib.blake2b(entry_key, key=self._key, person=b"cache key").digest())

    @cached_property
    def _cipher(self) -> "AESGCM":
        # The library is imported at first use, since a gateway that stores nothing never needs it.
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        return AESGCM(self._key)

    @cached_property
    def _key(self) -> bytes:
        return hashlib.sha256(self._secret.encode() if self._secret else self._stored_secret()).digest()

    def _stored_secret(self) -> bytes:
        path = self._key_file
        try:
            if not path.exists():
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                # Linked into place whole, so that of two workers that race, both read the winner's.
                with tempfile.NamedTemporaryFile(dir=path.parent) as draft, suppress(FileExistsError):
                    write_synced(draft, secrets.token_hex(32).encode())
                    os.link(draft.name, path)
                sync_folder(path.parent)
            return path.read_bytes().strip()
        except OSError as error:
            raise ThinkwireError(
                f"Cannot use {path}: {error.strerror}. Set `secret` in the config."
            ) from None
