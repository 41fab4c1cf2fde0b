"""The one request that every client API decodes to. Messages and fields have the shape of chat's."""

from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from thinkwire.core.events import Json
from thinkwire.core.verbatim import Verbatim

OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens")
_TEMPLATE = "chat_template_kwargs"

Effort = Literal["minimal", "low", "medium", "high", "xhigh", "max"]
# What a request can need before an upstream takes it. docs/concepts/repairs.md says what each does.
Repair = Literal[
    "developer_role",
    "late_system",
    "broken_arguments",
    "empty_fields",
    "empty_turn",
    "unpaired_calls",
    "calls_as_text",
    "results_as_text",
    "alternation",
    "call_ids",
    "json_schema",
    "json_object",
    "strict_tools",
]


class Control(Struct, kw_only=True):
    """What the caller asked of the thinking, whichever way it was spelled. None leaves it to the model."""

    enabled: bool | None = None
    effort: Effort | None = None
    # False where an effort only governs the reply, and does not ask for thinking.
    effort_asks: bool = True
    # The API switched the thinking off by a rule of its own, of which the client has to be told.
    off_unasked: bool = False
    budget: int | None = None
    exclude: bool = False
    # The client is not shown the thinking, but gets it sealed in order to send it back.
    omitted: bool = False
    max_seconds: float | None = None
    answer_reserve: int | None = None
    break_loops: bool | None = None
    early_stop: bool | None = None
    closing_phrase: str | None = None
    # This request was drawn to be probed for an early stop, and not cut.
    holdout: bool = False
    # The most that the caller's key allows.
    ceiling: int | None = None
    # The key's, in place of the model's.
    default_budget: int | None = None
    # The client's own name for each of the above that it set, to report by.
    names: dict[str, str] = {}
    # The fields that held the switch, the effort and the budget, as they were sent.
    as_sent: Json = {}
    # Those are thinkwire's translation from another API, so a server may refuse them without harm.
    respelled: bool = False
    # The keys of those objects that mean nothing to thinkwire.
    leftovers: Json = {}

    @property
    def hides_thinking(self) -> bool:
        return self.exclude or self.omitted

    def name(self, meaning: str) -> str:
        return self.names.get(meaning) or next(iter(self.names.values()), "reasoning")


class Notes(Struct):
    """What the upstream could not be given as it was asked for, by the client's names for the fields."""

    ignored: set[str] = set()
    adapted: set[str] = set()
    # Passed to a server of which nothing is known.
    unverified: set[str] = set()


class Request(Struct, kw_only=True):
    """What a client asked for, whichever API it spoke."""

    model: str
    messages: list[Json]
    verbatim: Verbatim | None = None
    stream: bool = False
    wants_usage: bool = True
    choices: int = 1
    control: Control = field(default_factory=Control)
    # Every other field of the request, known or not.
    fields: Json = {}
    # OpenAI's fields that steer caching and processing, where the client's API is not chat.
    account_fields: Json = {}
    # By its text, each earlier turn of the assistant's as the messages that it came in, with their phases.
    phases: dict[str, list[tuple[str, str | None]]] = {}
    # False forbids every rescue and repair that the request does not ask for.
    repair: bool = True
    # The repairs that the upstream's refusal of this request has called for.
    refused: frozenset[Repair] = frozenset()
    # The upstream rejected the signed thinking of earlier turns, which is left out.
    without_signatures: bool = False
    # The model was asked for JSON in words, as the upstream takes no such `response_format`.
    json_in_prompt: bool = False
    # The client's API lets it send a tool call back without its id.
    drops_call_ids: bool = False
    # False forbids storing this turn's thinking.
    store: bool = True
    # The keys under which it was stored. Copies of the request share the list.
    thinking_keys: list[bytes] = []
    # The client's API says which stop string ended a reply.
    needs_stop: bool = False
    traceparent: str | None = None
    notes: Notes = field(default_factory=Notes)

    def with_default_fields(self, defaults: Json) -> "Request":
        """A field that is set replaces its default whole, but for the template's arguments."""
        given = {key: value for key, value in self.fields.items() if value is not None or key not in defaults}
        kept = {
            key: value for key, value in defaults.items() if not (self.max_tokens and key in OUTPUT_LIMITS)
        }
        if _TEMPLATE in kept and _TEMPLATE in given:
            given[_TEMPLATE] = kept[_TEMPLATE] | given[_TEMPLATE]
        return replace(self, fields=kept | given)

    def with_max_tokens(self, most: int) -> "Request":
        """The request with a lower limit on output, or for 0 with none."""
        keys = [key for key in OUTPUT_LIMITS if self.fields.get(key)]
        others = {key: value for key, value in self.fields.items() if key not in keys}
        return replace(self, fields=others | dict.fromkeys(keys if most else (), most))

    @property
    def max_tokens(self) -> int | None:
        limit = self.fields.get("max_completion_tokens") or self.fields.get("max_tokens")
        return limit if type(limit) is int and limit > 0 else None

    @property
    def wants_json(self) -> bool:
        return self.json_in_prompt or self._has_json_format

    @property
    def _has_json_format(self) -> bool:
        wanted = self.fields.get("response_format")
        return isinstance(wanted, dict) and wanted.get("type") in ("json_object", "json_schema")

    @property
    def may_call(self) -> bool:
        return bool(self.fields.get("tools")) and self.fields.get("tool_choice") != "none"

    @property
    def forces_tool(self) -> bool:
        tool = self.fields.get("tool_choice")
        return tool == "required" or (isinstance(tool, dict) and tool.get("type") != "allowed_tools")

    @property
    def constrained(self) -> bool:
        """Whether a grammar will bind the output."""
        return self._has_json_format or self.forces_tool
