"""What a test needs to start a server: its program, a folder for what it downloads, and a port."""

import os
import shutil
import socket
from pathlib import Path

import pytest

CACHE = Path(os.environ.get("THINKWIRE_TEST_CACHE") or Path(__file__).parents[2] / ".cache")


def on_path(name):
    return shutil.which(name) or pytest.fail(f"{name} is not on PATH; conda-forge has it.", pytrace=False)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
