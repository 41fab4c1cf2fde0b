"""The cases from public bug reports, and the correct replies that a repair could damage."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"


def verdict_on(cases):
    command = [sys.executable, SHARED / "tools/run_cases.py", cases]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False).stdout.strip()


@pytest.mark.shared
@pytest.mark.parametrize("name", ["reports.jsonl", "harm.jsonl"])
def test_every_case_passes(name):
    cases = SHARED / "cases" / name
    count = len(cases.read_bytes().splitlines())
    assert verdict_on(cases) == f"{count}/{count}"


@pytest.mark.shared
def test_the_cases_of_invalid_calls_and_answers_pass(tmp_path):
    lines = (SHARED / "cases/agents.jsonl").read_text(encoding="utf-8").splitlines()
    kinds = ("tool-schema-refused", "tools-unsupported", "control")
    chosen = [line for at, line in enumerate(lines) if at < 10 or json.loads(line)["kind"] in kinds]
    (cases := tmp_path / "valid.jsonl").write_text("\n".join(chosen), encoding="utf-8")
    assert verdict_on(cases) == f"{len(chosen)}/{len(chosen)}"
