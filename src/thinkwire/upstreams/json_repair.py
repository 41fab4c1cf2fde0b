"""Repair the invalid JSON that some engines write: non-finite numbers and lone surrogates."""

import re

# -9999 is OpenAI's logprob for an impossible token.
_NUMBERS = {b"-Infinity": b"-9999.0", b"Infinity": b"9999.0", b"NaN": b"null"}
_STRING_OR_NUMBER = re.compile(rb'"(?:[^"\\]++|\\.)*+"|-?Infinity|NaN', re.DOTALL)
_HIGH, _LOW = rb"\\u[dD][89abAB][0-9a-fA-F]{2}", rb"\\u[dD][c-fC-F][0-9a-fA-F]{2}"
_ESCAPE = re.compile(rb"%b%b|(%b)|(%b)|\\." % (_HIGH, _LOW, _HIGH, _LOW), re.DOTALL)
_INDEX = re.compile(rb'"index": ?(\d{1,9})')
_REPLACEMENT = rb"\ufffd"


class JsonRepairer:
    """Repairs one reply. A server that slices UTF-16 text can split a surrogate pair across chunks."""

    def __init__(self) -> None:
        # The high surrogate that ended each choice's last chunk.
        self._held: dict[bytes, bytes] = {}

    def repaired(self, data: bytes) -> bytes:
        choice = found[1] if (found := _INDEX.search(data)) else b""
        high_surrogate = self._held.pop(choice, None)

        def escape(match: re.Match[bytes]) -> bytes:
            if match[1] and match.end() == len(match.string) - 1:
                self._held[choice] = match[1]
                return b""
            if match[2] and match.start() == 1 and high_surrogate:
                return high_surrogate + match[2]
            return _REPLACEMENT if match.lastindex else match[0]

        return _STRING_OR_NUMBER.sub(
            lambda match: _NUMBERS.get(match[0]) or _ESCAPE.sub(escape, match[0]), data
        )
