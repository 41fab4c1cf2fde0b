"""Ask for JSON in the prompt, where the upstream cannot be given the schema or has no JSON mode."""

from collections.abc import Set

from msgspec.json import encode
from msgspec.structs import replace

from thinkwire.core.jsontext import dig, without
from thinkwire.core.request import Repair, Request
from thinkwire.reasoning.request.turns import with_instruction

# It must say "JSON", because JSON modes refuse a prompt that lacks the word.
_ASK = "Give your final answer as JSON alone, with no code fence and no other text."


def with_format_in_prompt(request: Request, repairs: Set[Repair]) -> Request:
    """Add the instruction to the system message, where it stays cached from turn to turn."""
    wanted = request.fields.get("response_format")
    kind = dig(wanted, "type")
    if kind not in ("json_schema", "json_object") or kind not in repairs:
        return request
    words, schema = [_ASK], dig(wanted, "json_schema.schema")
    if isinstance(description := dig(wanted, "json_schema.description"), str):
        words.append(description)
    if schema:
        words.append(f"It must be valid against this JSON Schema:\n{encode(schema).decode()}")
    messages = with_instruction(request.messages, "\n".join(words))
    # The mode would force an object where the schema wants an array.
    if "json_object" in repairs or dig(schema, "type") not in (None, "object"):
        request.notes.adapted.add("response_format=prompt")
        fields = without(request.fields, "response_format")
    else:
        request.notes.adapted.add("response_format=json_object")
        fields = request.fields | {"response_format": {"type": "json_object"}}
    return replace(request, messages=messages, fields=fields, json_in_prompt=True)
