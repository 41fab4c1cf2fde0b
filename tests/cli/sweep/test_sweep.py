"""The scripted model answers prompt N, "N?", with N if it may think for as long as that prompt needs."""

import json
import signal
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support.gateway import gateway as real_gateway
from tests.support.programs import free_port
from tests.support.scripted import DONE, HANG, RESET, chunk, error, scripted, usage, usage_chunk
from tests.support.waiting import eventually

RESULTS = Path("quiz.sweep.jsonl")
BUDGETS = ("--budgets", "0,16,64", "--no-early-stop")


def needs(number):
    """Half of the prompts need no thinking, a quarter 16 tokens, and a quarter 64."""
    return (0, 0, 16, 64)[number % 4]


def number_in(body):
    return int(body["messages"][-1]["content"].removesuffix("?"))


def model(body):
    number, thinking = number_in(body), body.get("reasoning", {}).get("max_tokens", 200)
    return [
        *([chunk({"reasoning": f"Perhaps {number}."})] if thinking else []),
        chunk({"content": f"It is {number if thinking >= needs(number) else number * 10}."}, "stop"),
        usage_chunk(usage(10, thinking + 5, thinking or None)),
        DONE,
    ]


def write_quiz(count, expected=lambda number: number):
    rows = (json.dumps({"prompt": f"{n}?", "expected": expected(n)}) + "\n" for n in range(1, count + 1))
    Path("quiz.jsonl").write_text("".join(rows))


def column(summary, name):
    return [row[name] for row in summary["budgets"]]


@pytest.fixture
def gateway(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_quiz(4)
    with scripted() as gateway:
        gateway.routes["/v1/models/default"] = {"id": "vllm/m"}
        gateway.chat(model)
        yield gateway


@pytest.fixture
def sweep(cli, gateway):
    def run(*flags):
        gateway.sent.clear()
        result = cli("sweep", "quiz.jsonl", "--url", gateway.url, *BUDGETS, *flags)
        result.summary = json.loads(result.out) if "--json" in flags and result.out else None
        return result

    return run


def test_it_finds_the_budget_that_the_prompts_need(sweep):
    write_quiz(100)
    result = sweep("--json", "--concurrency", 8)
    summary = result.summary
    assert (result.status, summary["prompts"], summary["notes"]) == (0, 100, [])
    assert column(summary, "budget") == [0, 16, 64, None]
    assert column(summary, "score") == [50, 75, 100, 100]
    assert column(summary, "thinking_tokens") == [0, 16, 64, 200]
    assert column(summary, "total_tokens") == [15, 31, 79, 215]
    assert summary["choice"] == {"budget": 64, "certain": True, "smallest_certain": 64, "not_ruled_out": []}
    assert sweep("--json").summary == summary

    text = sweep("--tolerance", 25).out
    assert "The smallest budget within 25 points of the best accuracy is 16: 25.0 points behind" in text
    assert "shown to be within them is 64." in text
    assert "No budget tried is within 5 points" in sweep("--budgets", "0,16").out


def test_few_prompts_are_said_to_be_too_few_however_often_they_are_repeated(sweep, gateway):
    text = sweep("--repeats", 5).out
    assert len(gateway.sent) == 4 * 4 * 5
    assert "Too few prompts to tell: with 4," in text
    assert ["16", "75.0", "30.1-95.4", "25.0"] in [line.split()[:4] for line in text.splitlines()]


def test_latency_and_concurrency_are_what_the_server_saw(sweep, gateway):
    running, most = [], []

    def slow(body):
        running.append(body)
        most.append(len(running))
        yield 0.05
        running.remove(body)
        yield from model(body)

    gateway.chat(slow)
    assert min(column(sweep("--json", "--concurrency", 3).summary, "median_seconds")) >= 0.05
    assert max(most) == 3


def test_without_expected_answers_the_score_is_agreement(sweep):
    write_quiz(4, lambda _: None)
    assert column(sweep("--json").summary, "score") == [50, 75, 100, 100]
    assert "the score is agreement with a separate no-limit answer" in sweep().out


def test_no_limit_does_not_agree_with_itself_for_free(sweep, gateway):
    write_quiz(4, lambda _: None)
    gateway.chat(lambda _: [chunk({"content": str(len(gateway.sent))}, "stop"), DONE])
    summary = sweep("--json").summary
    assert (column(summary, "score"), summary["choice"]) == ([0, 0, 0, 0], None)
    assert column(summary, "total_tokens") == [None] * 4


def test_a_prompt_without_an_expected_answer_is_not_graded(sweep):
    write_quiz(4, lambda number: number if number > 2 else "")
    summary = sweep("--json").summary
    assert (summary["prompts"], column(summary, "score")) == (2, [50, 50, 100, 100])


def test_an_empty_answer_is_wrong_and_an_ignored_budget_is_reported(sweep, gateway):
    gateway.chat([chunk({"reasoning": "1"}, "length"), usage_chunk(usage(1, 500, 500)), DONE])
    summary = sweep("--json").summary
    assert (column(summary, "no_answer"), column(summary, "score")) == ([4] * 4, [0] * 4)
    assert "the gateway did not hold it: 12." in summary["notes"][-1]


@pytest.mark.parametrize(
    "failure", [lambda: error(500, "Down\x1b[2J"), lambda: [chunk({"content": "9"}), RESET], lambda: [DONE]]
)
def test_a_failed_request_is_no_wrong_answer_and_is_tried_again(sweep, gateway, failure):
    gateway.chat(lambda body: failure() if number_in(body) == 3 and "reasoning" not in body else model(body))
    result = sweep("--json")
    assert (result.status, result.summary["prompts"], result.summary["missing_results"]) == (1, 3, 1)
    assert column(result.summary, "score")[1:] == [100, 100, 100]
    assert "Line 3, budget no limit: " in result.err
    assert "\x1b" not in result.err

    gateway.chat(model)
    result = sweep("--json")
    assert (result.status, len(gateway.sent)) == (0, 1)
    assert column(result.summary, "score") == [50, 75, 100, 100]


def test_it_gives_up_on_a_gateway_that_fails_everything(sweep, gateway):
    write_quiz(100)
    gateway.chat(lambda _: error(503, "Down."))
    result = sweep()
    assert (result.status, result.out) == (1, "")
    assert len({number_in(body) for body in gateway.sent}) == 10


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_run_that_is_stopped_loses_nothing(sweep, gateway, program, terminal, stop, status):
    gateway.chat(lambda body: model(body) if len(gateway.sent) <= 6 else [HANG])
    process = program("sweep", "quiz.jsonl", "--url", gateway.url, *BUDGETS, **terminal.streams)
    terminal.read_until("6/16")
    eventually(lambda: len(gateway.sent) >= 7)
    process.send_signal(stop)
    assert process.wait(30) == status
    gateway.chat(model)
    assert column(sweep("--json").summary, "score") == [50, 75, 100, 100]
    assert len(gateway.sent) == 10


@pytest.mark.parametrize("kept", [3, 60])
def test_a_torn_last_line_costs_one_request_once(sweep, gateway, kept):
    sweep()
    *whole, last = RESULTS.read_bytes().splitlines(keepends=True)
    RESULTS.write_bytes(b"".join(whole) + last[:kept])
    assert (sweep().status, len(gateway.sent)) == (0, 1)
    assert (sweep().status, len(gateway.sent)) == (0, 0)


def test_only_results_of_the_same_request_are_used_again(sweep, gateway):
    def requests(*flags):
        assert sweep(*flags).status == 0
        return len(gateway.sent)

    assert [requests(), requests("--budgets", "0,8"), requests("--repeats", 2)] == [16, 4, 16]
    assert requests("--temperature", 0) == requests("--max-tokens", 99) == requests("--model", "b") == 16
    assert gateway.sent[0]["model"] == "b"
    write_quiz(5, lambda number: number * 10)
    assert column(sweep("--json").summary, "score") == [40, 20, 0, 0]
    assert {number_in(body) for body in gateway.sent} == {5}
    gateway.routes["/v1/models/default"] = {"id": "vllm/other"}
    assert requests() == 20


@pytest.mark.parametrize(
    ("text", "message"), [("notes", "line 1 is not a result"), ('{"thinkwire_sweep":2}\n', "has format 2")]
)
def test_another_kind_of_file_is_never_added_to(sweep, gateway, text, message):
    RESULTS.write_text(text)
    assert message in sweep().err
    assert (RESULTS.read_text(), gateway.paths) == (text, [])


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--budgets", "-1"),
        ("--budgets", "1,024"),
        ("--repeats", "0"),
        ("--tolerance", "nan"),
        ("--plot", "quiz.jsonl"),
        ("--results", "no/folder"),
        ("--expected-field", "truth"),
    ],
)
def test_a_wrong_flag_is_named_before_any_request(sweep, gateway, flag, value):
    result = sweep(f"{flag}={value}")
    assert (result.status > 0, gateway.paths) == (True, [])
    assert flag in result.err.splitlines()[-1]


def test_the_plot_has_every_point_and_a_models_name_stays_text(sweep, gateway):
    gateway.routes["/v1/models/default"] = {"id": "<script>&\x1b[2J\uffff"}
    assert sweep().out.startswith("<script>&␛[2J")
    svg = ElementTree.parse("quiz.sweep.svg")
    assert svg.find("{*}text").text.startswith("<script>&␛[2J")
    assert [len(panel.findall("{*}circle")) for panel in svg.findall("{*}g")] == [4, 8, 8]
    assert [float(dot.get("cy")) for dot in svg.find("{*}g").findall("{*}circle")] == [110, 55, 0, 0]


def stopping(probe_tokens):
    """An early stop thinks for as long as its prompt needs. A token costs a millionth."""

    def script(body):
        early = body.get("reasoning", {}).get("early_stop")
        thinking = needs(number_in(body)) if early else body.get("reasoning", {}).get("max_tokens", 200)
        told = {"probe_tokens": probe_tokens} if early else {}
        told["cost"] = (15 + thinking + told.get("probe_tokens", 0)) / 1e6
        end = usage_chunk(usage(10, thinking + 5, thinking), thinkwire=told)
        return [*model(body | {"reasoning": {"max_tokens": thinking}})[:-2], end, DONE]

    return script


def test_an_early_stop_has_a_row_a_point_a_saving_and_its_config(sweep, gateway):
    gateway.routes["/v1/models/default"] = {"id": 'vllm/"m"[1]'}
    gateway.chat(stopping(16))
    summary = sweep("--early-stop", "--json").summary
    assert (column(summary, "budget"), summary["choice"]["budget"]) == ([0, 16, 64, None], 64)
    assert (summary["early_stop"]["score"], summary["early_stop"]["total_tokens"]) == (100, 10 + 20 + 5 + 16)
    assert tomllib.loads(summary["policy"]["config"]) == {"models": {'vllm/"m"[[]1]': {"early_stop": True}}}
    text = sweep("--early-stop").out
    assert "saves 164 tokens a reply (80%), " in text
    assert "0.1640 in money for 1,000 replies (76%)." in text
    assert text.endswith(summary["policy"]["config"] + "\n")
    panel = ElementTree.parse("quiz.sweep.svg").find("{*}g")
    assert (len(panel.findall("{*}circle")), len(panel.find("{*}polyline").get("points").split())) == (5, 4)


def test_a_budget_that_does_as_well_as_an_early_stop_is_chosen(sweep, gateway):
    gateway.chat(stopping(50))
    text = sweep("--early-stop").out
    assert "A budget of 64 is the cheapest" in text
    assert "it does as well as an early stop" in text
    assert text.endswith('[models."vllm/m"]\nbudget = 64\n')


def test_an_early_stop_is_tried_by_default_and_has_no_row_where_it_was_ignored(cli, gateway):
    text = cli("sweep", "quiz.jsonl", "--url", gateway.url).out
    assert sum(body.get("reasoning") == {"early_stop": True} for body in gateway.sent) == 4
    assert ("cannot stop this model early" in text, "early stop " in text) == (True, False)


def test_results_are_used_again_only_while_the_model_and_its_config_are_the_same(cli, gateway):
    port = free_port()
    command = (
        "sweep",
        "quiz.jsonl",
        f"--url=http://127.0.0.1:{port}",
        "--model=chat",
        "--budgets=64",
        "--no-early-stop",
    )

    def requests(alias, weights="/weights/1", **settings):
        gateway.sent.clear()
        gateway.routes["/v1/models"] = {"data": [{"id": "a", "root": weights}, {"id": "b"}]}
        with real_gateway({"generic": gateway.url}, port=port, aliases={"chat": alias}, **settings):
            assert cli(*command).status == 0
        return len(gateway.sent)

    assert [requests("generic/a"), requests("generic/a", keep_text=True)] == [8, 0]
    assert [requests("generic/b"), requests("generic/a")] == [8, 0]
    assert requests("generic/a", weights="/weights/2") == 8
    assert requests("generic/a", closing_phrase="So:") == 8
    assert requests({"model": "generic/a", "request": {"temperature": 0}}) == 8
    with_no_gateway = cli(*command)
    assert with_no_gateway.status == 0 and "may be of an earlier model" in with_no_gateway.err


@pytest.mark.parametrize(("name", "requests"), [("vllm/m", 0), ("m", 0), ("an-alias", 16)])
def test_a_result_with_no_fingerprint_counts_if_it_named_the_model_itself(sweep, gateway, name, requests):
    sweep("--model", name)
    gateway.routes[f"/v1/fingerprints/{name}"] = {"model": "vllm/m", "fingerprint": "abc"}
    assert (sweep("--model", name).status, len(gateway.sent)) == (0, requests)


TOOLS = [{"type": "function", "function": {"name": "add", "parameters": {"maxProperties": 1}}}]


def agent(body):
    """Odd prompts need a call. With no thinking, the model calls for every prompt."""
    number = number_in(body)
    pieces = {"name": "add", "arguments": '{"n": '}, {"arguments": f"{number}}}"}
    call = [chunk({"tool_calls": [{"index": 0, "function": piece}]}) for piece in pieces]
    calls = number % 2 or body.get("reasoning") == {"max_tokens": 0}
    reply = [*call, chunk(finish="tool_calls")] if calls else [chunk({"content": "No need."}, "stop")]
    return [chunk({"reasoning": "Hm."}), *reply, usage_chunk(usage(10, 9, 1)), DONE]


@pytest.mark.parametrize("measure", ["accuracy", "agreement"])
def test_tool_steps_are_graded_by_their_calls(sweep, gateway, measure):
    rows = [{"prompt": f"{n}?", "tools": TOOLS} for n in range(1, 5)]
    for n, row in enumerate(rows if measure == "accuracy" else (), 1):
        row["expected_calls"] = [{"name": "add", "arguments": {"n": n}}] * (n % 2)
    Path("quiz.jsonl").write_text("\n".join(map(json.dumps, rows)))
    gateway.chat(agent)
    summary = sweep("--json").summary
    assert (summary["measure"], column(summary, "score")) == (measure, [50, 100, 100, 100])
    assert (column(summary, "no_answer"), gateway.sent[0]["tools"]) == ([0] * 4, TOOLS)
    assert (sweep("--json").summary, gateway.sent) == (summary, [])


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({"tools": "add"}, "the tools must be a JSON list"),
        ({"expected_calls": [{"name": "add"}]}, "no `tools`"),
        ({"tools": TOOLS, "expected_calls": [{"add": {}}]}, "a call must be written as"),
    ],
)
def test_a_bad_tool_step_stops_the_sweep_before_any_request(sweep, gateway, row, words):
    Path("quiz.jsonl").write_text(json.dumps({"prompt": "1?"} | row))
    error = sweep().err
    assert ("line 1" in error, words in error, gateway.sent) == (True, True, [])
