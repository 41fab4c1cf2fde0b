import json

import pytest

RAW = "<think>Hmm é</think>Four"
MESSAGE = {"role": "assistant", "content": RAW, "name": "x"}
SPLIT = {**MESSAGE, "content": "Four", "reasoning": "Hmm é", "reasoning_content": "Hmm é"}
PARTS = {"reasoning": "Hmm é", "content": "Four"}
USER = {"role": "user", "content": RAW}
COMMAND = ("split", "--reasoning-parser", "deepseek_r1")


def jsonl(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def completion(*messages):
    return {"id": "c", "choices": [{"message": m, "finish_reason": "stop"} for m in messages], "big": 2**70}


@pytest.fixture
def split(cli):
    return lambda stdin, *flags: cli(*COMMAND, *flags, stdin=stdin)


@pytest.mark.parametrize(
    ("text", "reasoning", "content"),
    [
        (RAW, "Hmm é", "Four"),
        ("\ufeffa\r\nb</think>c", "a\nb", "c"),
        ("", None, None),
        ('<think>a</think>\n{"answer": 4}\n{"answer": 5}', "a", '\n{"answer": 4}\n{"answer": 5}'),
        ('"A quotation"\nis what it is.</think>b', '"A quotation"\nis what it is.', "b"),
        ("4\n</think>4", "4\n", "4"),
    ],
)
def test_a_text_gives_one_object(split, text, reasoning, content):
    result = split(text)
    assert (result.status, result.out) == (0, jsonl({"reasoning": reasoning, "content": content}))


def test_the_flag_says_whether_the_prompt_opened_the_thinking(split):
    assert json.loads(split("a", "--opened").out) == {"reasoning": "a", "content": None}
    assert json.loads(split("a", "--no-opened").out) == {"reasoning": None, "content": "a"}


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (RAW, PARTS),
        (MESSAGE, SPLIT),
        (completion(MESSAGE, MESSAGE), completion(SPLIT, SPLIT)),
        ({"choices": [{"text": RAW}]}, {"choices": [{"text": "Four", "reasoning": "Hmm é"}]}),
        (
            {"custom_id": "1", "response": {"status_code": 200, "body": completion(MESSAGE)}, "error": None},
            {"custom_id": "1", "response": {"status_code": 200, "body": completion(SPLIT)}, "error": None},
        ),
        ({"messages": [USER, MESSAGE], "tag": 1}, {"messages": [USER, SPLIT], "tag": 1}),
        ([USER, MESSAGE], [USER, SPLIT]),
        ({"message": MESSAGE, "done": True}, {"message": SPLIT, "done": True}),
        ({"prompt": RAW, "output": RAW}, {"prompt": RAW, "output": "Four", "reasoning": "Hmm é"}),
        ({**MESSAGE, "reasoning": None}, SPLIT),
        ({**MESSAGE, "role": "Model"}, {**SPLIT, "role": "Model"}),
        ({"choices": ["A"], "thinking": True, "content": RAW}, {"choices": ["A"], "thinking": True, **PARTS}),
        (
            {**MESSAGE, "content": [{"type": "text", "text": RAW}, {"type": "image"}]},
            {**SPLIT, "content": [{"type": "text", "text": "Four"}, {"type": "image"}]},
        ),
        ({**MESSAGE, "content": "<think>Hmm é"}, {**SPLIT, "content": None}),
    ],
)
def test_a_record_comes_back_with_its_thinking_apart(split, record, expected):
    result = split(jsonl(record, record))
    assert (result.status, [json.loads(line) for line in result.out.splitlines()]) == (0, [expected] * 2)
    assert split(result.out).out == result.out


@pytest.mark.parametrize(
    "record",
    [
        completion({"role": "assistant", "content": "It ends with </think>.", "reasoning_content": "Hmm"}),
        completion({"role": "assistant", "content": "A finished answer.", "reasoning": None}),
        completion({"role": "assistant", "content": None, "tool_calls": []}),
        {"messages": [USER, {"role": "assistant", "content": "An earlier answer."}]},
        {"custom_id": "1", "response": None, "error": {"message": "Failed."}},
        {"response": {"status_code": 400, "body": {"error": {"message": "Failed."}}}},
    ],
)
def test_a_record_with_nothing_to_split_is_copied_as_written(split, record):
    line = json.dumps(record, separators=(" ,", ":")) + "\n"
    result = split(line)
    assert (result.status, result.out) == (0, line)


def test_field_names_the_reply(split):
    record = {"text": "Question", "response": RAW, "samples": [RAW]}
    assert "text or response. Name one with --field" in split(jsonl(record)).err
    named = split(jsonl(record), "--field", "response")
    assert json.loads(named.out) == {**record, "response": "Four", "reasoning": "Hmm é"}
    assert json.loads(split(jsonl(record), "--field", "samples").out) == {**record, "samples": [PARTS]}
    assert "no field `nope`. The fields are text" in split(jsonl(record), "--field", "nope").err


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"role": "assis', "not JSON"),
        (b'"caf\xe9"', "not UTF-8"),
        (b'{"role": "bot", "content": "a"}', "role 'bot' is unknown"),
        (b'{"reasoning": {"effort": "low"}, "text": "a</think>b"}', "`reasoning` holds something else"),
        (b"4", "an object or a string"),
        (b'{"a": 1}', "The fields are a."),
        (b'{"choices": [{"delta": {"content": "a"}}]}', "chunk of a stream"),
        (b"[" * 100_000, "nested too deeply"),
    ],
    ids=range(8),
)
def test_a_bad_line_is_reported_and_kept(split, line, cause):
    good = jsonl(MESSAGE).encode()
    result = split(good + b"\n" + line + b"\n" + good)
    assert result.status == 1
    assert result.err.startswith("thinkwire: stdin, line 3: ")
    assert cause in result.err
    assert result.out == f"{jsonl(SPLIT)}\n{line.decode(errors='surrogateescape')}\n{jsonl(SPLIT)}"


def test_a_file_saved_on_windows_reads_the_same(split):
    assert split("\ufeff" + jsonl(MESSAGE, SPLIT).replace("\n", "\r\n").rstrip()).out == jsonl(SPLIT, SPLIT)


def test_what_python_writes_survives_and_control_characters_stay_escaped(split):
    line = '{"text": "a\\u001b\\u009b\\u2028\\ud83d</think>b", "logprob": -Infinity}'
    expected = '{"text": "b", "logprob": -Infinity, "reasoning": "a\\u001b\\u009b\\u2028\\ud83d"}\n'
    assert split(line).out == expected


@pytest.mark.parametrize(("value", "expected"), [(MESSAGE, SPLIT), ([MESSAGE, RAW], [SPLIT, PARTS])])
def test_indented_json_is_no_text(split, value, expected):
    assert json.loads(split(json.dumps(value, indent=2)).out) == expected


@pytest.mark.parametrize("unclear", ["# saved today\n" + jsonl(MESSAGE), json.dumps(MESSAGE, indent=2) * 2])
def test_unclear_input_asks_for_the_flag(split, unclear):
    result = split(unclear)
    assert (result.status, result.out) == (1, "")
    assert "--input jsonl or --input text" in result.err
    assert json.loads(split(unclear, "--input", "text", "--no-opened").out)["content"] == unclear


def test_the_flag_or_the_files_name_forces_json_lines(cli, split, tmp_path):
    (file := tmp_path / "replies.jsonl").write_text("cut\n" + jsonl(MESSAGE), encoding="utf-8")
    assert (
        cli(*COMMAND, file).out == split(file.read_bytes(), "--input", "jsonl").out == "cut\n" + jsonl(SPLIT)
    )


def test_a_tokenizer_adds_the_count(split, tmp_path):
    model = {"type": "BPE", "vocab": {"H": 0, "m": 1, "mm": 2}, "merges": ["m m"]}
    (tmp_path / "tokenizer.json").write_text(
        json.dumps({"version": "1.0", "added_tokens": [], "model": model})
    )
    result = split("<think>HmmHm</think>m", "--tokenizer", tmp_path)
    assert json.loads(result.out) == {"reasoning": "HmmHm", "content": "m", "reasoning_tokens": 4}


def test_a_format_may_come_from_the_config(cli, tmp_path):
    (file := tmp_path / "t.toml").write_text(
        'reasoning_parser = "mine"\n[formats.mine]\nopeners = ["(("]\nclosers = ["))"]'
    )
    assert json.loads(cli("split", "--config", file, stdin="((a))b").out) == {
        "reasoning": "a",
        "content": "b",
    }


@pytest.mark.parametrize(
    ("argv", "stdin", "message"),
    [
        (["split"], b"", "Name the format"),
        (["split", "--reasoning-parser", "qwen33"], b"", "qwen3"),
        ([*COMMAND, "missing.txt"], b"", "Cannot split missing.txt: No such file"),
        (COMMAND, RAW.encode("utf-16"), "not UTF-8"),
    ],
)
def test_what_cannot_be_read_is_named(cli, argv, stdin, message):
    result = cli(*argv, stdin=stdin)
    assert (result.status, result.out) == (1, "")
    assert message in result.err


def test_a_record_comes_out_before_the_next_goes_in_and_a_closed_pipe_is_quiet(program):
    process = program(*COMMAND)
    process.stdin.write(jsonl(MESSAGE).encode())
    process.stdin.flush()
    assert json.loads(process.stdout.readline()) == SPLIT
    process.stdout.close()
    process.stdin.write(jsonl(MESSAGE).encode())
    process.stdin.close()
    assert (process.wait(30), process.stderr.read()) == (141, b"")


def test_a_big_file_shows_progress_on_a_terminal(program, terminal, tmp_path):
    (file := tmp_path / "big.jsonl").write_text(jsonl({"text": "a" * 9980 + "</think>"}) * 300)
    with (tmp_path / "out").open("wb") as out:
        process = program(*COMMAND, file, stdout=out, stderr=terminal.device)
    terminal.read_until("/3.00M")
    assert process.wait(30) == 0
    assert (tmp_path / "out").read_text() == jsonl({"text": "", "reasoning": "a" * 9980}) * 300
