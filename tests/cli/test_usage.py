import asyncio
import csv
import json
import re
from pathlib import Path

import pytest

from tests.support.records import MIDNIGHT, record
from thinkwire.cli.main import main
from thinkwire.core.record import RepairCost
from thinkwire.store.batch import write_batch
from thinkwire.store.database.connect import open_database_for


def fill(*records):
    database = open_database_for(None)
    asyncio.run(write_batch(database, records))
    asyncio.run(database.close())


def printed(capsys, *flags):
    assert main(["usage", *flags]) == 0
    return capsys.readouterr().out


def test_the_table_is_the_manuals(capsys):
    spent = {"prompt_tokens": 1000, "completion_tokens": 1000, "reasoning_tokens": 600}
    spent |= {"billed_prompt_tokens": 1000, "cached_tokens": 750, "cost": 0.005, "thinking_cost": 0.0024}
    corrected = {"repaired": "schema, tool_call", "repair_costs": {"schema": RepairCost(400, 0.0007)}}
    repairs = [{}, {"repaired": "tool_call"}, {"repaired": "tool_call", "truncated": True}, corrected]
    fill(*(record(key="ann", dialect="vllm", **spent, **one) for one in repairs))
    page = (Path(__file__).parents[2] / "docs/guides/usage.md").read_text()
    command, table = re.search(r"\$ thinkwire usage (.*?)\n(.*?)```", page, re.DOTALL).groups()
    assert printed(capsys, *command.split()) == table


def test_a_range_includes_both_its_days(capsys):
    fill(*(record(time=MIDNIGHT + days * 86400, key=key) for days in range(4) for key in "aab"))
    out = printed(capsys, "--by=day", "--since=2026-12-26", "--until=2026-12-27", "--key=a", "--format=json")
    assert [(row["day"], row["requests"], row["cost"]) for row in json.loads(out)] == [
        ("2026-12-26", 2, None),
        ("2026-12-27", 2, None),
    ]


def test_no_name_in_csv_is_a_formula(capsys):
    fill(*(record(model=name) for name in ("=1+1", " @x", "-2", "+3", 'a,"=b')))
    names = [row["model"] for row in csv.DictReader(printed(capsys, "--format=csv").splitlines())]
    assert names == ["' @x", "'+3", "'-2", "'=1+1", 'a,"=b']


def test_an_empty_ledger_says_so(capsys):
    assert printed(capsys) == "The ledger has no such requests.\n"
    assert printed(capsys, "--format=json") == "[]\n"


@pytest.mark.parametrize(("flag", "problem"), [("--by=model,who", "'who'"), ("--since=May", "not a day")])
def test_a_wrong_flag_is_named(capsys, flag, problem):
    with pytest.raises(SystemExit):
        main(["usage", flag])
    assert problem in capsys.readouterr().err


def early_stops(*saved):
    """Ten stops, and a holdout for each saving. The first of those changed its answer."""
    yield from (record(early_stop="on", thinking_ended="settled", probe_tokens=20) for _ in range(10))
    for at, tokens in enumerate(saved):
        yield record(early_stop="holdout", probe_tokens=30, saved_tokens=tokens, answer_changed=not at)


def test_the_saving_of_early_stops_is_estimated_from_the_holdouts(capsys):
    fill(*early_stops(200, 300, 400), record(early_stop="holdout", probe_tokens=10))
    fill(record(early_stop="holdout", outcome="cancelled", saved_tokens=1))
    page = (Path(__file__).parents[2] / "docs/guides/early-stop.md").read_text()
    assert printed(capsys).rpartition("\n\n")[2] in page
    (stop,) = (row["early_stop"] for row in json.loads(printed(capsys, "--format=json")))
    # Student's t for two degrees of freedom, times 100 over the root of 3, is 248.4.
    assert (stop["saved_tokens"], stop["saved_interval"]) == (3000 - 300, [516 - 300, 5484 - 300])
    assert stop["changed_interval"] == pytest.approx([0.0615, 0.7923], abs=1e-4)


@pytest.mark.parametrize(
    ("saved", "words"), [((), "No saving is claimed"), ((50,), "270 tokens, net of those (too few")]
)
def test_no_more_is_claimed_than_the_holdouts_show(capsys, saved, words):
    fill(*early_stops(*saved))
    assert words in printed(capsys)


@pytest.mark.parametrize(
    ("model", "dialect", "repair", "needed", "replies", "line"),
    [
        ("gpu/m", "llamacpp", "tool_call", 3, 5, "on 3 of 5 replies. Start llama-server with --jinja.\n"),
        ("gpu/m", "sglang", "lone_closer", 3, 3, "--reasoning-parser NAME"),
        ("gpu/m", "generic", "tool_call", 3, 3, "`thinkwire doctor`"),
        ("embedded/m", "llamacpp", "tool_call", 3, 3, "on 3 of 3 replies.\n"),
        ("gpu/m", "vllm", "tool_call", 3, 6, None),
        ("gpu/m", "vllm", "tool_call", 2, 2, None),
    ],
)
def test_a_repair_of_most_replies_gets_a_line(capsys, model, dialect, repair, needed, replies, line):
    fill(*(record(model=model, dialect=dialect, repaired=repair * (at < needed)) for at in range(replies)))
    out = printed(capsys)
    assert line in out if line else "needed" not in out


def test_a_model_with_no_price_is_named(capsys):
    fill(record(cost=1.0), record(model="vllm/free"), record(model="vllm/typo", outcome="error", status=404))
    assert printed(capsys).endswith("No price for 1 of 3 requests: vllm/free\n")
    assert "No price" not in printed(capsys, "--model=vllm/m")


def test_probes_are_not_called_a_loss_where_no_saving_was_measured(capsys):
    other = record(model="vllm/n", early_stop="on", thinking_ended="settled", probe_tokens=9000)
    fill(*early_stops(50), other, record(model="vllm/prose", early_stop="on", probe_tokens=70))
    together = printed(capsys).partition("all together")[2]
    assert "about 200 tokens" in together and "leaves out 1 stops" in together
