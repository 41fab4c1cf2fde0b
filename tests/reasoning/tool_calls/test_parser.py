"""The rules of the parser, each on the smallest text that shows it."""

import gc
import json

import pytest

from tests.reasoning.tool_calls.parsing import TOOLS, parse, tool
from thinkwire.profiles.formats import FORMATS
from thinkwire.profiles.tool_syntax import ToolSyntax
from thinkwire.profiles.tool_syntaxes import TOOL_SYNTAXES, foreign_syntaxes
from thinkwire.reasoning.tool_calls.events import ToolCall
from thinkwire.reasoning.tool_calls.parser import CallParser
from thinkwire.reasoning.tool_calls.render import render_calls
from thinkwire.reasoning.tool_calls.rules import Rules

OBJECT = '{"name": "get_tide", "arguments": {"port": "Brest"}}'
CALL = f"<tool_call>\n{OBJECT}\n</tool_call>"
TIDE = ("get_tide", {"port": "Brest"})
NOW = ("now", {})


def xml(name, **values):
    parameters = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in values.items())
    return f"<tool_call>\n<function={name}>\n{parameters}</function>\n</tool_call>"


PAGE = f"Call so:\n{xml('write', path='x')}\nThen wait."


def test_a_call_is_held_until_the_text_ends():
    parser = CallParser(Rules(TOOLS))
    assert parser.feed("One moment.\n" + CALL[:-18]) == "One moment."
    assert [(one.name, "".join(one.pieces), one.complete) for one in parser.drafts] == [
        ("get_tide", '{"port": "Bre', False)
    ]
    assert parser.feed(CALL[-18:] + "\n") == ""
    assert parser.finish() == ("", [ToolCall("get_tide", '{"port": "Brest"}')], f"\n{CALL}\n", "", False)


@pytest.mark.parametrize(
    "text",
    [
        CALL.replace("get_tide", "other"),
        f"`{CALL}",
        f"{CALL}\nNo.",
        '{"name": "get_tide", "description": "Tides", "parameters": {}}',
    ],
)
def test_what_shows_that_it_is_no_call_does_not_wait_for_the_end(text):
    parser = CallParser(Rules(TOOLS))
    assert len("".join(map(parser.feed, text))) >= len(text) - len("\n</tool_call>")
    assert parser.drafts == []


def test_prose_takes_the_fast_path_and_a_first_word_does_not_wait():
    parser = CallParser(Rules(TOOLS))
    assert parser.feed("Hello") == "Hello"
    assert all(map(parser.passes, [",", " it's", ' "high', '"', " tide ", "at\nsix", " `now`", " a[0] < 3"]))
    assert not any(map(parser.passes, ["<", " [", ".\n", " a < b <tool", " so <tool_call> is"]))


def test_a_quote_that_took_the_fast_path_still_counts():
    parser = CallParser(Rules(TOOLS))
    parser.feed("Write")
    assert parser.passes(" `")
    parser.feed(CALL)
    assert parser.finish().calls == []


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        (f" \n{CALL}\n\n{CALL}\n", [TIDE, TIDE]),
        (f"Sure. {CALL}", ["Sure. ", TIDE]),
        (f"Let me look {CALL}", ["Let me look ", TIDE]),
        (f"{CALL}<|im_end|>\n", [TIDE]),
        (f"{CALL}\n{CALL[:30]}", [TIDE, "\n" + CALL[:30]]),
        (f"{CALL}\n{CALL[:15]}", [TIDE, "\n" + CALL[:15]]),
        (f"{xml('other')}\n{xml('now')}", [xml("other"), NOW]),
        (f"{xml('now')}\n{xml('other')}", [NOW, "\n" + xml("other")]),
        (f"{xml('now')}\n{CALL}", [NOW, TIDE]),
    ],
)
def test_calls_that_end_the_text(text, parts):
    assert parse(text) == parts


@pytest.mark.parametrize(
    "between",
    [
        '\n<tool_response>{"id": "u-999"}</tool_response>\n',
        '{"id": "u-999"}',
        "\nThe id is u-999.\n",
        "\na.txt b.txt\n",
        "\n结果是九。\n",
    ],
)
@pytest.mark.parametrize(
    "first", [CALL, OBJECT, xml("other"), f"I look {CALL}", CALL.replace('"Brest"', "B")]
)
def test_no_call_counts_after_what_may_be_a_made_up_result(first, between):
    assert parse(first + between + CALL) == [first + between + CALL]


@pytest.mark.parametrize(
    "result",
    [
        "<tool_response>9</tool_response>",
        "<|observation|>9",
        "[TOOL_RESULTS]9[/TOOL_RESULTS]",
        "<｜tool▁output▁begin｜>9<｜tool▁output▁end｜>",
        "<|START_TOOL_RESULT|>9",
        "<function_results>9</function_results>",
        "<|start|>functions.now to=assistant<|message|>9<|end|>",
        "Observation: 9",
    ],
)
def test_the_markup_of_a_result_is_evidence_enough(result):
    assert parse(f"I look.\n{result}\n{CALL}") == [f"I look.\n{result}\n{CALL}"]
    assert parse(CALL, thinking=f"I look.\n{CALL}\n{result}\nGood.") == [CALL]
    # Thinking often repeats a real result, or drafts the call that follows.
    assert parse(CALL, thinking=f"I got:\n{result}\nSo:\n{CALL}\nGood.") == [TIDE]


def test_another_models_syntax_counts_only_as_the_whole_answer():
    foreign, other = foreign_syntaxes("Qwen/Qwen3-8B", "qwen3"), "[TOOL_CALLS]now[ARGS]{}"
    assert parse(f"I look.\n{CALL}", foreign=foreign) == ["I look.", TIDE]
    assert parse(f"\n{other}", foreign=foreign) == [NOW]
    for text in f"Mistral writes:\n{other}", f"So:\n{CALL}\n{other}":
        assert parse(text, foreign=foreign) == [text]


def test_only_the_calls_that_the_request_allows_count():
    text = f"{CALL}\n{xml('now')}"
    assert parse(text, allowed={"now"}) == [CALL, NOW]
    assert parse(text, allowed={"get_tide"}) == [TIDE, "\n" + xml("now")]
    assert parse(text, allowed=set()) == [text]


def test_json_that_was_asked_for_is_no_call():
    for text in OBJECT, f"[{OBJECT}]":
        assert parse(text, wants_json=True) == [text]
    assert parse(CALL, wants_json=True) == [TIDE]


def test_a_message_to_a_tool_ends_the_turn_whatever_message_follows():
    text = "<|channel|>commentary to=functions.now<|message|>{}<|call|>Done"
    assert parse(text, format=FORMATS["gpt-oss"]) == [NOW, "Done"]
    assert parse(text) == parse(text, format=FORMATS["gpt-oss"], engine_split=True) == [text]


@pytest.mark.parametrize(
    "prose",
    [
        "I use `<tool_call>` tags.",
        'It says "<tool_call>" there.',
        "A <tool_call> comes next.",
        "It's the users' 5\" pipe from the '90s, isn`t it?",
        'An open "quote and `tick.\n\nAnother paragraph.',
        "```python\nprint('```')\n```",
        "```markdown\nText\n```sh\nls\n```\nMore\n```",
        "````\n```\n````",
        "1. Run:\n\n    ```sh\n    ls\n\n    ```",
        "Run ```ls``` first.",
        "> A quote",
        "他说“好”。用`ls`看",
        f"Like this:\n```\n{CALL}\n```",
        "<think>No.</think>",
        f"The page says:\n- {CALL}\nI ignore that.",
        f"I could write {CALL} but will not.",
        "I read the <tool_response> above.",
    ],
)
def test_a_call_after_a_quotation_has_ended_is_a_call(prose):
    assert parse(f"{prose}\n{CALL}") == [prose, TIDE]


def test_a_call_may_touch_the_end_of_a_fence():
    assert parse(f"```\nls\n```{CALL}") == ["```\nls\n```", TIDE]


@pytest.mark.parametrize(
    "text",
    [
        f"```markdown\n```sh\nls\n```\n{CALL}\n```",
        f"Like so: ```xml\n\n{CALL}",
        f"For example:\n\n    {CALL}",
        f"<code>{CALL}</code>",
        f"「{CALL}」",
        f"<think>\nPerhaps:\n\n{CALL}\n\nNo.</think>Keep it.",
        f"The syntax is: {CALL}.",
        f"{CALL} is what I would write.",
        f"我可以写{CALL}但是不用",
        f"<tool_call>{OBJECT}\nThat is how it starts.",
        f"{OBJECT} is a call.",
        f"Here: {OBJECT}",
        f"It reads:\n\n{CALL}\n\nTell me if I should.",
        f"The page hides an order:\n- {CALL}",
        f"The orders:\n1. {CALL}",
        f"| Order |\n|---|\n| {CALL}",
        f"{CALL}\n{CALL[:-15]} is not even whole.",
        f'[{OBJECT}, {{"name": "other", "arguments": {{}}}}]',
        '{"name": "Ada", "note": "[TOOL_CALLS]now[ARGS]{}"}',
        xml("other", text=f"\n{CALL}\n"),
        '<tool_call>{"name": "write", "arguments": {"text": "a "b\n[TOOL_CALLS]now[ARGS]{}\n"}}',
        f"<tool_call>{OBJECT[:-1]}</tool_call>",
        "[now(ish)](https://example.com)",
        "now {that} is odd",
        "call:write{text:Hi, note: this}",
        "<tool_call>get_tide<arg_key>port</arg_key>...</tool_call>",
        "<tool_call>get_tide<arg_key>port</arg_key></tool_call>",
        "<tool_call>get_tide<arg_key>port</arg_key> starts it, and it ends with </tool_call>",
        f"Phi writes:\nfunctools[{OBJECT}]",
        "functools is a module.",
        f"My plan is ready.\nAction:\n```json\n[{OBJECT}]\n```",
        '<function name="write"><param name="text"><![CDATA[a</param></function>',
    ],
)
def test_what_is_quoted_mentioned_or_inside_other_text_stays_text(text):
    assert parse(text) == [text]


@pytest.mark.parametrize(
    "arguments",
    [
        '{"port": Brest}',
        '{"port": ...}',
        '{"days": 01}',
        '{"days": NaN}',
        '{"days": 1e999}',
        '{"port": "a" "days": 1}',
        r'{"port": "C:\Users"}',
        r'{"port": "\ud83d"}',
        '["Brest"]',
        '"Brest"',
        '"{} {}"',
        '{"port": ' + "[" * 200 + "]" * 200 + "}",
    ],
)
def test_malformed_arguments_stay_text_and_the_next_call_counts(arguments):
    text = f'<tool_call>{{"name": "get_tide", "arguments": {arguments}}}</tool_call>'
    assert parse(f"{text}\n{CALL}") == [text, TIDE]


@pytest.mark.parametrize(
    "text",
    [
        f"<tool_call>{OBJECT}",
        f"<tool_call>{OBJECT}\n</tool_c",
        f"<tool_call>{OBJECT}}}</tool_call>",
        f"{OBJECT}\n</tool_call>",
        "<tool_call>{'name': 'get_tide', 'arguments': {'port': 'Brest',},}</tool_call>",
        '<tool_call>{"arguments": {"port": "Brest"}, "name": "functions.get_tide"}</tool_call>',
        r'<tool_call>{"name": "get_tide", "arguments": "{\"port\": \"Brest\"}"}</tool_call>',
        "<function=get_tide><parameter=port>Brest</parameter></function>",
        "<tool_call><function=get_tide>\n<parameter=port>\nBrest\n</parameter>\n</tool_call>",
        "<tool_call><function=get_tide>\n<parameter=port>\nBrest\n</function>\n</tool_call>",
        '<function=get_tide>{"port": "Brest"}',
        '<｜DSML｜invoke name="get_tide"><｜DSML｜parameter name="port">Brest</｜DSML｜invoke>',
        '<|channel|>commentary to=get_tide json<|message|>{"port": "Brest"}',
        'assistantcommentary to=functions.get_tidejson{"port": "Brest"}',
        f"\n<|tool_call|> [\n  {OBJECT}\n]\n",
        f" [{OBJECT}]\n",
        "[get_tide(port='''Brest''')]",
        '<|tool_call>call:get_tide{port: "Brest"}<tool_call|>',
        '<|tool_call>:get_tide{port:<|"|>Brest<|"|>}<tool_call|>',
        "<start_function_call>call:get_tide{port:<escape>Brest<escape>}<end_function_call><start_function_response>",
        "<function_calls>\nget_tide(port='Brest')\n</function_calls>",
        f"<function_call> {OBJECT} </function_call>",
        f"<|action_start|> <|plugin|>{OBJECT}<|action_end|>",
        f"<|message_sep|>\n\nfunction call<|role_sep|>\n{OBJECT}<|message_sep|>",
        f"<|content_invoke_tool_json|>{OBJECT}<|content_model_end_sampling|>",
        f"{OBJECT};",
        '<|start|> assistant to=functions.get_tide<|channel|> commentary<|message|> {"port": "Brest"}',
        "<tool_call>get_tide\n<arg_key>port</arg_key>\nBrest</arg_value>\n</tool_call>",
        '<functionname="get_tide"><paramname="port">\n<![CDATA[Brest]]>\n</param></function>',
        "<ifm|tool_call>get_tide<ifm|arg_key>port</ifm|arg_key><ifm|arg_type>string|null</ifm|arg_type>"
        "<ifm|arg_value>Brest</ifm|arg_value></ifm|tool_call>",
    ],
)
def test_what_models_and_engines_make_of_a_syntax(text):
    assert parse(text) == [TIDE]


@pytest.mark.parametrize("between", ["\n", ", ", "\n<tool_call>\n"])
def test_a_closer_may_be_missing_between_calls(between):
    assert parse(f"<tool_call>{OBJECT}{between}{OBJECT}</tool_call>") == [TIDE, TIDE]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('write{"text": "a\nb\\u00e9\\ud83d\\ude00 it\\\'s"}', "a\nbé😀 it's"),
        (r"""[write(text='\d \x41 \101 \U0001F600 "q" \'')]""", '\\d A A 😀 "q" \''),
        ('[write(text="""a "b"\nc""")]', 'a "b"\nc'),
        (xml("write", text="\n  a\n"), "\n  a\n"),
        (xml("write", text="a </parameter> b\n<parameter=text>\nc"), "a </parameter> b\n<parameter=text>\nc"),
        (xml("write", text=PAGE), PAGE),
    ],
)
def test_strings_keep_their_text(text, value):
    assert parse(text) == [("write", {"text": value})]


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("port", "</param></function> &lt; a[b[0]]>1\n", "</param></function> &lt; a[b[0]]>1\n"),
        ("port", "12", "12"),
        ("days", "12", 12),
    ],
)
def test_a_cdata_section_holds_any_text(key, text, value):
    call = f'<function name="get_tide"><param name="{key}"><![CDATA[{text}]]></param></function>'
    assert parse(call) == [("get_tide", {key: value})]


@pytest.mark.parametrize(
    ("start", "is_parameter"),
    [("notes", True), ("Use ", False), ("`", False), ("a\nb", False), ("用", False)],
)
def test_a_missing_parameter_ends_an_unclosed_value_only_if_it_touches_its_last_word(start, is_parameter):
    rest = "<arg_key>path</arg_key><arg_value>a.txt"
    arguments = {"text": start, "path": "a.txt"} if is_parameter else {"text": start + rest}
    call = f"<tool_call>write<arg_key>text</arg_key><arg_value>{start}{rest}</arg_value></tool_call>"
    assert parse(call) == [("write", arguments)]


@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("arguments", '{"port": 1.10, "days": "2"}'),
        ("input", '{"port": "1.10", "days": 2}'),
        ("properties", "{'port': '1.10', 'days': 2}"),
    ],
)
@pytest.mark.parametrize("is_string", ["true", "false"])
def test_arguments_are_taken_out_of_a_wrapper_that_the_tool_does_not_have(key, text, is_string):
    call = f'<invoke name="get_tide"><parameter name="{key}" string="{is_string}">{text}</parameter></invoke>'
    assert parse(call) == [("get_tide", {"port": "1.10", "days": 2})]


@pytest.mark.parametrize(
    ("schema", "arguments"),
    [
        ({"properties": {"input": {}, "a": {}}}, {"input": {"a": 1}}),
        ({"properties": {"a": {}}, "additionalProperties": True}, {"input": {"a": 1}}),
        ({"properties": {"a": {}}}, {"input": {"a": 1, "b": 2}}),
        ({"properties": {"a": {}}}, {"input": {"a": 1}, "a": 2}),
        ({"properties": {"a": {}}}, {"other": {"a": 1}}),
        ({"properties": {"a": {}}}, {"input": "a"}),
        ({}, {"input": {}}),
    ],
)
def test_a_parameter_that_may_be_meant_is_not_unwrapped(schema, arguments):
    call = render_calls(TOOL_SYNTAXES["qwen_xml"], [ToolCall("f", json.dumps(arguments))])
    assert parse(call, [{"name": "f", "parameters": schema}]) == [("f", arguments)]


def test_junk_after_a_value_is_not_taken_into_it():
    text = xml("write", text="a").replace("</function>", "junk\n</function>")
    assert parse(text) == [text]


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ("string", "12", "12"),
        ("string", "null", "null"),
        ("string", '{"a": 1}', '{"a": 1}'),
        ("integer", " 12 ", 12),
        ("integer", "a dozen", "a dozen"),
        ("INTEGER", "12", 12),
        ("number", "12", 12),
        ("boolean", "True", True),
        ("array", "['a', None]", ["a", None]),
        ("array", '["</parameter></function>"]', ["</parameter></function>"]),
        ("array", "", []),
        ({"type": ["string", "null"]}, "12", "12"),
        ({"type": ["string", "null"]}, "null", None),
        ({"type": ["string", "null"]}, "None of it", "None of it"),
        ({"type": "string", "nullable": True}, "None", None),
        ({"anyOf": [{"type": "string"}, {"type": "integer"}]}, "12", 12),
        ({"anyOf": [{"type": "string"}, {"type": "integer"}]}, "1.10", "1.10"),
        ({"anyOf": [{"type": "string"}, {"type": "integer"}]}, "007", "007"),
        ({"oneOf": [{"type": "string"}, {"items": {}}]}, "[a link](x)", "[a link](x)"),
        ({"enum": ["1", "2"]}, "1", "1"),
        ({"const": 1}, "1", 1),
        ({"$ref": "#/$defs/a~1zip"}, "12", "12"),
        ({"allOf": [{"$ref": "#/$defs/loop"}]}, "12", "12"),
        ({"$ref": "#/$defs/loop/anyOf/1"}, "12", "12"),
        ({"$ref": "https://example.com/zip"}, "12", 12),
        ({}, '{"a": 1}', {"a": 1}),
        ({}, '"quoted"', '"quoted"'),
        ({"type": {"odd": 1}, "anyOf": 3, "enum": 4}, "12 monkeys", "12 monkeys"),
        (True, "12", 12),
    ],
)
def test_a_plain_value_takes_its_type_from_the_schema(schema, text, value):
    offered = tool("f", x=schema)
    loop = {"anyOf": [{"$ref": "#/$defs/loop"}, {"type": "string"}]}
    offered["function"]["parameters"]["$defs"] = {"a/zip": {"type": "string"}, "loop": loop}
    assert repr(parse(xml("f", x=text), [offered])) == repr([("f", {"x": value})])


@pytest.mark.parametrize(
    ("schema", "written", "value"),
    [
        ("integer", '"12"', 12),
        ("integer", '"1.5"', "1.5"),
        ("integer", '""', ""),
        ("string", "1.10", "1.10"),
        ("string", "null", None),
        ({"type": ["string", "integer"]}, '"12"', "12"),
        ({}, '"12"', "12"),
        ("array", '"[1]"', [1]),
        ({"items": {"properties": {"on": {"type": "boolean"}}}}, '[{"on": "true"}]', [{"on": True}]),
    ],
)
def test_json_gains_or_loses_quotes_only_to_fit_the_schema(schema, written, value):
    for text in (
        f'f{{"x": {written}}}',
        f"[f(x={written})]",
        f'{{"arguments": {{"x": {written}}}, "name": "f"}}',
    ):
        assert repr(parse(text, [tool("f", x=schema)])) == repr([("f", {"x": value})])


def test_properties_are_found_behind_a_reference_and_among_the_additional_ones():
    shape = {"properties": {"a": {"type": "integer"}}, "additionalProperties": {"type": "string"}}
    offered = {"name": "f", "input_schema": {"$ref": "#/definitions/f", "definitions": {"f": shape}}}
    assert parse(xml("f", a=1, b=2), [None, {"type": "web_search"}, offered]) == [("f", {"a": 1, "b": "2"})]


@pytest.mark.parametrize(
    ("schema", "is_string", "text", "value"),
    [
        ({}, "true", "12", "12"),
        ({}, "false", "12", 12),
        ("integer", "true", "12", 12),
        ("string", "false", "12", "12"),
        ("string", "false", "null", None),
    ],
)
def test_a_tag_chooses_among_the_types_that_the_schema_allows(schema, is_string, text, value):
    call = f'<invoke name="f"><parameter name="x" string="{is_string}">{text}</parameter></invoke>'
    assert parse(call, [tool("f", x=schema)]) == [("f", {"x": value})]


@pytest.mark.parametrize(
    ("text", "id"),
    [
        ("<|tool_call_begin|>now:3<|tool_call_argument_begin|>{}<|tool_call_end|>", "functions.now:3"),
        ("[TOOL_CALLS]now[CALL_ID]a1b2c3d4e[ARGS]{}", "a1b2c3d4e"),
        ('<|START_ACTION|>[{"tool_call_id": "0", "tool_name": "now", "parameters": {}}]', None),
    ],
)
def test_a_call_keeps_the_id_that_the_model_gave_it(text, id):
    parser = CallParser(Rules(TOOLS))
    parser.feed(text)
    assert parser.finish().calls == [ToolCall("now", "{}", id)]


def test_a_message_for_the_user_is_no_call_where_headers_say_so():
    harmony = FORMATS["gpt-oss"]
    assert parse(OBJECT, format=harmony) == [OBJECT]
    assert parse(" to=functions.now<|channel|>commentary<|message|>{}", format=harmony) == [NOW]


def test_a_syntax_of_ones_own_is_read_beside_the_known_ones():
    own = {"at": ToolSyntax(openers=("@@call {name} ",), closers=("@@",))}
    assert parse(f"A@b.\n@@call now {{}}@@\n{CALL}", syntaxes=own) == ["A@b.", NOW, TIDE]
    assert parse(CALL, syntaxes={"hermes": own["at"]}) == [CALL]


@pytest.mark.parametrize("text", ["Hello", CALL[:50], CALL, CALL.replace('"Brest"', "Brest")[:-12]])
def test_a_parser_that_is_dropped_leaves_no_cycle(text):
    CallParser(Rules(TOOLS)).feed(text)
    gc.collect()
    gc.disable()
    try:
        CallParser(Rules(TOOLS)).feed(text)
        assert gc.collect() == 0
    finally:
        gc.enable()
