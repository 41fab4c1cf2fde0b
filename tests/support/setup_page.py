"""The settings and snippets of docs/guides/setup.md, and a task for the coding agents that it sets up."""

import json
import platform
import re
import sys
import tomllib
from contextlib import contextmanager
from pathlib import Path

from tests.support.gateway import gateway
from tests.support.scripted import error, says, usage

PAGE = (Path(__file__).parents[2] / "docs/guides/setup.md").read_text("utf-8")
# As npm packages name it.
PLATFORM = f"{sys.platform}-{'x64' if platform.machine() == 'x86_64' else 'arm64'}"
STEPS = 3
TREASURE = "a brass key"


def snippet(heading, url="http://127.0.0.1:8321", language=r"\w+"):
    """The first code under a heading, for a gateway at `url`."""
    code = re.search(rf"(?ms)^#+ {heading}\n.*?^```{language}\n(.*?)^```", PAGE)[1]
    return code.replace("http://127.0.0.1:8321", url)


def exports(heading, url):
    return dict(re.findall(r"(?m)^export (\w+)=(.*)", snippet(heading, url)))


def version(client):
    return re.search(rf"(?m)^\| \[{client}\].*\| ([\d.]+) \|$", PAGE)[1]


@contextmanager
def page_gateway(upstream):
    """With no store, thinking reaches the upstream only if the client brings it back."""
    config = tomllib.loads(snippet("Without launch", language="toml"))
    config["upstreams"]["vllm"]["url"] = upstream.url
    with gateway(**config, carry={"store": False}) as client:
        yield client


def loopback_only(upstream):
    """A program's requests to any other host end at the scripted server."""
    proxy = upstream.url.removesuffix("/v1")
    return {"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "NO_PROXY": "127.0.0.1,localhost"}


def thought(step):
    return f"Step {step}: the clue says “go on”.\n"


def treasure_hunt(folder, tool, argument):
    """Writes files that each name the next, and gives a script that follows them with the agent's `tool`."""
    paths = [folder / f"clue{step}.txt" for step in range(STEPS)]
    for path, content in zip(paths, [*paths[1:], TREASURE], strict=True):
        path.write_text(f"<<{content}>>\n")

    def script(body):
        if not body.get("tools"):
            return says([{"content": "A title"}], counts=usage(10, 2))(body)
        turns = [one for one in body["messages"] if one["role"] == "assistant"]
        if [one.get("reasoning") for one in turns] != [thought(step) for step in range(len(turns))]:
            return error(400, "The thinking of an earlier step is missing.")
        roles = [one["role"] for one in body["messages"]]
        if roles != ["system", "user", *["assistant", "tool"] * len(turns)]:
            return error(400, f"The template does not take these roles: {roles}")
        found = re.search("<<(.*)>>", body["messages"][-1]["content"])[1] if turns else str(paths[0])
        thinking = {"reasoning": thought(len(turns))}
        if len(turns) == STEPS:
            return says([thinking, {"content": f"Found {found}."}], counts=usage(100, 20))(body)
        function = {"name": tool, "arguments": json.dumps({argument: found})}
        call = {"index": 0, "id": f"call_{len(turns)}", "type": "function", "function": function}
        return says([thinking, {"content": "\n\n"}, {"tool_calls": [call]}], "tool_calls", usage(100, 20))(
            body
        )

    return script
