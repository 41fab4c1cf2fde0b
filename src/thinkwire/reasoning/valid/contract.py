"""What a request says a right reply is."""

from functools import cached_property
from typing import Any

from thinkwire.core.events import Json
from thinkwire.core.jsontext import decode_json, dig, pluck
from thinkwire.core.request import Request
from thinkwire.reasoning.tool_calls.schema import offered_tools
from thinkwire.reasoning.valid.places import ANYWHERE, Place
from thinkwire.reasoning.valid.schemas import Validator, validator_for

_OBJECT: Json = {"type": "object"}


class Contract:
    """Made from the client's own request, before anything in it is adapted to an upstream.

    Without `checks_answer`, the answer's text has more in it than the JSON, and is left alone. A schema that
    has to be enforced and is itself wrong raises a 400.
    """

    def __init__(self, request: Request, *, checks_answer: bool = True) -> None:
        fields = request.fields
        self.tools: list[Any] = fields.get("tools") or []
        self._choice = fields.get("tool_choice") or "auto"
        self.parallel = fields.get("parallel_tool_calls") is not False
        self._strict: dict[str, Validator] = {}
        for at, tool in enumerate(self.tools):
            if isinstance(function := dig(tool, "function"), dict) and function.get("strict") is True:
                schema, place = function.get("parameters") or _OBJECT, f"tools[{at}].function.parameters"
                self._strict[str(function.get("name"))] = validator_for(schema, place)
        self.response_format: Json | None = fields.get("response_format") if request.wants_json else None
        self.answer_schema = dig(self.response_format, "json_schema.schema")
        self._answer: Validator | None = None
        if self.answer_schema is not None:
            self._answer = validator_for(self.answer_schema, "response_format.json_schema.schema")
        self.wants_json = checks_answer and self.response_format is not None

    @cached_property
    def schemas(self) -> dict[str, Any]:
        """Each offered tool's schema, by the tool's name."""
        return {name: schema or _OBJECT for name, schema in offered_tools(self.tools).items()}

    @cached_property
    def only_functions(self) -> bool:
        """A provider's own tool is called under names, and in ways, that the request does not show."""
        return all(isinstance(tool, dict) for tool in self.tools) and all(pluck(self.tools, "function"))

    @cached_property
    def allowed(self) -> list[str]:
        """The offered tools that `tool_choice` lets the model call."""
        if not isinstance(self._choice, dict):
            return [] if self._choice == "none" else list(self.schemas)
        listed = dig(self._choice, "allowed_tools.tools")
        names = offered_tools(listed if isinstance(listed, list) else [self._choice])
        return [name for name in self.schemas if name in names]

    @cached_property
    def needs_call(self) -> bool:
        mode = dig(self._choice, "allowed_tools.mode") if isinstance(self._choice, dict) else self._choice
        forced = mode == "required" or dig(self._choice, "type") == "function"
        return forced and self.only_functions and bool(self.allowed)

    @property
    def is_binding(self) -> bool:
        """Whether the client relies on getting no call but one that it asked for."""
        return bool(self._strict) or self._choice != "auto"

    def is_strict(self, name: str) -> bool:
        return name in self._strict

    def forbids(self, name: str) -> bool:
        return self._choice == "none" or (name in self.schemas and name not in self.allowed)

    def is_unknown(self, name: str) -> bool:
        return self.only_functions and name not in self.schemas

    def arguments_place(self, name: str) -> Place:
        schema = self.schemas.get(name)
        return Place([schema | _OBJECT if isinstance(schema, dict) else _OBJECT], schema)

    def answer_place(self) -> Place:
        return Place([self.answer_schema], self.answer_schema) if self._answer else ANYWHERE

    def error_in_arguments(self, name: str, text: str) -> str | None:
        """Arguments that are not strict only have to be an object. The tool itself can say what they lack."""
        return _error_in(text, self._strict.get(name), must_be_object=True)

    def error_in_answer(self, text: str) -> str | None:
        return _error_in(text, self._answer, must_be_object=False)


def _error_in(text: str, validator: Validator | None, *, must_be_object: bool) -> str | None:
    try:
        value = decode_json(text.encode())
    except ValueError as error:
        return f"it is not JSON ({error})"
    if must_be_object and not isinstance(value, dict):
        return "it is not a JSON object"
    return validator.error_in(value) if validator else None
