"""Terminal output: escape untrusted text, and print notices to stderr."""

import sys

# Each character is replaced alone, so it does not matter where a stream cuts an escape sequence.
_ESCAPES: dict[int, str | None] = {
    **{code: chr(0x2400 + code) for code in range(0x20) if chr(code) not in "\t\n"},
    **dict.fromkeys(range(0x7F, 0xA0), "\N{REPLACEMENT CHARACTER}"),
    ord("\r"): None,
}


def printable(text: str) -> str:
    """Show control characters as symbols (␛ for escape). Tabs and line feeds stay."""
    return text.translate(_ESCAPES)


def print_notice(message: str) -> None:
    """Print a notice or a problem to stderr, on one line."""
    print("thinkwire:", printable(" ".join(message.splitlines())), file=sys.stderr)
