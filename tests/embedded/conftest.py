import pytest

from tests.support.hub import local_hub
from tests.support.think_model import stock_folder
from tests.support.tiny_model import tiny_model


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("THINKWIRE_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def checkpoint(tmp_path):
    """A folder of links to the stock checkpoint, whose files a test can replace."""
    folder = tmp_path / "my-model"
    folder.mkdir()
    for file in stock_folder().iterdir():
        (folder / file.name).symlink_to(file)
    return folder


@pytest.fixture
def tiny(tmp_path):
    return lambda kind: tiny_model(tmp_path / kind, kind)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with local_hub(tmp_path / "hf", monkeypatch) as server:
        yield server
