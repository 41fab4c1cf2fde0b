"""The one request that every client API decodes to. Messages and fields have the shape of chat's."""

from collections.abc import Callable, Iterator
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from thinkwire.core.events import Json
from thinkwire.core.verbatim import Verbatim

OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens")
_TEMPLATE = "chat_template_kwargs"

Effort = Literal["minimal", "low", "medium", "high", "xhigh", "max"]
# Changes that an upstream may need in a request. docs/reference/repairs.md explains each.
Repair = Literal[
    "developer_role",
    "late_system",
    "broken_arguments",
    "empty_fields",
    "empty_turn",
    "unpaired_calls",
    "thinking_as_text",
    "named_results",
    "calls_as_text",
    "results_as_text",
    "alternation",
    "call_ids",
    "json_schema",
    "json_object",
    "strict_tools",
    "schema_in_prompt",
    "schema_keywords",
    "schema_patterns",
    "tools_as_text",
    "call_instruction",
    "allowed_tools",
    "named_tool",
    "tool_choice",
    "parallel_tool_calls",
    "images",
    "audio",
    "files",
    "unknown_content",
    "earlier_attachments",
    "tool_attachments",
    "native_tools",
    "empty_tools",
    "no_user",
    "last_turn",
]


class Control(Struct, kw_only=True):
    """The caller's thinking controls, from whichever fields held them. None leaves it to the model."""

    enabled: bool | None = None
    effort: Effort | None = None
    # False where an effort only governs the reply, and does not ask for thinking.
    effort_asks: bool = True
    # Thinking was turned off by a rule of the API and not by the client, which is reported.
    off_by_api_rule: bool = False
    budget: int | None = None
    exclude: bool = False
    # The client is not shown the thinking, but gets it sealed in order to send it back.
    omitted: bool = False
    max_seconds: float | None = None
    answer_reserve: int | None = None
    break_loops: bool | None = None
    early_stop: bool | None = None
    closing_phrase: str | None = None
    # This request was sampled as a holdout: it is probed for an early stop, but not cut.
    holdout: bool = False
    # The largest budget that the caller's key allows.
    ceiling: int | None = None
    # The key's default budget, which overrides the model's.
    default_budget: int | None = None
    # The client's field name for each attribute that it set, for use in errors and headers.
    names: dict[str, str] = {}
    # The fields that held the switch, the effort and the budget, as they were sent.
    as_sent: Json = {}
    # `as_sent` was translated from another API, so it can be dropped if the server rejects it.
    respelled: bool = False
    # The keys of the `reasoning` and `thinking` objects that thinkwire does not know.
    leftovers: Json = {}

    @property
    def hides_thinking(self) -> bool:
        return self.exclude or self.omitted

    def name(self, meaning: str) -> str:
        return self.names.get(meaning) or next(iter(self.names.values()), "reasoning")


class Notes(Struct):
    """The fields that could not be applied as requested, by the client's names for them."""

    ignored: set[str] = set()
    adapted: set[str] = set()
    # Forwarded to a server of an unknown kind, which may ignore them.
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
    # Maps the text of each earlier assistant turn to its original messages and their phases.
    phases: dict[str, list[tuple[str, str | None]]] = {}
    # The client's API, if the request has tools or content that only an upstream of that API could know.
    native_api: Literal["messages", "responses"] | None = None
    # Those tools, as they were sent. `fields` then has `tools`, with the functions, even if there is none.
    native_tools: list[Json] = []
    # Gives ever shorter versions of the messages, for when they do not fit the model's context.
    shorten: Callable[[list[Json]], Iterator[list[Json]]] | None = None
    # False forbids every rescue and repair that the request does not ask for.
    repair: bool = True
    # The repairs to apply because the upstream rejected this request.
    refused: frozenset[Repair] = frozenset()
    # The upstream rejected the signed thinking of earlier turns, which is left out.
    without_signatures: bool = False
    # The prompt asks for JSON, since the upstream does not support the `response_format`.
    json_in_prompt: bool = False
    # The prompt describes the tools, since the model's template has none. They are not sent as a field.
    tools_in_prompt: bool = False
    # Where the client wrote each strict tool's schema, by the tool's name, and the answer's, under "".
    schema_fields: dict[str, str] = {}
    # The client's `tool_choice` forbids some of its tools, which are left out of `tools`.
    only_offered_tools: bool = False
    # The client's API lets it send a tool call back without its id.
    drops_call_ids: bool = False
    # False forbids storing this turn's thinking.
    store: bool = True
    # The cache keys of this turn's stored thinking. Copies of the request share the list.
    thinking_keys: list[bytes] = []
    # The client's API says which stop string ended a reply.
    needs_stop: bool = False
    traceparent: str | None = None
    notes: Notes = field(default_factory=Notes)

    def with_default_fields(self, defaults: Json) -> "Request":
        """Add defaults for unset fields. Only `chat_template_kwargs` is merged key by key."""
        given = {key: value for key, value in self.fields.items() if value is not None or key not in defaults}
        kept = {
            key: value for key, value in defaults.items() if not (self.max_tokens and key in OUTPUT_LIMITS)
        }
        if _TEMPLATE in kept and _TEMPLATE in given:
            given[_TEMPLATE] = kept[_TEMPLATE] | given[_TEMPLATE]
        return replace(self, fields=kept | given)

    def with_max_tokens(self, limit: int) -> "Request":
        """A copy with this output limit, or with none for 0."""
        keys = [key for key in OUTPUT_LIMITS if self.fields.get(key)]
        others = {key: value for key, value in self.fields.items() if key not in keys}
        return replace(self, fields=others | dict.fromkeys(keys if limit else (), limit))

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
    def is_one_question(self) -> bool:
        """Such a history has nothing in it to repair or to restore."""
        return len(self.messages) == 1 and self.messages[0].get("role") == "user"

    @property
    def may_call(self) -> bool:
        return bool(self.fields.get("tools")) and self.fields.get("tool_choice") != "none"

    @property
    def forces_tool(self) -> bool:
        tool = self.fields.get("tool_choice")
        return tool == "required" or (isinstance(tool, dict) and tool.get("type") != "allowed_tools")

    @property
    def constrained(self) -> bool:
        """Whether the output is subject to constrained decoding."""
        return self._has_json_format or self.forces_tool
