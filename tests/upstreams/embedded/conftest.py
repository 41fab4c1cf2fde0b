import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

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


class HubRoutes(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        body = self.find()
        self.send_response(403 if body is None else 200)
        body = body or b""
        self.send_header("Content-Length", str(self.server.sizes.get(self.path, len(body))))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", "c" * 40)
        self.end_headers()
        if self.command == "GET":
            self.server.downloads.append(self.path)
            self.wfile.write(body)

    do_HEAD = do_GET

    def find(self):
        path = self.path.partition("?")[0]
        for repo, files in self.server.repos.items():
            if path == f"/api/models/{repo}":
                return json.dumps({"id": repo, "siblings": [{"rfilename": name} for name in files]}).encode()
            if path.startswith(f"/{repo}/resolve/"):
                return files.get(path.split("/", 5)[5])
        return None

    def log_message(self, *args):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A hub on loopback and an empty cache. It serves only `repos`: {repo: {file: bytes}}."""
    with ThreadingHTTPServer(("127.0.0.1", 0), HubRoutes) as server:
        server.repos, server.sizes, server.requests, server.downloads = {}, {}, [], []
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        for name in ("HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()
