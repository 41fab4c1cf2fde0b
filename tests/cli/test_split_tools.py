import json

import pytest

TOOL = {
    "type": "function",
    "function": {"name": "tide", "parameters": {"properties": {"days": {"type": "integer"}}}},
}
CALL = "<tool_call>\n<function=tide>\n<parameter=days>\n2\n</parameter>\n</function>\n</tool_call>"
FUNCTION = {"name": "tide", "arguments": '{"days": 2}'}


@pytest.fixture
def split(cli, tmp_path):
    def run(stdin, *flags, tools=None):
        path = tmp_path / "tools.json"
        path.write_bytes(json.dumps([TOOL]).encode() if tools is None else tools)
        return cli("split", "--reasoning-parser", "deepseek_r1", "--tools", path, *flags, stdin=stdin)

    return run


def functions(record):
    return [call["function"] for call in record["tool_calls"]]


@pytest.mark.parametrize("tools", [[TOOL], TOOL, {"model": "m", "tools": [{"type": "web_search"}, TOOL]}])
def test_a_text_gives_its_calls(split, tools):
    result = split(f"Hm.</think>Wait.\n{CALL}\n{CALL}\n", tools=json.dumps(tools).encode("utf-8-sig"))
    record = json.loads(result.out)
    assert (record["reasoning"], record["content"], functions(record)) == ("Hm.", "Wait.", [FUNCTION] * 2)
    assert len({call["id"] for call in record["tool_calls"]}) == 2


@pytest.mark.parametrize(
    "fields", [{"content": f"Hm.</think>{CALL}"}, {"content": CALL}, {"content": CALL, "reasoning": "Hm."}]
)
def test_a_completion_gets_its_calls_and_says_so_and_a_second_run_changes_nothing(split, fields):
    message = {"role": "assistant", **fields}
    first = split(json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]})).out
    (choice,) = json.loads(first)["choices"]
    assert (choice["finish_reason"], choice["message"]["content"]) == ("tool_calls", None)
    assert functions(choice["message"]) == [FUNCTION]
    assert split(first).out == first


def test_a_value_with_one_reading_gets_the_schemas_type(split):
    result = split('Hm.</think><tool_call>{"name": "tide", "arguments": {"days": "2"}}</tool_call>')
    assert functions(json.loads(result.out)) == [FUNCTION]


def test_only_the_models_own_unparsed_text_is_searched(split):
    messages = [
        {"role": "user", "content": CALL},
        {"role": "tool", "content": CALL},
        {"role": "assistant", "content": CALL, "tool_calls": [{"id": "a"}]},
    ]
    line = json.dumps({"messages": messages}) + "\n"
    assert split(line).out == line


def test_a_syntax_from_the_config(split, tmp_path):
    (tmp_path / "c.toml").write_text('[tool_syntaxes.at]\nopeners = ["@call {name} "]')
    result = split('Hm.</think>@call tide {"days": 2}', "--config", tmp_path / "c.toml")
    assert functions(json.loads(result.out)) == [FUNCTION]


@pytest.mark.parametrize(
    ("tools", "cause"),
    [
        (b"[{]", "must be one JSON array"),
        (b"\xff\xfe[", "not UTF-8"),
        (b"[]", "no tool with a name"),
        (b'"tide"', "must be a list"),
        (b'[{"type": "function"}]', "Tool 1 of"),
    ],
)
def test_a_bad_file_of_tools_names_its_fault(split, tools, cause):
    result = split("a", tools=tools)
    assert (result.status != 0, result.out) == (True, "")
    assert cause in result.err and "tools.json" in result.err
