"""Encrypt and decrypt the parts of a record that can hold a caller's words."""

import logging
import re

from msgspec.structs import replace

from thinkwire.core.errors import ThinkwireError
from thinkwire.core.events import Json
from thinkwire.core.record import Record
from thinkwire.store.encryption import Cipher

_FIELDS = ("text", "message")
_MAX_MESSAGE_CHARS = 2000
# The upstream's own secrets are gone already. These are the usual shapes of those that a request may hold.
_SECRET = re.compile(
    r"(?:(?<![a-z0-9])(?:tw-|sk-|xai-|gsk_|hf_|gh[ops]_|AIza|AKIA|eyJ)|(?<=[Bb]earer ))[\w.~+/=-]{12,}"
    r"|(?<=://)[^\s/@:]*:[^\s/@]+(?=@)",
    re.ASCII,
)


def encrypted(record: Record, cipher: Cipher, *, keeps_message: bool) -> Record:
    """Each part is bound to its record's id, so that it cannot be moved to another key's record."""
    if not (record.text or record.message):
        return record
    owner = record.id.encode()
    try:
        message = _cleaned(record.message) if record.message and keeps_message else None
        return replace(
            record,
            text=record.text and cipher.seal(record.text, owner),
            message=message and cipher.seal(message, owner),
        )
    except ThinkwireError as error:
        logging.getLogger("thinkwire").warning("A request is recorded without its text. %s", error)
        return replace(record, text=None, message=None)


def decrypted(found: Json, cipher: Cipher | None) -> Json:
    """With no `cipher`, the reader may not see the record's text. `withheld` says why any is missing."""
    found = found | {"withheld": None}
    for name in _FIELDS:
        if (value := found[name]) and cipher is None:
            found[name], found["withheld"] = None, "not_yours"
        # Releases before 0.2.0 stored the text as it is.
        elif cipher and isinstance(value, str):
            found[name] = cipher.unseal(value, found["id"].encode())
            if found[name] is None:
                found["withheld"] = "other_secret"
    return found


def _cleaned(message: str) -> str:
    """Secrets go before the cut, which could leave too little of one to know it by."""
    text = _SECRET.sub("[secret]", message[: 2 * _MAX_MESSAGE_CHARS]).encode(errors="replace").decode()
    return text if len(text) <= _MAX_MESSAGE_CHARS else f"{text[: _MAX_MESSAGE_CHARS - 1]}…"
