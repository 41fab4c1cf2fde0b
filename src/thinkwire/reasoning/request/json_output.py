"""Ask for JSON in words, where the upstream cannot be given the schema or does not show it to the model."""

from collections.abc import Set

from msgspec.json import encode
from msgspec.structs import replace

from thinkwire.core.jsontext import dig, without
from thinkwire.core.request import Repair, Request
from thinkwire.profiles.dialect import Dialect
from thinkwire.reasoning.request.turns import with_instruction, with_standing_text

# It must say "JSON", because JSON modes refuse a prompt that lacks the word.
_ASK = "Give your final answer as JSON alone, with no code fence and no other text."
_TOOLS_FIRST = "First call any tools that you need."


def with_format_in_prompt(request: Request, dialect: Dialect, repairs: Set[Repair]) -> Request:
    """The prompt describes the `response_format`, and the upstream gets as much of it as it can enforce."""
    wanted = request.fields.get("response_format")
    kind, schema = dig(wanted, "type"), dig(wanted, "json_schema.schema")
    if kind not in ("json_schema", "json_object"):
        return request
    is_unseen = "schema_in_prompt" in repairs
    # The answer's grammar would leave no way to write a call.
    blocks_calls = is_unseen and request.may_call
    if not (kind in repairs or blocks_calls or (is_unseen and schema)):
        return request
    words = [f"{_TOOLS_FIRST} {_ASK}" if request.may_call else _ASK]
    if isinstance(description := dig(wanted, "json_schema.description"), str):
        words.append(description)
    if schema:
        words.append(f"It must be valid against this JSON Schema:\n{encode(schema).decode()}")
    add = with_standing_text if dialect.open_models or dialect.grammar else with_instruction
    request = replace(request, messages=add(request.messages, "\n".join(words)))
    if not (kind in repairs or blocks_calls):
        request.notes.adapted.add("schema_in_prompt")
        return request
    # The mode would force an object where the schema wants an array.
    if blocks_calls or "json_object" in repairs or dig(schema, "type") not in (None, "object"):
        request.notes.adapted.add("response_format=prompt")
        fields = without(request.fields, "response_format")
    else:
        request.notes.adapted.add("response_format=json_object")
        fields = request.fields | {"response_format": {"type": "json_object"}}
    return replace(request, fields=fields, json_in_prompt=True)
