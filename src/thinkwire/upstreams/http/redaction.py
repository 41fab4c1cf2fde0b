"""Redact an upstream's secrets from its errors, which often quote the request."""

import re
from collections import deque
from collections.abc import Iterable
from typing import Any

from yarl import URL

from thinkwire.core.errors import ApiError

_HIDDEN = "[secret]"
_SECRET_NAME = re.compile("auth|key|token|secret|pass", re.IGNORECASE)
# A shorter value also occurs in ordinary text, so it is redacted only as a whole word, and only if its name
# marks it as secret.
_MIN_LONG_CHARS = 8
_MAX_RENEWED_KEYS = 16
# Dummy keys for a local engine that needs none. They are not redacted, nor is the upstream's name.
_PLACEHOLDERS = ("", "none", "null", "empty", "dummy", "unused")


class Redaction:
    """Knows one upstream's secrets: its headers' values, and those in its URLs."""

    def __init__(self, upstream: str, headers: Iterable[tuple[str, str]], urls: Iterable[URL]) -> None:
        given = [(name, value.rpartition(" ")[2]) for name, value in headers]
        for url in urls:
            as_written = (pair.partition("=")[::2] for pair in url.raw_query_string.split("&"))
            passwords = (("password", one or "") for one in (url.password, url.raw_password))
            given += (*url.query.items(), *as_written, *passwords)
        secrets = {
            value
            for name, value in given
            if _SECRET_NAME.search(name) or (len(value) >= _MIN_LONG_CHARS and "version" not in name.lower())
        }
        real = (one for one in secrets if one.lower() not in (*_PLACEHOLDERS, upstream.lower()))
        self._upstream = upstream
        self._fixed, self._tokens = set(real), deque[str](maxlen=_MAX_RENEWED_KEYS)
        self._compile()

    def add(self, token: str) -> None:
        """Add a renewed key. Recent ones stay redacted, since running requests may still use them."""
        if token not in self._tokens:
            self._tokens.append(token)
            self._compile()

    def _compile(self) -> None:
        longest_first = sorted({*self._fixed, *self._tokens}, key=len, reverse=True)
        long = "|".join(_any_escaping(one) for one in longest_first if len(one) >= _MIN_LONG_CHARS) or "(?!)"
        short = (rf"(?<![\w.]){re.escape(one)}(?!\w)" for one in longest_first if len(one) < _MIN_LONG_CHARS)
        self._long, self._any = re.compile(long.encode()), re.compile("|".join((long, *short)))

    def of_bytes(self, error: bytes) -> bytes:
        """Redact a body before it is parsed or truncated. Short secrets stay, as they may be JSON syntax."""
        return self._long.sub(_HIDDEN.encode(), error)

    def of_json(self, error: Any) -> Any:
        """Redact an error body that is forwarded in its own shape."""
        if isinstance(error, dict):
            return {name: self.of_json(value) for name, value in error.items()}
        if isinstance(error, list):
            return [self.of_json(value) for value in error]
        return self._any.sub(_HIDDEN, error) if isinstance(error, str) else error

    def of_error(self, error: ApiError) -> ApiError:
        """Redact an error of this upstream's, and mark it as that."""
        hide, error.upstream = self._any.sub, self._upstream
        error.message, error.kind = hide(_HIDDEN, error.message), hide(_HIDDEN, error.kind)
        error.code = error.code and hide(_HIDDEN, error.code)
        error.param = error.param and hide(_HIDDEN, error.param)
        error.extra = {key: value for key, value in error.extra.items() if not self._any.search(str(value))}
        error.args = (error.message,)
        return error


def _any_escaping(secret: str) -> str:
    """A pattern for the secret, plain or escaped as in JSON, nested JSON, a URL or HTML."""

    def escapes(match: re.Match[str]) -> str:
        char, code = match[0], ord(match[0])
        percent = "".join(f"%{byte:02x}" for byte in char.encode())
        return (
            rf"(?:\\{{0,7}}{re.escape(char)}|(?i:\\{{1,4}}u{code:04x}|{percent}|&#x0*{code:x};|&#0*{code};))"
        )

    return re.sub("[^A-Za-z0-9]", escapes, secret)
