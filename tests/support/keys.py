"""Keys made and revoked with the real command, and a client's side of them."""

import io
from contextlib import redirect_stdout

from thinkwire.cli.main import main


def keys(*words):
    with redirect_stdout(io.StringIO()) as out:
        assert main(["keys", *map(str, words)]) == 0
    return out.getvalue()


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def new_key(name, *flags):
    """The headers that carry it."""
    return bearer(keys("create", name, *flags).strip())
