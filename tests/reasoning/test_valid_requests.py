"""What each engine is sent, so that its reply can obey `tool_choice` and the schemas."""

import itertools
import json

import pytest

from tests.reasoning.driver import drive
from tests.reasoning.models import HELLO, model, request
from thinkwire.core.errors import ApiError
from thinkwire.core.events import Delta, Usage
from thinkwire.reasoning.plan import plan
from thinkwire.reasoning.valid.schemas import Validator

CODE = {"type": "string", "pattern": "[A-Z]+", "description": "The locker's code."}
SCHEMA = {"type": "object", "properties": {"pattern": CODE}, "required": ["pattern"]}
FORMAT = {"type": "json_schema", "json_schema": {"name": "locker", "schema": SCHEMA}}
OPEN, SHUT, LIST = TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": SCHEMA, "strict": True}}
    for name in ("open", "shut", "list")
]
NAMED = {"type": "function", "function": {"name": "shut"}}
SYSTEM = {"role": "system", "content": "Be kind."}
CALLED = {"id": "a", "type": "function", "function": {"name": "open", "arguments": "{}"}}
LOOP = [
    *HELLO,
    {"role": "assistant", "content": "", "tool_calls": [CALLED]},
    {"role": "tool", "tool_call_id": "a", "content": "Opened."},
]
GOOD, BAD = '{"pattern": "AB"}', '{"pattern": "12"}'


def allowed(mode):
    tools = [{"type": "function", "function": {"name": name}} for name in ("open", "list")]
    return {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": tools}}


def sent(dialect, messages=HELLO, options=None, **fields):
    return plan(request(messages, **fields), model(dialect, options=options)).request


def says(text, finish="stop"):
    return [Delta(thinking="Hm.", tokens=1), Delta(answer=text, tokens=1), Delta(finish=finish)]


def calls(name, arguments=GOOD):
    call = {"index": 0, "id": "b", "type": "function", "function": {"name": name, "arguments": arguments}}
    return [Delta(thinking="Hm.", tokens=1), Delta(calls=[call], tokens=1), Delta(finish="tool_calls")]


def refuses(message):
    return [ApiError(400, message)]


def called(turn):
    pieces = [call["function"] for delta in turn.out for call in delta.calls or ()]
    return "".join(one.get("name", "") + one.get("arguments", "") for one in pieces)


@pytest.mark.parametrize(
    ("dialect", "choice", "sent_choice", "tools", "told"),
    [
        ("openai", allowed("auto"), allowed("auto"), TOOLS, ""),
        ("generic", NAMED, NAMED, TOOLS, ""),
        ("generic", "none", "none", TOOLS, ""),
        ("vllm", NAMED, NAMED, TOOLS, ""),
        ("vllm", "required", "required", TOOLS, ""),
        ("vllm", "none", "none", TOOLS, "without calling"),
        ("vllm", allowed("auto"), "auto", [OPEN, LIST], ""),
        ("sglang", allowed("required"), "required", [OPEN, LIST], ""),
        ("llamacpp", NAMED, "required", [SHUT], "`shut`"),
        ("llamacpp", "auto", "auto", TOOLS, ""),
        ("lmstudio", NAMED, "required", [SHUT], "`shut`"),
        ("ollama", NAMED, None, [SHUT], "`shut`"),
        ("ollama", allowed("required"), None, [OPEN, LIST], "one of the tools"),
        ("ollama", "none", None, None, ""),
        ("mlx", "required", None, TOOLS, "one of the tools"),
    ],
)
def test_a_choice_takes_a_form_that_the_engine_obeys(dialect, choice, sent_choice, tools, told):
    got = sent(dialect, tools=TOOLS, tool_choice=choice)
    assert (got.fields.get("tool_choice"), got.fields.get("tools")) == (sent_choice, tools)
    (message,) = got.messages
    assert told in message["content"] if told else message == HELLO[0]


@pytest.mark.parametrize(
    "choice",
    ["often", {"type": "function"}, {"type": "function", "function": {"name": "other"}}, [1], {"type": []}],
)
def test_a_choice_that_makes_no_sense_is_left_to_the_upstream(choice):
    got = sent("ollama", tools=TOOLS, tool_choice=choice)
    assert (got.fields["tool_choice"], got.fields["tools"], got.messages) == (choice, TOOLS, HELLO)


def test_with_repair_off_nothing_is_reworded():
    fields = {"tools": TOOLS, "tool_choice": NAMED, "response_format": FORMAT}
    got = sent("llamacpp", options={"repair": False}, **fields)
    assert got.messages == HELLO
    assert fields.items() <= got.fields.items()


def test_a_required_call_keeps_the_prompts_start_through_a_tool_loop():
    first, later = (sent("ollama", one, tools=TOOLS, tool_choice="required") for one in (HELLO, LOOP))
    assert later.messages == [*first.messages, *LOOP[1:]]


def test_no_call_is_asked_for_after_the_last_result():
    *history, last = sent("llamacpp", LOOP, tools=TOOLS, tool_choice="none").messages
    assert (history, last["role"]) == (LOOP, "user")


def test_an_unknown_server_that_refuses_each_form_still_gives_the_call():
    refusal = refuses("Unsupported value for tool_choice.")
    asked = request(tools=TOOLS, tool_choice=NAMED, parallel_tool_calls=False)
    outcomes = refuses("Unknown field: parallel_tool_calls"), refusal, refusal, calls("shut")
    turn = drive(asked, model("generic"), *outcomes)

    assert [call.request.fields.get("tool_choice") for call in turn.plans] == [NAMED, NAMED, "required", None]
    assert turn.plans[-1].request.fields == {"tools": [SHUT]}
    assert called(turn) == f"shut{GOOD}"


def test_a_correction_does_without_a_choice_that_is_refused():
    outcomes = calls("shut", BAD), refuses("tool_choice is not supported"), calls("shut")
    turn = drive(request(tools=TOOLS), model("generic"), *outcomes)
    assert [call.request.fields.get("tool_choice") for call in turn.plans] == [None, NAMED, None]
    assert called(turn) == f"shut{GOOD}"


@pytest.mark.parametrize("dialect", ["ollama", "lmstudio"])
def test_a_correction_is_sent_no_choice_that_its_engine_lacks(dialect):
    refusal = refuses("no grammar here")
    turn = drive(request(tools=TOOLS), model(dialect), calls("shut", BAD), refusal, refusal, calls("shut"))
    choices = [call.request.fields.get("tool_choice") for call in turn.plans[1:]]
    assert choices == ([None] * 3 if dialect == "ollama" else ["none", "none", "required"])
    assert (turn.plans[-1].request.fields["tools"], called(turn)) == ([SHUT], f"shut{GOOD}")


@pytest.mark.parametrize("dialect", ["vllm", "llamacpp", "lmstudio"])
@pytest.mark.parametrize("messages", [HELLO, [SYSTEM, *HELLO]], ids=["bare", "system"])
def test_the_model_sees_a_schema_and_gets_no_new_message(dialect, messages):
    got = sent(dialect, messages, response_format=FORMAT)
    assert (got.fields["response_format"], got.messages[1:]) == (FORMAT, messages[1:])
    assert got.messages[0]["content"].startswith(messages[0]["content"])
    assert CODE["description"] in got.messages[0]["content"]


@pytest.mark.parametrize(
    ("dialect", "wanted"), [("openai", FORMAT), ("generic", FORMAT), ("vllm", {"type": "json_object"})]
)
def test_the_prompt_stays_where_no_schema_is_hidden(dialect, wanted):
    assert sent(dialect, response_format=wanted).messages == HELLO


def test_a_schema_beside_tools_binds_only_the_answer():
    asked = request(tools=TOOLS, response_format=FORMAT)
    assert called(drive(asked, model(), calls("open"))) == f"open{GOOD}"

    turn = drive(asked, model(), says("It is AB."), says(GOOD))
    formats = [call.request.fields.get("response_format") for call in turn.plans]
    assert (formats[0], formats[1]["json_schema"]["schema"], turn.answer) == (None, SCHEMA, GOOD)


@pytest.mark.parametrize(
    "message",
    [
        "JSON schema conversion failed: Pattern must start with '^' and end with '$'",
        "Failed to initialize samplers: std::exception",
        "The provided JSON schema contains features not supported by xgrammar.",
        "invalid JSON schema in format",
        "Automatic parser generation failed: JSON schema error at #/properties/a: schema must be an object",
    ],
)
def test_a_keyword_that_the_grammar_refuses_is_described_and_still_checked(message):
    turn = drive(request(response_format=FORMAT), model(), refuses(message), says(BAD), says(GOOD))
    for call in turn.plans[1:]:
        field = call.request.fields["response_format"]["json_schema"]["schema"]["properties"]["pattern"]
        assert field.keys() == {"type", "description"}
        assert CODE["pattern"] in field["description"]
    assert turn.answer == GOOD


def test_a_schema_that_no_grammar_takes_is_only_in_the_prompt():
    refusal = refuses("failed to parse grammar")
    turn = drive(request(response_format=FORMAT), model(), refusal, refusal, says(GOOD))
    assert (turn.plans[-1].request.fields["response_format"], turn.answer) == ({"type": "json_object"}, GOOD)


def test_a_providers_complaint_of_an_invalid_schema_reaches_the_caller():
    with pytest.raises(ApiError, match="Invalid schema"):
        drive(request(tools=TOOLS), model("openai"), refuses("Invalid schema for function 'open': grammar"))


@pytest.mark.parametrize("message", ["phi4 does not support tools", "Function calling is not supported."])
def test_a_model_without_tools_is_told_of_them_and_its_call_is_read(message):
    written = f'I will look.\n<tool_call>\n{{"name": "shut", "arguments": {GOOD}}}\n</tool_call>'
    profile = model("ollama", format="deepseek_r1", name="deepseek-r1:8b")
    turn = drive(request(LOOP, tools=TOOLS, tool_choice=NAMED), profile, refuses(message), says(written))

    got = turn.plans[-1].request
    assert got.fields == {}
    assert [one["role"] for one in got.messages] == ["user", "assistant", "user"]
    assert '"name":"shut"' in got.messages[0]["content"]
    assert '"name":"list"' not in json.dumps(got.messages)
    assert (called(turn), turn.finishes) == (f"shut{GOOD}", ["tool_calls"])


def test_a_closed_model_is_not_given_tools_as_text():
    with pytest.raises(ApiError, match="does not support"):
        drive(request(tools=TOOLS), model("openai", name="o1-mini"), refuses("It does not support tools."))


def test_ollama_gets_no_pattern_in_a_format_and_the_model_still_sees_it():
    turn = drive(request(response_format=FORMAT), model("ollama"), says(BAD), says(GOOD))
    for call in turn.plans:
        field = call.request.fields["response_format"]["json_schema"]["schema"]["properties"]["pattern"]
        assert field == {"type": "string", "description": CODE["description"]}
        assert CODE["pattern"] in call.request.messages[0]["content"]
    assert (len(turn.plans), turn.answer) == (2, GOOD)


def test_a_correction_gets_what_the_thinking_left():
    first = [Delta(thinking="four" * 60, tokens=60), *calls("shut", BAD)[1:], Usage(completion=90)]
    turn = drive(
        request(tools=TOOLS, max_tokens=100, reasoning={"max_tokens": 80}), model(), first, says(GOOD)
    )
    assert (turn.plans[-1].request.max_tokens, called(turn)) == (40, f"shut{GOOD}")


def test_a_correction_that_the_limit_cuts_ends_the_reply_with_length():
    turn = drive(request(tools=TOOLS, max_tokens=100), model(), calls("shut", BAD), says('{"pa', "length"))
    assert (called(turn), turn.finishes, len(turn.plans)) == ("", ["length"], 2)


def test_of_several_calls_in_text_only_the_first_arrives_and_no_markup():
    written = "\n".join(
        f'<tool_call>\n{{"name": "{one}", "arguments": {GOOD}}}\n</tool_call>' for one in ("shut", "open")
    )
    asked = request(tools=TOOLS, tool_choice="required", parallel_tool_calls=False)
    turn = drive(asked, model("llamacpp"), says(written))
    assert (called(turn), turn.answer.strip()) == (f"shut{GOOD}", "")
    assert "only one call" in turn.plans[0].request.messages[0]["content"]


def test_a_correction_gives_the_grammar_a_definition_for_a_reference_to_the_root():
    def tree(reference):
        return {"type": "object", "properties": {"child": {"$ref": reference}}}

    tools = [{"type": "function", "function": {"name": "grow", "strict": True, "parameters": tree("#")}}]
    turn = drive(
        request(tools=tools), model("llamacpp"), calls("grow", '{"child": "x"}'), says('{"child": {}}')
    )
    named = tree("#/$defs/thinkwire_root")
    sent = turn.plans[1].request.fields["response_format"]["json_schema"]["schema"]
    assert sent == named | {"$defs": {"thinkwire_root": named}}
    assert called(turn).replace(" ", "") == 'grow{"child":{}}'


def test_tools_that_define_one_name_differently_keep_their_own_in_a_correction():
    def tool(name, kind, table):
        properties = {
            "id": {"$ref": f"#/{table}/Id"},
            "same": {"$ref": "#/properties/id"},
            "more": {"$ref": "#"},
        }
        parameters = {"type": "object", "properties": properties, table: {"Id": {"type": kind}}}
        return {"type": "function", "function": {"name": name, "parameters": parameters}}

    values = {"f": 1, "g": "a", "h": True}
    tools = [tool("f", "integer", "$defs"), tool("g", "string", "$defs"), tool("h", "boolean", "definitions")]
    written = says('{"name": "f", "arguments": {"id": 1}}')
    turn = drive(request(tools=tools, tool_choice="required"), model("llamacpp"), says("No."), written)
    sent = turn.plans[1].request.fields["response_format"]["json_schema"]["schema"]
    validator = Validator(json.dumps(sent).encode())
    for name, value in itertools.product(values, values.values()):
        for arguments in {"id": value}, {"same": value}, {"more": {"id": value}}:
            error = validator.error_in({"name": name, "arguments": arguments})
            assert (error is None) == (value is values[name])
