"""Get an upstream's key from a command, and renew it before it expires or when it is rejected."""

import asyncio
import base64
import logging
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec

from thinkwire.core.errors import upstream_fault

log = logging.getLogger("thinkwire")

_TIMEOUT_SECONDS = 30
# The assumed lifetime of a key that does not state its expiry.
_DEFAULT_TTL_SECONDS = 600
# A key is renewed this long before it expires, or halfway through its life if that is later.
_EARLY_SECONDS = 300
# The pause after a run that failed or gave the same key, so that not every request runs the command.
_COOLDOWN_SECONDS = 5
_MAX_KEY_CHARS = 16384


class _Claims(msgspec.Struct):
    exp: float


class KeyCommand:
    """An upstream's key command. A string is run by the shell. `hide` is called with each new key."""

    def __init__(self, upstream: str, command: str | tuple[str, ...], hide: Callable[[str], None]) -> None:
        self._upstream, self._command, self._hide = upstream, command, hide
        self._key = self._problem = ""
        # Wall-clock times, since that is how a token states its expiry.
        self._renew_at = self._expires = self._cooldown_until = 0.0
        self._running: asyncio.Task[None] | None = None

    async def key(self, *, refused: str | None = None) -> str:
        """The current key. A caller waits only if it is `refused` or expired, and callers share one run."""
        now = time.time()
        unusable = self._key == refused or now >= self._expires
        if (unusable or now >= self._renew_at) and now >= self._cooldown_until and not self._running:
            self._running = asyncio.create_task(self._renew())
        if unusable and self._running:
            await asyncio.shield(self._running)
        if not self._key or (unusable and self._problem):
            problem = f"has no key: its `api_key_command` {self._problem}. The gateway's log has the cause"
            raise upstream_fault(self._upstream, problem, "upstream_unreachable")
        return self._key

    async def _renew(self) -> None:
        try:
            key, self._problem = await asyncio.to_thread(self._run)
        finally:
            self._running = None
        now = time.time()
        self._cooldown_until = now + _COOLDOWN_SECONDS if key in ("", self._key) else 0
        if key:
            self._hide(key)
            self._key, self._expires = key, _expiry(key) or now + _DEFAULT_TTL_SECONDS
            self._renew_at = max(self._expires - _EARLY_SECONDS, (now + self._expires) / 2)

    def _run(self) -> tuple[str, str]:
        """Return the key and the problem, one of which is empty. The command's stdout is never logged."""
        try:
            ran = subprocess.run(
                self._command,
                shell=isinstance(self._command, str),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=_TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            problem, cause = f"did not end in {_TIMEOUT_SECONDS} seconds", ""
        except (OSError, ValueError) as error:
            problem, cause = "cannot be run", str(error)
        else:
            key, cause = ran.stdout.strip(), ran.stderr
            if ran.returncode:
                problem = f"ended with status {ran.returncode}"
            elif 0 < len(key) <= _MAX_KEY_CHARS and key.isascii() and key.isprintable() and " " not in key:
                return key, ""
            else:
                problem = "must print the key, and nothing else"
            for secret in filter(None, (key, self._key)):
                cause = cause.replace(secret, "[secret]")
        detail = " ".join(cause.split())[:1000]
        log.warning("The `api_key_command` of the upstream %r %s. %s", self._upstream, problem, detail)
        return "", problem


def _expiry(token: str) -> float | None:
    """The `exp` claim, if the key is a JSON Web Token such as Entra's."""
    with suppress(IndexError, ValueError, msgspec.DecodeError):
        return msgspec.json.decode(base64.urlsafe_b64decode(token.split(".")[1] + "=="), type=_Claims).exp
    return None
