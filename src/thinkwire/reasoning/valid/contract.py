"""What a request says a right reply is."""

from functools import cached_property
from typing import Any

from thinkwire.core.events import Json
from thinkwire.core.jsontext import decode_json, dig, pluck
from thinkwire.core.request import Request
from thinkwire.reasoning.tool_calls.schema import offered_tools
from thinkwire.reasoning.valid.places import ANYWHERE, Place, arguments_place
from thinkwire.reasoning.valid.schemas import Validator, Validators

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
        self._only_offered = request.only_offered_tools
        self.parallel = fields.get("parallel_tool_calls") is not False
        self._strict: dict[str, Validator] = {}
        validators, names = Validators(), request.schema_fields
        for at, tool in enumerate(self.tools):
            if isinstance(function := dig(tool, "function"), dict) and function.get("strict") is True:
                name = str(function.get("name"))
                field = names.get(name) or f"tools[{at}].function.parameters"
                self._strict[name] = validators.compile(function.get("parameters") or _OBJECT, field)
        self.response_format: Json | None = fields.get("response_format") if request.wants_json else None
        self.answer_schema = dig(self.response_format, "json_schema.schema")
        self._answer: Validator | None = None
        if self.answer_schema is not None:
            field = names.get("") or "response_format.json_schema.schema"
            self._answer = validators.compile(self.answer_schema, field)
        self.wants_json = checks_answer and self.response_format is not None
        # Text is held where it has to be JSON, or where it may stand in place of a call that is required.
        self.holds_text = self.wants_json or (checks_answer and self.needs_call)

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
        choice = self._choice
        if isinstance(listed := dig(choice, "allowed_tools.tools"), list):
            names = offered_tools(listed)
            return [name for name in self.schemas if name in names]
        if self._named:
            return [self._named]
        # Any other choice is one provider's own, and forbids nothing that is known here.
        return [] if choice == "none" or dig(choice, "type") == "custom" else list(self.schemas)

    @cached_property
    def needs_call(self) -> bool:
        if self._choice == "auto":
            return False
        is_required = "required" in (self._choice, dig(self._choice, "allowed_tools.mode"))
        return bool(self._named or (is_required and self.only_functions and self.allowed))

    @cached_property
    def _named(self) -> str | None:
        """The function that must be called. A call of a hosted tool is not among the reply's calls."""
        functions = offered_tools([tool for tool in self.tools if dig(tool, "function")])
        return next((name for name in offered_tools([self._choice]) if name in functions), None)

    @property
    def is_binding(self) -> bool:
        """Whether the client relies on getting no call but one that it asked for."""
        return bool(self._strict) or self._choice != "auto" or self._only_offered

    def is_strict(self, name: str) -> bool:
        return name in self._strict

    def forbids(self, name: str) -> bool:
        return self._choice == "none" or (name in self.schemas and name not in self.allowed)

    def is_unknown(self, name: str) -> bool:
        return self.only_functions and name not in self.schemas

    def arguments_place(self, name: str) -> Place:
        return arguments_place(self.schemas.get(name))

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
