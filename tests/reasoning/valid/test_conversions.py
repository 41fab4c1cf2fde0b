"""A value with exactly one other reading is converted, and all that is valid arrives byte for byte."""

import json

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.reasoning.valid.replies import Got, calls, cut, ended, having, redone, text, tool, wanting
from thinkwire.reasoning.valid.convert import JsonStream
from thinkwire.reasoning.valid.places import arguments_place

INTEGER, STRING, NULL = {"type": "integer"}, {"type": "string"}, {"type": "null"}
LIST = {"type": "array", "items": INTEGER}
CONVERTED = [
    (INTEGER, '"3"', "3"),
    (INTEGER, "3.0", "3"),
    (INTEGER, '" -3.0"', "-3"),
    ({"type": "number"}, '"0.50"', "0.50"),
    ({"type": "boolean"}, '"true"', "true"),
    ({"type": "boolean"}, "False", "false"),
    (STRING, "1.10", '"1.10"'),
    (STRING, '"a\n\tb"', '"a\\n\\tb"'),
    (LIST, '"[1, \\"2\\"]"', "[1, 2]"),
    ({"anyOf": [INTEGER, NULL]}, '"null"', "null"),
    ({"allOf": [{"$ref": "#/$defs/n"}]}, '"3"', "3"),
    ({"type": "object", "additionalProperties": INTEGER}, '{"k": "3"}', '{"k": 3}'),
    ({"type": "array", "prefixItems": [STRING], "items": INTEGER}, '["1", "2"]', '["1", 2]'),
]
LEFT = [
    (STRING, '"3"'),
    (STRING, '"[1]"'),
    (STRING, "true"),
    (STRING, "null"),
    # A shell's line continuation, which would become a backslash and an `n`.
    (STRING, '"a \\\nb"'),
    (INTEGER, "3.5"),
    (INTEGER, '"007"'),
    (INTEGER, '"1\u0663"'),
    (INTEGER, '"three"'),
    (INTEGER, '""'),
    (INTEGER, '"1e999999"'),
    (INTEGER, "12345678901234567890123456789012345"),
    ({"type": "number"}, "3.0"),
    ({"type": "boolean"}, "1"),
    (LIST, '"1"'),
    (LIST, '"[1,"'),
    ({}, '"3"'),
    ({"type": ["integer", "string"]}, '"3"'),
    ({"anyOf": [INTEGER, {"description": "Anything"}]}, '"3"'),
    ({"anyOf": [having(k=INTEGER), {"type": "object"}]}, '{"k": "3"}'),
    # Sloppy schemas, which only a tool that is not strict can have.
    ({"type": "integer", "enum": ["1", "2"]}, '"1"'),
    ({"type": "string", "enum": [1, 2]}, "1"),
    ({"type": ["integer", "str"]}, '"3"'),
    ({"type": "float"}, '"3"'),
    ({"$ref": "#/$defs/missing"}, '"3"'),
    ({"$ref": "#/properties/v"}, '"3"'),
    ({"type": {"a": 1}, "properties": [1], "items": 2, "enum": 3, "anyOf": 4}, '{"k": ["3"]}'),
    ("integer", '"3"'),
]


def streamed(schema, arguments, size):
    stream = JsonStream(arguments_place(schema))
    return "".join(
        map(stream.feed, cut(arguments, size))
    ) + stream.finish() + stream.trailing, stream.converted


@pytest.mark.parametrize(("schema", "given", "expected"), CONVERTED + [(*one, one[1]) for one in LEFT])
def test_a_value_is_converted_only_if_it_has_one_reading(schema, given, expected):
    root = having(v=schema) | {"$defs": {"n": INTEGER}}
    for size in 1, 2, 3, 99:
        assert streamed(root, f' {{"v": {given} }}\n', size) == (
            f' {{"v": {expected} }}\n',
            given != expected,
        )


@pytest.mark.parametrize(
    "root", [having(v=INTEGER), {"$ref": "#/$defs/a", "$defs": {"a": having(v=INTEGER)}}]
)
def test_arguments_that_are_encoded_twice_are_decoded(root):
    for size in 1, 99:
        assert streamed(root, json.dumps('{"v": "3"}'), size) == ('{"v": 3}', True)


@pytest.mark.parametrize(
    ("schema", "given", "expected"),
    [
        (INTEGER, "42", "42"),
        (INTEGER, '"42"\n', "42\n"),
        (STRING, '"42"', '"42"'),
        (STRING, '"' + "long " * 80 + '"', '"' + "long " * 80 + '"'),
        ({"type": "boolean"}, "true", "true"),
        (NULL, " null", " null"),
        ({"type": "number"}, "-1.50e3", "-1.50e3"),
        (LIST, "[]", "[]"),
    ],
)
def test_an_answer_may_be_any_json_value(schema, given, expected):
    for size in 1, 999:
        got = Got(wanting(schema), ended(*text(given, size)))
        assert (got.answer, got.finishes) == (expected, ["stop"])
        assert got.repaired == ({"argument_types"} if given != expected else set())


@pytest.mark.parametrize("prose", ["3 rivers are", '"3" is what I', "[see\nbelow"])
def test_prose_that_starts_like_json_is_not_converted(prose):
    for schema in STRING, INTEGER:
        got = Got(wanting(schema), ended(*text(prose, 2), finish="length"))
        assert (got.answer, got.repaired) == (prose, set())


WORDS = st.sampled_from(["3", "3.0", "true", "null", "[1]", "{}", "}{", "```", "x" * 300, "</think>"])
LEAVES = st.one_of(
    st.tuples(st.just(STRING), WORDS | st.text('a"\\\n é😀{', max_size=5)),
    st.tuples(st.just(INTEGER), st.integers()),
    st.tuples(st.just({"type": "number"}), st.sampled_from([3, 3.0, -0.0, 1e22, 1.5e-7])),
    st.tuples(st.just({"type": "boolean"}), st.booleans()),
    st.tuples(st.sampled_from([NULL, {}, {"type": ["integer", "null"]}]), st.none()),
    st.sampled_from([1, "1", 2.5, None]).map(lambda value: ({"enum": [1, "1", 2.5, None]}, value)),
)


def as_object(members):
    return having(**{key: one[0] for key, one in members.items()}), {
        key: one[1] for key, one in members.items()
    }


def objects(inner):
    return st.dictionaries(st.text('k"é', max_size=2), inner, max_size=3).map(as_object)


def containers(inner):
    some = st.lists(inner, min_size=1, max_size=3)
    return st.one_of(
        objects(inner),
        some.map(
            lambda all: ({"type": "array", "items": {"anyOf": [s for s, _ in all]}}, [v for _, v in all])
        ),
        some.map(lambda all: ({"type": "array", "prefixItems": [s for s, _ in all]}, [v for _, v in all])),
        some.map(lambda all: ({"anyOf": [s for s, _ in all]}, all[-1][1])),
    )


# A schema, and a value that is valid against it.
PAIRS = objects(st.recursive(LEAVES, containers, max_leaves=6))
STYLES = st.fixed_dictionaries({"ensure_ascii": st.booleans(), "indent": st.sampled_from([None, 1])})
SEEDED = settings(derandomize=True, max_examples=80, deadline=None)


@SEEDED
@given(PAIRS, STYLES, st.integers(1, 9), st.booleans())
def test_what_is_valid_arrives_byte_for_byte_from_one_call(pair, style, size, strict):
    schema, written = pair[0], json.dumps(pair[1], **style)
    jsonschema.validate(pair[1], schema)
    twice = *calls("f", written, 0, size), *calls("f", written, 1, size)
    got = Got({"tools": [tool("f", schema, strict=strict)]}, ended(*twice))
    assert (got.calls, got.finishes, got.repaired) == ([("f", written)] * 2, ["tool_calls"], set())
    got = Got(wanting(schema), ended(*text(written, size)))
    assert (got.answer, got.finishes, got.repaired) == (written, ["stop"], set())


@SEEDED
@given(PAIRS, PAIRS, st.integers(1, 9), st.integers(0, 60), st.sampled_from(["", *'{}[]",:\\\n1']))
def test_a_cut_changes_no_conversion_and_no_success_is_invalid(pair, other, size, at, mark):
    schema, written = pair[0], json.dumps(pair[1] | other[1])
    written = written[:at] + mark + written[at:]
    assert streamed(schema, written, size) == streamed(schema, written, len(written))

    fields = {"tools": [tool("f", schema, strict=True)]}
    whole, pieces = (
        Got(fields, ended(*calls("f", written, 0, one)), *(redone("{}") for _ in range(12)))
        for one in (10**6, size)
    )
    if pieces.error:
        assert (pieces.error.code, pieces.finishes, "x" * 256 in written) == ("invalid_output", [], True)
    else:
        assert (pieces.calls, pieces.finishes) == (whole.calls, whole.finishes)
    for _, arguments in whole.calls if whole.finishes == ["tool_calls"] else ():
        jsonschema.validate(json.loads(arguments), schema)


@pytest.mark.parametrize("size", [1, 2, 3, 7])
def test_a_string_that_is_being_sent_is_still_converted_and_checked_whole(size):
    written = '{"s": "' + 'a\\"\\\\ \n' * 90 + '", "n": "1"}'
    expected = written.replace("\n", "\\n").replace('"1"', "1")
    for most, code in (450, None), (449, "invalid_output"):
        schema = having(s=STRING | {"maxLength": most}, n=INTEGER)
        call = Got({"tools": [tool("f", schema, strict=True)]}, ended(*calls("f", written, 0, size)))
        answer = Got(wanting(schema), ended(*text(written, size)))
        assert [one.error and one.error.code for one in (call, answer)] == [code, code]
        assert code or call.calls[0][1] == answer.answer == expected
