"""The progress bar of the commands."""

from tqdm import tqdm


def progress_bar(total: int | None, unit: str, *, done: int = 0, hidden: bool = False) -> tqdm:
    """It shows on stderr, if that is a terminal, and is erased at its end."""
    return tqdm(
        total=total,
        initial=done,
        unit=unit,
        unit_scale=unit == "B",
        leave=False,
        disable=hidden or None,
        # tqdm would draw nothing on a terminal that does not report its size.
        ncols=72,
        nrows=2,
    )
