"""Keys made and revoked with the real command, and a client's side of them."""

import io
from contextlib import redirect_stdout

from thinkwire.cli.main import main


def printed(*words):
    """What a command prints. It runs in this process."""
    with redirect_stdout(io.StringIO()) as out:
        assert main([str(word) for word in words]) == 0
    return out.getvalue()


def keys(*words):
    return printed("keys", *words)


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def new_key(name, *flags):
    """The headers that carry it."""
    return bearer(keys("create", name, *flags).strip())
