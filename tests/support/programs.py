"""What a test needs to start a server: its program, and a port."""

import shutil
import socket

import pytest


def on_path(name):
    return shutil.which(name) or pytest.fail(f"{name} is not on PATH; conda-forge has it.", pytrace=False)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
