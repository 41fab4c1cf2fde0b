"""Tell from the home that its gateway had keys, so that losing the database does not open it."""

import logging
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from thinkwire.core.errors import ConfigError
from thinkwire.core.home import home

_MARKER = "had-keys"


def mark_home() -> None:
    try:
        home().mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):
            (home() / _MARKER).touch(mode=0o600, exist_ok=False)
    except OSError as error:
        logging.getLogger("thinkwire").warning("Set `require_keys`: the home cannot be marked. %s", error)


def sign_of_keys() -> Path | None:
    """Return the file that shows it. Format version 1 had no marker, but only keys have rate limit counts."""
    marker = home() / _MARKER
    try:
        with suppress(FileNotFoundError, NotADirectoryError):
            marker.stat()
            return marker
    except OSError as error:
        raise ConfigError(
            f"Cannot read {home()}: {error.strerror}. Set THINKWIRE_HOME to a folder that this user may use."
        ) from None
    counts = home() / "limits.sqlite3"
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"{counts.absolute().as_uri()}?mode=ro", uri=True)) as file,
    ):
        if file.execute("SELECT 1 FROM buckets").fetchone():
            return counts
    return None
