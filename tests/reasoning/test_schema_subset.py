from typing import Literal

import pytest
from pydantic import BaseModel, Field

from thinkwire.reasoning.request.schema_subset import fitted


class Part(BaseModel):
    kind: Literal["hinge", "bolt"]
    minimum: int = Field(ge=1, description="To keep.")


class Order(BaseModel):
    parts: list[Part] = Field(min_length=2)
    spare: Part | None = None


class Tree(BaseModel):
    children: list["Tree"]


class Counts(BaseModel):
    by_name: dict[str, int]


def test_objects_are_closed_and_bounds_become_words():
    fit = fitted(Order.model_json_schema())
    part = fit["$defs"]["Part"]
    assert (fit["additionalProperties"], part["additionalProperties"]) == (False, False)
    assert part["properties"]["minimum"] == {
        "title": "Minimum",
        "type": "integer",
        "description": 'To keep.\n\n{"minimum":1}',
    }
    assert fit["properties"]["parts"]["description"] == '{"minItems":2}'
    assert fitted(fit) == fit


@pytest.mark.parametrize(
    "schema",
    [
        Tree.model_json_schema(),
        Counts.model_json_schema(),
        {"type": "object"},
        {"$ref": "#"},
        {"items": [3]},
        3,
    ],
)
def test_what_no_grammar_of_claudes_allows_is_not_narrowed(schema):
    assert fitted(schema) is None
