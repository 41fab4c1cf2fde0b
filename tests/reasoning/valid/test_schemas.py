"""Real schemas are accepted, wrong ones are refused, and none is fetched or can stall a worker."""

import json
import subprocess
import sys
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

import anthropic
import openai
import pytest
from pydantic import BaseModel, Field

from tests.reasoning.valid.replies import having
from tests.support.scripted import scripted
from thinkwire.core.errors import ApiError
from thinkwire.reasoning.valid.schemas import MAX_SCHEMA_BYTES, MAX_TOTAL_BYTES, Validators

INTEGER, STRING = {"type": "integer"}, {"type": "string"}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}


def error_in(schema, value):
    return Validators().compile(schema, "schema").error_in(value)


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: Annotated[int, Field(le=9)]


class Dog(BaseModel):
    kind: Literal["dog"]


class Home(BaseModel):
    code: Annotated[str, Field(pattern=r"^\p{Lu}{2}-\d+$")]
    pet: Annotated[Cat | Dog, Field(discriminator="kind")]
    since: date
    rent: Decimal
    place: tuple[float, float]
    next_door: "Home | None"


def test_the_schemas_of_pydantic_and_the_sdks_are_accepted():
    home = {"code": "ÉS-1", "pet": {"kind": "dog"}, "since": "2020-01-02", "rent": "9.50", "place": [1, 2.5]}
    home["next_door"] = home | {"next_door": None}
    own = Home.model_json_schema()
    for schema in own, openai.pydantic_function_tool(Home)["function"]["parameters"]:
        assert error_in(schema, home) is None
        assert error_in(schema, home | {"code": "es-1"}).startswith('at `code`, "es-1" does not match')
        assert error_in(schema, home | {"rent": []}).startswith("at `rent`")
        assert error_in(schema, home | {"pet": {"kind": "cat", "lives": 10}}).startswith("at `pet")
        wrong = home | {"next_door": home["next_door"] | {"since": 1}}
        assert error_in(schema, wrong) == 'at `next_door.since`, 1 is not of type "string"'
    assert error_in(anthropic.transform_schema(Cat), {"kind": "cat", "lives": 1}) is None


# Each has a valid value and an invalid one.
FORMS = {
    "zod's tuple, and a reference into it": (
        DRAFT_7
        | having(a={"items": [INTEGER], "additionalItems": False}, b={"$ref": "#/properties/a/items/0"}),
        {"a": [1], "b": 2},
        {"b": "2"},
    ),
    "zod's optional": ({"anyOf": [{"not": {}}, STRING]}, "a", 1),
    "zod's definitions": (DRAFT_7 | {"$ref": "#/definitions/a", "definitions": {"a": INTEGER}}, 1, "a"),
    "lookahead, as in zod's email": (
        {"pattern": r"^(?!\.)(?!.*\.\.)[\w'+\-\.]+@\w+\.[a-z]{2,}$"},
        "a@b.cd",
        ".a@b.cd",
    ),
    "a named group": ({"pattern": r"^(?<year>\d{4})\/[^\]]$"}, "2020/a", "20/a"),
    "a long string": ({"pattern": "^[a-z ]*$"}, "a " * 50_000, "a " * 50_000 + "!"),
    "a pattern too large to check": ({"pattern": "^.{1,99999}$", "type": "string"}, "a", 1),
    "nullable": ({"type": "STRING", "enum": ["a"], "nullable": True}, None, "b"),
    "a reference into a nullable": (
        having(a=having(n=INTEGER) | {"nullable": True}, b={"$ref": "#/properties/a/properties/n"}),
        {"a": None, "b": 1},
        {"a": {"n": "1"}},
    ),
    "draft 4's bounds": ({"minimum": 1, "exclusiveMinimum": True}, 2, 1),
    "draft 7's ids": (
        having(a=INTEGER | {"$id": "#/properties/a"}) | {"$id": "http://localhost/a"},
        {},
        {"a": ""},
    ),
    "Go's nulls": ({"type": "object", "properties": None, "required": None}, {}, 1),
    "a null constant": ({"const": None}, None, 1),
    "wrong annotations": (INTEGER | {"description": 1, "examples": 1}, 1, ""),
    "keywords as names": (
        having(title=INTEGER, pattern=STRING, nullable=STRING),
        {"pattern": "("},
        {"title": ""},
    ),
    "a format, which only annotates": (STRING | {"format": "date"}, "soon", 1),
    "a fraction": ({"multipleOf": 0.01}, 19.99, 19.999),
}


@pytest.mark.parametrize(("schema", "valid", "invalid"), FORMS.values(), ids=FORMS)
def test_the_forms_that_providers_take_are_accepted(schema, valid, invalid):
    assert error_in(schema, valid) is None
    assert 0 < len(error_in(schema, invalid)) < 400


@pytest.mark.parametrize(
    ("schema", "param"),
    [
        (having(a={"type": "text"}), "schema.properties.a.type"),
        (having(a={"anyOf": [{"minimum": "1"}]}), "schema.properties.a.anyOf[0].minimum"),
        (having(a={"pattern": "(a"}), "schema.properties.a.pattern"),
        (having(a={"pattern": "[a"}), "schema.properties.a.pattern"),
        ({"required": "a"}, "schema.required"),
        ({"$ref": "#/$defs/missing"}, "schema"),
        ({"patternProperties": {f"a{at}": {} for at in range(33)}}, "schema"),
        ({"const": "a" * MAX_SCHEMA_BYTES}, "schema"),
        ("object", "schema"),
    ],
)
def test_a_wrong_schema_gets_a_400_that_says_where(schema, param):
    with pytest.raises(ApiError) as raised:
        error_in(schema, None)
    assert (raised.value.status, raised.value.param) == (400, param)


def test_the_schemas_of_one_request_have_a_limit_together():
    validators = Validators()
    for _ in range(1024):
        validators.compile({}, "schema")
    with pytest.raises(ApiError, match=f"over {MAX_TOTAL_BYTES} bytes in all"):
        validators.compile({}, "schema")


def test_nothing_is_fetched(tmp_path):
    (path := tmp_path / "schema.json").write_text("{}")
    with scripted() as server:
        server.routes["/v1/schema"] = {}
        for address in f"{server.url}/schema", path.as_uri():
            with pytest.raises(ApiError, match="is not valid JSON Schema"):
                error_in({"$ref": address}, 1)
            assert error_in({"$schema": address}, 1) is None
        assert server.paths == []


def reference(at):
    return {"$ref": f"#/$defs/{at}"}


def doubling(keyword, last, **more):
    """A walk that follows every reference takes 2**40 steps."""
    levels = {str(at): {keyword: [reference(at + 1)] * 2} | more for at in range(40)}
    return reference(0) | {"$defs": levels | {"40": last}}


def hostile():
    nested = "a"
    for _ in range(100):
        nested = [nested]
    yield doubling("anyOf", INTEGER), "a"
    yield doubling("anyOf", {"pattern": "b"}), "a"
    yield doubling("allOf", {"pattern": "a"}) | INTEGER, "a"
    yield doubling("oneOf", {"enum": list(range(20_000))}), "a"
    yield doubling("allOf", {}, unevaluatedProperties=False), {"a": 1}
    yield {"anyOf": [{"type": "array", "items": {"$ref": "#"}, "minItems": at} for at in (0, 1)]}, nested
    yield {"allOf": [{"$ref": "#"}, INTEGER]}, "a"
    yield (
        reference(0) | {"$defs": {str(at): reference(at + 1) for at in range(7000)} | {"7000": INTEGER}},
        "a",
    )
    yield {"pattern": "^(a+)+$"}, "a" * 5000 + "!"
    yield {"pattern": r"^(?=a)(a|aa)+\1$", "maxLength": 1}, "a" * 500 + "!"
    yield {"pattern": "a[ab]{20000}c", "maxLength": 1}, "abbab" * 200_000
    yield {"pattern": r"(?i)[\x00-\x{10ffff}]" * 90, "maxLength": 0}, "a"
    yield {"anyOf": [{"pattern": rf"\p{{L}}{{{at % 20 + 1}}}{at}"} for at in range(7000)]}, "a"


def test_no_schema_stalls_a_worker():
    """A stall is in native code, where only ending the process stops it."""
    script = (
        "import json, sys; from thinkwire.reasoning.valid.schemas import Validators\n"
        "for schema, value in json.load(sys.stdin):\n"
        "    print(bool(Validators().compile(schema, '').error_in(value)))"
    )
    cases = list(hostile())
    done = subprocess.run(
        [sys.executable, "-c", script],
        input=json.dumps(cases),
        capture_output=True,
        text=True,
        timeout=100,
        check=True,
    )
    assert done.stdout.split() == ["True"] * len(cases)


def test_a_schema_is_compiled_once_and_few_large_ones_are_kept():
    def compiled(at, size):
        return Validators().compile({"const": at, "description": "a" * size}, "schema")

    small, large = compiled(0, 1), compiled(0, 10_000)
    assert compiled(0, 10_000) is large
    for at in range(1, 17):
        compiled(at, 10_000)
    assert (compiled(0, 1) is small, compiled(0, 10_000) is large) == (True, False)
