"""Lay rows of text out as a table."""

from collections.abc import Sequence


def in_columns(rows: Sequence[Sequence[str]], *, left: int) -> list[str]:
    """A line for each row. The first `left` columns are flush left, and the rest flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    layout = "  ".join(f"{{:{'<' if at < left else '>'}{width}}}" for at, width in enumerate(widths))
    return [layout.format(*row).rstrip() for row in rows]
