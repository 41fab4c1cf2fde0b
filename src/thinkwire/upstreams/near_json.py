"""Mend what engines write that is not JSON: numbers that are not finite, and half characters."""

import re

# What OpenAI gives for a token that cannot be.
_NUMBERS = {b"-Infinity": b"-9999.0", b"Infinity": b"9999.0", b"NaN": b"null"}
_STRING_OR_NUMBER = re.compile(rb'"(?:[^"\\]++|\\.)*+"|-?Infinity|NaN', re.DOTALL)
_HIGH, _LOW = rb"\\u[dD][89abAB][0-9a-fA-F]{2}", rb"\\u[dD][c-fC-F][0-9a-fA-F]{2}"
_ESCAPE = re.compile(rb"%b%b|(%b)|(%b)|\\." % (_HIGH, _LOW, _HIGH, _LOW), re.DOTALL)
_INDEX = re.compile(rb'"index": ?(\d{1,9})')
_REPLACEMENT = rb"\ufffd"


class NearJson:
    """For one reply. A server that cuts its text in UTF-16 can end a chunk between a character's halves."""

    def __init__(self) -> None:
        # The first half that each choice's last chunk ended on.
        self._held: dict[bytes, bytes] = {}

    def mended(self, data: bytes) -> bytes:
        choice = found[1] if (found := _INDEX.search(data)) else b""
        first_half = self._held.pop(choice, None)

        def escape(match: re.Match[bytes]) -> bytes:
            if match[1] and match.end() == len(match.string) - 1:
                self._held[choice] = match[1]
                return b""
            if match[2] and match.start() == 1 and first_half:
                return first_half + match[2]
            return _REPLACEMENT if match.lastindex else match[0]

        return _STRING_OR_NUMBER.sub(
            lambda match: _NUMBERS.get(match[0]) or _ESCAPE.sub(escape, match[0]), data
        )
