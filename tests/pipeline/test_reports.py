"""The cases from public bug reports, and the correct replies that a repair could damage."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"


@pytest.mark.shared
@pytest.mark.parametrize("name", ["reports.jsonl", "harm.jsonl"])
def test_every_case_passes(name):
    cases = SHARED / "cases" / name
    count = len(cases.read_bytes().splitlines())
    command = [sys.executable, SHARED / "tools/run_cases.py", cases]
    verdict = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False).stdout
    assert verdict.strip() == f"{count}/{count}"
