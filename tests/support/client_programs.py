"""Install other makers' client programs at pinned versions, and run them apart from the user's setup."""

import fcntl
import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.support.programs import CACHE

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "OTEL_SDK_DISABLED": "true",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
}


@dataclass(frozen=True)
class Installed:
    folder: Path
    # Where its programs and their interpreter are.
    path: tuple

    def run(self, *command, env=None, files=None, cwd=None, timeout=120):
        """The program's output. It sees only `env`, and a new home that holds `files` (path to text)."""
        with tempfile.TemporaryDirectory() as home:
            for name, text in (files or {}).items():
                Path(home, name).parent.mkdir(parents=True, exist_ok=True)
                Path(home, name).write_text(text, encoding="utf-8")
            own = {"HOME": home, "TMPDIR": home, "PATH": ":".join(map(str, self.path)), "LANG": "C.UTF-8"}
            return _output(command, cwd=cwd or home, env=own | NO_TELEMETRY | (env or {}), timeout=timeout)


def from_pypi(*requirements):
    """A virtual environment with these `name==version` packages. Its interpreter runs as `python`."""

    def install(folder):
        _output(["uv", "venv", "--clear", "--python", sys.executable, folder])
        _output(["uv", "pip", "install", "--python", folder, *requirements])

    folder = _once("pypi", [sys.version, *requirements], install)
    return Installed(folder, (folder / "bin",))


def from_npm(versions):
    """A folder with these packages (name to version). No install script of theirs is run."""

    def install(folder):
        (folder / "package.json").write_text(json.dumps({"dependencies": versions}))
        flags = ["--no-audit", "--no-fund", "--no-package-lock", "--no-update-notifier", "--ignore-scripts"]
        _output(["npm", "install", *flags], cwd=folder)

    folder = _once("npm", versions, install)
    return Installed(folder, (folder / "node_modules" / ".bin", Path(shutil.which("node")).parent))


def _once(registry, pins, install):
    folder = CACHE / "clients" / f"{registry}-{hashlib.sha256(json.dumps(pins).encode()).hexdigest()[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    # Tests on two workers may need the same program at once.
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "installed").exists():
            install(folder)
            (folder / "installed").touch()
    return folder


def _output(command, timeout=600, **options):
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", timeout=timeout, **options
    )
    assert done.returncode == 0, f"{command[0]} exited with {done.returncode}:\n{done.stdout}\n{done.stderr}"
    return done.stdout
