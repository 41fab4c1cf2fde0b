"""The manual against the product."""

import json
import re
from pathlib import Path
from typing import get_args

import msgspec
import pytest

from tests.support.gateway import gateway
from tests.support.scripted import says
from tests.support.thinker import thinker
from thinkwire.config.load import load_settings
from thinkwire.config.settings import Settings
from thinkwire.core.events import ReplyRepair
from thinkwire.core.request import Repair
from thinkwire.profiles.dialect_table import DialectTable

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def read(page):
    return page.read_text("utf-8")


def anchors(page):
    titles = re.findall(r"^#+ (.*)", read(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", read(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in read(PAGES[0])] == []


def test_every_file_that_a_page_names_is_in_the_repository():
    named = {
        name
        for page in PAGES
        for name in re.findall(
            r"(?<=[` ])(?:\.\./|tests/|src/|examples/|benchmarks/)[\w./-]*(?=[`\s])", read(page)
        )
    }
    named -= {name for name in named if "NAME" in name}
    assert "tests/support/" in named
    assert sorted(name for name in named if name.startswith("..") or not (ROOT / name).exists()) == []


def test_the_readmes_python_runs():
    (code,) = re.findall(r"```python\n(.*?)```", read(PAGES[0]), re.DOTALL)
    names = {}
    exec(code, names)
    assert names["parts"].content == "Four."


def test_every_key_of_the_config_is_on_its_page():
    page = read(ROOT / "docs/reference/config.md")
    assert [
        field.name
        for field in msgspec.structs.fields(Settings)
        if not re.search(rf"`\[*{field.name}\b", page)
    ] == []


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```toml" in read(page)], ids=lambda page: page.name
)
def test_every_example_config_loads(page, tmp_path, monkeypatch):
    for variable in ("POSTGRES_PASSWORD", "VALKEY_PASSWORD", "LITELLM_MASTER_KEY"):
        monkeypatch.setenv(variable, "example")
    for example in re.findall(r"```toml\n(.*?)```", read(page), re.DOTALL):
        if "[model_providers." not in example:  # That one is Codex's own config.
            (tmp_path / "thinkwire.toml").write_text(example)
            assert isinstance(load_settings(tmp_path / "thinkwire.toml"), Settings)


@pytest.mark.parametrize("page", sorted((ROOT / "docs/guides").glob("*.md")), ids=lambda page: page.name)
def test_every_guide_starts_with_a_command(page):
    language, code = re.search(r"```(\w+)\n(.*?)```", read(page), re.DOTALL).groups()
    assert language in ("sh", "console")
    assert code.removeprefix("$ ").startswith(("thinkwire ", "curl "))


def send_request_of(name, upstream):
    """The reply to the first request that a page makes with curl."""
    path, body = re.search(r"curl localhost:8321(\S+).*?-d '(.*?)'", read(ROOT / name), re.DOTALL).groups()
    assert path == "/v1/chat/completions"
    upstream.lists("Qwen3-8B")
    with gateway(upstreams={"vllm": {"url": upstream.url}}) as client:
        return client.send(path, json.loads(body)).body


def test_the_request_that_limits_thinking_is_cut_at_its_budget(upstream):
    upstream.chat(thinker(pause=0))
    assert send_request_of("docs/guides/limits.md", upstream)["thinkwire"]["thinking_ended"] == "budget"


def test_the_request_with_a_tool_gets_its_call_from_an_engine_with_no_parser(upstream):
    call = '<tool_call>{"name": "get_tide", "arguments": {"port": "Brest"}}</tool_call>'
    upstream.chat(says([{"content": f"<think>Look it up.</think>{call}"}]))
    (choice,) = send_request_of("docs/guides/tools.md", upstream)["choices"]
    assert choice["message"]["tool_calls"][0]["function"]["name"] == "get_tide"


def test_every_repair_is_on_its_page():
    page = read(ROOT / "docs/reference/repairs.md")
    # The two repairs of a response format are reported under other names.
    names = {*get_args(ReplyRepair), *get_args(Repair)} - {"json_schema", "json_object"}
    assert sorted(name for name in names if f"`{name}`" not in page) == []


def test_every_dialect_is_in_the_manual():
    text = "".join(map(read, PAGES))
    assert [name for name in DialectTable().names if f"`{name}`" not in text] == []
