"""Install the wheel, and the git repository, outside the checkout, and run the README's request on each."""

import json
import os
import subprocess
import tempfile
import urllib.request
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REQUEST = {"model": "default", "messages": [{"role": "user", "content": "What is 25 * 4?"}]}


def check(requirement: str, folder: Path) -> None:
    venv = folder / "venv"
    subprocess.run(["uv", "venv", "--quiet", "--clear", venv], check=True, cwd=folder)
    install = ["uv", "pip", "install", "--quiet", "--python", venv, "--constraints", ROOT / "constraints.txt"]
    subprocess.run([*install, requirement], check=True, cwd=folder)
    command = [venv / "bin" / "thinkwire", "serve", "--port", "0", "--model", SMALL_MODEL]
    env = os.environ | {"THINKWIRE_HOME": str(folder / "home")}
    with subprocess.Popen(command, cwd=folder, env=env, stderr=subprocess.PIPE, text=True) as server:
        try:
            said = []
            for line in server.stderr:
                said.append(line)
                if "listening on" in line:
                    break
            assert said and "listening on" in said[-1], "".join(said)
            url = f"{said[-1].split()[-1]}/v1/chat/completions"
            request = urllib.request.Request(
                url, json.dumps(REQUEST).encode(), {"Content-Type": "application/json"}
            )
            with urllib.request.urlopen(request, timeout=600) as response:
                reply = json.load(response)
        finally:
            server.terminate()
    message = reply["choices"][0]["message"]
    count = reply["usage"]["completion_tokens_details"]["reasoning_tokens"]
    assert message["reasoning"] and "100" in message["content"] and count > 0, reply
    print(f"{Path(requirement).name}: {count} reasoning tokens, then {message['content'].strip()!r}")


with tempfile.TemporaryDirectory() as name:
    scratch = Path(name)
    subprocess.run(["uv", "build", "--quiet", "--out-dir", scratch, ROOT], check=True)
    check(str(next(scratch.glob("*.whl"))), scratch)
    check(f"git+{ROOT.as_uri()}", scratch)
