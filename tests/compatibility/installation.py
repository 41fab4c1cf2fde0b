"""One installation of thinkwire, reached only as its users reach it: by its command, by HTTP and by SQL."""

import json
import os
import sqlite3
import subprocess
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tests.support.gateway import Client
from tests.support.programs import free_port
from tests.support.waiting import eventually

# For each version of the stored formats, the commit that wrote the fixtures.
FORMATS = {"format1": "4b69b47", "format2": "aedc1aa"}
FIXTURES = Path(__file__).parent
# A home on SQLite with keys; one without keys, whose secret is in the config; and PostgreSQL with keys.
KINDS = ("keyed", "keyless", "postgres")

PLAIN, SIGNING = "deepseek/deepseek-v4-pro", "openrouter/anthropic/claude-sonnet-4.5"
TOOLS = [{"type": "function", "function": {"name": "stock"}}]
# A sweep's results are kept under the gateway's address.
SWEEP_PORT = 28321

# Several workers count their rate limits in a file. Nothing expires for a century.
CONFIG = """
{own}
carry.max_days = 36500
responses.max_days = 36500

[upstreams.deepseek]
url = "{upstream}"
api_key = "made-up"
price = {{ input = 1, output = 2 }}

[upstreams.openrouter]
url = "{upstream}"
api_key = "made-up"
keep_text = true

[upstreams.vllm]
url = "{upstream}"
"""


@dataclass
class Installation:
    kind: str
    command: list
    folder: Path
    upstream_url: str
    database_url: str | None = None

    def __post_init__(self):
        own = {
            "keyed": "workers = 2",
            "keyless": 'secret = "a-made-up-secret-of-more-than-32-characters"',
            "postgres": f'workers = 2\ndatabase_url = "{self.database_url}"',
        }
        self.home = self.folder / "home"
        (self.folder / "thinkwire.toml").write_text(
            CONFIG.format(own=own[self.kind], upstream=self.upstream_url)
        )
        self._options = {"cwd": self.folder, "env": os.environ | {"THINKWIRE_HOME": str(self.home)}}

    def run(self, *words):
        return subprocess.check_output([*self.command, *words], text=True, **self._options)

    def manage(self, *words):
        return self.run(*words, "--config=thinkwire.toml")

    def sweep(self):
        flags = [f"--url=http://127.0.0.1:{SWEEP_PORT}", f"--model={PLAIN}", "--results=results.jsonl"]
        return json.loads(self.run("sweep", "prompts.csv", "--budgets=0,64", "--json", *flags))

    @contextmanager
    def serving(self, port=None):
        port = port or free_port()
        client = Client(f"http://127.0.0.1:{port}")

        def is_up():
            assert process.poll() is None
            with suppress(ConnectionError):
                return client.send("/v1/health").status == 200

        command = [*self.command, "serve", f"--port={port}", "--config=thinkwire.toml"]
        with subprocess.Popen(command, **self._options) as process:
            try:
                eventually(is_up)
                yield client
            finally:
                process.terminate()

    def backlog(self):
        return list(self.home.glob("backlog/*.json"))

    def reports(self, client, headers):
        """All that can be asked about keys and usage."""
        return {
            "keys": json.loads(self.manage("keys", "list", "--json")),
            "usage": json.loads(self.manage("usage", "--by=day,model,key", "--format=json")),
            "page": client.send("/v1/usage?days=3660", headers=headers).body,
            "ledger": self._rows("SELECT * FROM ledger ORDER BY time"),
        }

    def _rows(self, sql):
        if self.database_url:
            query = f"SELECT json_agg(one) FROM ({sql}) AS one"
            return json.loads(subprocess.check_output(["psql", "-XAt", self.database_url, "-c", query]))
        with closing(sqlite3.connect(self.home / "thinkwire.sqlite3")) as database:
            database.row_factory = sqlite3.Row
            return [dict(row) for row in database.execute(sql)]
