import json
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from thinkwire.cli.main import COMMANDS

DOCS = Path(__file__).parents[2] / "docs/reference/cli.md"
# They are described once, above the commands.
JSON_FLAGS = {"--json", "--format"}


def section(command):
    return DOCS.read_text(encoding="utf-8").split(f"\n## {command}\n")[1].split("\n## ")[0]


def test_version_is_the_packages(cli):
    assert cli("--version").out == f"thinkwire {version('thinkwire')}\n"


def test_no_command_lists_the_commands(cli):
    result = cli()
    assert result.status == 2
    assert "serve, chat, split" in result.err


def test_an_error_is_one_harmless_line(cli):
    result = cli("serve", "--config", "no\nsuch\x1b[31m.toml")
    assert result.status == 1
    assert result.err == (
        "thinkwire: Cannot read the config file no such␛[31m.toml: No such file or directory.\n"
    )


def test_serve_loads_no_other_commands_libraries():
    script = (
        "import sys, thinkwire.server.run as server, thinkwire.cli.main as cli\n"
        "server.serve = lambda settings, reread: print(*sys.modules)\n"
        "cli.main(['serve'])"
    )
    modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "thinkwire.cli.serve" in modules
    assert not modules & {"tqdm", "thinkwire.cli.chat", "thinkwire.cli.split"}


@pytest.mark.parametrize("command", COMMANDS)
def test_the_docs_list_exactly_the_flags_of_each_command(cli, command):
    flags = re.compile(r"--[a-z][a-z-]*")
    usage = cli(command, *{"launch": ["claude"]}.get(command, []), "--help").out.split("\n\n")[0]
    first_cells = " ".join(re.findall(r"^\| (`--.*?) \|", section(command), re.MULTILINE))
    assert set(flags.findall(first_cells)) - JSON_FLAGS == set(flags.findall(usage)) - JSON_FLAGS


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_takes_both_ways_to_ask_for_json(cli, command):
    usage = cli(command, *{"keys": ["list"], "launch": ["claude"]}.get(command, []), "--help").out
    assert "[--json]" in usage and re.search(r"\[--format \{[a-z,]*json", usage)


def test_both_ways_print_the_same(cli):
    made = json.loads(cli("keys", "create", "ann", "--json").out)
    assert made["key"] != json.loads(cli("keys", "rotate", "ann", "--format=json").out)["key"]
    assert cli("usage", "--json").out == cli("usage", "--format", "json").out == "[]\n"
    assert json.loads(cli("keys", "list", "--format", "json").out)[0]["name"] == "ann"


def test_the_split_examples_print_what_the_docs_show():
    examples = re.findall(r"^\$ ((?:.*\\\n)*.*)\n(.*\n)", section("split"), re.MULTILINE)
    assert examples
    for command, shown in examples:
        command = command.replace("thinkwire ", f"'{sys.executable}' -m thinkwire ")
        assert subprocess.check_output(command, shell=True, text=True) == shown
