"""Encrypt thinking for a client to hold and send back: it can neither read it, change it nor pass it on."""

import base64
import hashlib
import os
import secrets
import tempfile
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from thinkwire.core.errors import ThinkwireError
from thinkwire.reasoning.carry.history import Carried

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

# The version of the format: this, then the nonce and the AES-256-GCM ciphertext of JSON, in URL-safe base64.
PREFIX = "tw1."
_NONCE_BYTES = 12


class Cipher:
    """The key comes from `secret`, or else from a file that is made at first use."""

    def __init__(self, secret: str | None, key_file: Path) -> None:
        self._secret = secret
        self._key_file = key_file

    def close(self, carried: Carried, owner: bytes) -> str:
        nonce = os.urandom(_NONCE_BYTES)
        sealed = nonce + self._cipher.encrypt(nonce, msgspec.json.encode(carried), owner)
        return PREFIX + base64.urlsafe_b64encode(sealed).decode()

    def open(self, token: str, owner: bytes) -> Carried | None:
        """None for a token that is not ours, was changed, or was sealed for another owner."""
        from cryptography.exceptions import InvalidTag

        if token.startswith(PREFIX):
            with suppress(ValueError, InvalidTag):
                sealed = base64.urlsafe_b64decode(token.removeprefix(PREFIX))
                plain = self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], owner)
                return msgspec.json.decode(plain, type=Carried)
        return None

    @cached_property
    def _cipher(self) -> "AESGCM":
        # Imported here: a gateway that serves only chat never needs it.
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        return AESGCM(
            hashlib.sha256(self._secret.encode() if self._secret else self._stored_secret()).digest()
        )

    def _stored_secret(self) -> bytes:
        path = self._key_file
        try:
            if not path.exists():
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                # Linked into place whole, so that of two workers that race, both read the winner's.
                with tempfile.NamedTemporaryFile(dir=path.parent) as draft, suppress(FileExistsError):
                    draft.write(secrets.token_hex(32).encode())
                    draft.flush()
                    os.link(draft.name, path)
            return path.read_bytes().strip()
        except OSError as error:
            raise ThinkwireError(
                f"Cannot use {path}: {error.strerror}. Set `secret` in the config."
            ) from None
