"""The cases from public bug reports, and the correct replies that a repair could damage."""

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
@pytest.mark.parametrize("name", ["reports.jsonl", "harm.jsonl", "agents.jsonl"])
def test_every_case_passes(name):
    cases = SHARED / "cases" / name
    count = len(cases.read_bytes().splitlines())
    assert verdict_on(cases) == f"{count}/{count}"
