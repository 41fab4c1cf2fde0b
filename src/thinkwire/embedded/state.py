"""The embedded engine's state, in a private file that its supervisor writes and any process can read."""

import os
from pathlib import Path

import msgspec

from thinkwire.embedded.progress import Progress


class State(msgspec.Struct, frozen=True):
    """All that a worker knows of the engine. Only the progress, the URL and `ended` change on a restart."""

    progress: Progress
    api_key: str = ""
    # Empty until a model has loaded, since one default model may fall back to the next.
    name: str = ""
    url: str = ""
    context: int | None = None
    # When the engine last ended, in seconds since the epoch.
    ended: float = 0

    @property
    def ready(self) -> bool:
        return self.progress.phase == "ready"


class EngineHandle(msgspec.Struct, frozen=True):
    """What a worker is given. It holds no secret, and stays valid across restarts."""

    file: str
    # The candidate names, one of which the loaded model will have.
    names: tuple[str, ...]

    def read(self) -> State:
        try:
            return msgspec.json.decode(Path(self.file).read_bytes(), type=State)
        except FileNotFoundError:
            return State(Progress("stopped"))

    def write(self, state: State) -> None:
        draft = Path(f"{self.file}.new")
        with open(draft, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(msgspec.json.encode(state))
        draft.replace(self.file)
