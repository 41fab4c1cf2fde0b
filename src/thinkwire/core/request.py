"""The one request that every client API decodes to. Messages and fields have the shape of chat's."""

from typing import Literal

from msgspec import Struct, field

from thinkwire.core.events import Json

Effort = Literal["minimal", "low", "medium", "high", "xhigh", "max"]


class Control(Struct, kw_only=True):
    """What the caller asked of the thinking, whichever way it was spelled. None leaves it to the model."""

    enabled: bool | None = None
    effort: Effort | None = None
    budget: int | None = None
    exclude: bool = False
    max_seconds: float | None = None
    answer_reserve: int | None = None
    break_loops: bool | None = None
    closing_phrase: str | None = None
    # The most that the caller's key allows.
    ceiling: int | None = None
    # The client's own name for each of the above that it set, to report by.
    names: dict[str, str] = {}
    # The fields that held the switch, the effort and the budget, as they were sent.
    as_sent: Json = {}
    # Those are thinkwire's translation from another API, so a server may refuse them without harm.
    respelled: bool = False
    # The keys of those objects that mean nothing to thinkwire.
    leftovers: Json = {}

    def name(self, meaning: str) -> str:
        return self.names.get(meaning) or next(iter(self.names.values()), "reasoning")


class Notes(Struct):
    """What the upstream could not be given as it was asked for, by the client's names for the fields."""

    ignored: set[str] = set()
    adapted: set[str] = set()
    # Passed to a server of which nothing is known.
    unverified: set[str] = set()


class Request(Struct, kw_only=True):
    """What a client asked for, whichever API it spoke. A second call is a copy with `thought` set."""

    model: str
    messages: list[Json]
    stream: bool = False
    wants_usage: bool = True
    choices: int = 1
    control: Control = field(default_factory=Control)
    # Every other field of the request, known or not.
    fields: Json = {}
    # False forbids every rescue and repair that the request does not ask for.
    repair: bool = True
    traceparent: str | None = None
    notes: Notes = field(default_factory=Notes)

    @property
    def max_tokens(self) -> int | None:
        limit = self.fields.get("max_completion_tokens") or self.fields.get("max_tokens")
        return limit if type(limit) is int and limit > 0 else None

    @property
    def wants_json(self) -> bool:
        wanted = self.fields.get("response_format")
        return isinstance(wanted, dict) and wanted.get("type") in ("json_object", "json_schema")

    @property
    def forces_tool(self) -> bool:
        tool = self.fields.get("tool_choice")
        return tool == "required" or (isinstance(tool, dict) and tool.get("type") != "allowed_tools")

    @property
    def constrained(self) -> bool:
        """Whether a grammar will bind the output."""
        return self.wants_json or self.forces_tool
