"""A Hugging Face hub on loopback, with an empty cache."""

import hashlib
import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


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
            self.wfile.write(body[: len(body) // 2])
            if self.path.endswith(".gguf"):
                self.server.flowing.wait(60)
            with suppress(ConnectionError):
                self.wfile.write(body[len(body) // 2 :])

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


@contextmanager
def local_hub(cache, monkeypatch):
    """It serves only `repos`: {repo: {file: bytes}}. While `flowing` is clear, a GGUF file stops halfway."""
    with ThreadingHTTPServer(("127.0.0.1", 0), HubRoutes) as server:
        server.repos, server.sizes, server.requests, server.downloads = {}, {}, [], []
        server.flowing = threading.Event()
        server.flowing.set()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(cache))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        for name in ("HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.flowing.set()
        server.shutdown()
