"""What is known of one model on one upstream. No caller's request or reply ever changes it."""

import dataclasses
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from thinkwire.core.events import Json
from thinkwire.core.options import NO_PARSER, ModelOptions
from thinkwire.core.request import Effort, Repair, Request
from thinkwire.profiles.dialect import Continuation, Dialect
from thinkwire.profiles.format import Format
from thinkwire.profiles.formats import FORMATS
from thinkwire.profiles.repairs import HISTORY_FORMS, Family, HistoryForm, family_of
from thinkwire.profiles.tool_syntax import ToolSyntax
from thinkwire.profiles.tool_syntaxes import TOOL_SYNTAXES, syntax_of_model
from thinkwire.reasoning.switch import Abilities, template_switch

# For a model that is not known to think: only an output that starts with the tag has a block.
UNKNOWN_FORMAT = replace(FORMATS["think"], plain_markers=False)


class Facts(Struct, frozen=True, kw_only=True):
    """What the engine's routes and thinkwire's probes showed of a model. None means unknown."""

    format: Format = UNKNOWN_FORMAT
    format_name: str | None = None
    thinks: bool | None = None
    marker_ids: dict[str, list[int]] = {}
    # The server has its engine's own routes, and one of them renders a request into its prompt.
    has_routes: bool = False
    renders: bool = False
    # Whether the rendered prompt changes with the thinking switch, and with the reasoning effort.
    reads_switch: bool | None = None
    reads_effort: bool = False
    # Whether a template that reads the switch still asks for thinking when tools are offered.
    thinks_with_tools: bool | None = None
    # The only efforts that the template takes, if it refuses some.
    efforts: tuple[Effort, ...] = ()
    # With thinking off, a short question's prompt ends in a closed block.
    off_closes: bool = False
    # The continuation methods whose sample prefill the engine did not render byte for byte.
    broken_methods: tuple[Continuation, ...] = ()
    # For each request repair, whether the template was seen to drop or refuse a history that lacks it.
    template_needs: dict[Repair, bool | None] = {}
    # The repairs for the kinds of attachment that the engine says the model cannot take.
    lacks_inputs: tuple[Repair, ...] = ()
    # The syntax of tool calls that the template's source shows.
    tool_syntax: str | None = None
    # The syntax in which past tool calls are written as text if the template drops them. Most models read it.
    history_syntax: str = "hermes"
    # The template's default system message, if it alone says how to call and a client's would replace it.
    call_instruction: str = ""
    # The tokens that the upstream says one request can hold, prompt and output together.
    context_window: int | None = None
    # Fields of thinkwire's that the upstream refused in a probe.
    refused: frozenset[str] = frozenset()
    # Where each of the main facts came from.
    evidence: dict[str, str] = {}
    # By `time.monotonic`. An engine may be restarted with another model or other flags.
    expires: float = 0


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelProfile:
    """A model as a plan sees it: the user's options, the upstream's dialect, and the facts."""

    upstream: str
    name: str
    dialect: Dialect
    dialect_name: str
    options: ModelOptions
    facts: Facts = Facts()  # noqa: RUF009 (it is frozen)
    # The model thinks only if its block is opened for it, and for this request it is not. See `with_tools`.
    unforced: bool = False
    # The user's own syntaxes of tool calls.
    tool_syntaxes: dict[str, ToolSyntax] | None = None

    @cached_property
    def full_name(self) -> str:
        return f"{self.upstream}/{self.name}"

    @cached_property
    def format(self) -> Format:
        return self.facts.format

    @cached_property
    def own_tool_syntax(self) -> ToolSyntax | None:
        """The syntax that its template shows, or else that its name suggests."""
        return TOOL_SYNTAXES.get(self.facts.tool_syntax or syntax_of_model(self.name) or "")

    @cached_property
    def context_window(self) -> int | None:
        return self.options.context_window or self.facts.context_window

    @cached_property
    def split(self) -> bool:
        """False leaves `content` as it is, whatever it holds."""
        return self.options.reasoning_parser != NO_PARSER

    @cached_property
    def marker_tokens(self) -> dict[str, int]:
        """The id of each marker that is one token."""
        return {marker: ids[0] for marker, ids in self.facts.marker_ids.items() if len(ids) == 1}

    @cached_property
    def closer_ids(self) -> frozenset[int]:
        return frozenset(self.marker_tokens[one] for one in self.format.closers if one in self.marker_tokens)

    @cached_property
    def abilities(self) -> Abilities:
        dialect, facts = self.dialect, self.facts
        format = facts.format if facts.format_name else None
        unknown = dialect.thinking == "unknown"
        by_default = dialect.thinking in ("on", "always") or (
            unknown and (format is None or format.thinks_by_default)
        )
        on, off = (patch if isinstance(patch, dict) else None for patch in (dialect.on, dialect.off))
        if dialect.template_switch:
            reads_it = facts.reads_switch
            if reads_it is None:
                reads_it = format is None or format.switch is not None
            switched = reads_it or facts.thinks is False
            on, off = (template_switch(format, value) if switched else None for value in (True, False))

        has_effort = bool(dialect.effort_field and dialect.efforts)
        if has_effort and dialect.effort_by_template:
            known = format and (format.headers or format.paired or format.switch == "reasoning_effort")
            has_effort = bool(known) or facts.reads_effort
        needs_opener = self.options.open_block
        if needs_opener is None:
            unswitched = on is None and not by_default and bool(dialect.continuations)
            needs_opener = format is not None and unknown and (format.needs_opener or unswitched)
        return Abilities(
            thinks=False if self.unforced else facts.thinks,
            by_default=by_default,
            default_is_sure=not unknown,
            on=on,
            off=off,
            has_effort=has_effort,
            efforts=facts.efforts or dialect.efforts,
            needs_opener=needs_opener and not self.unforced,
            bare_closer=not facts.format.before_closer,
        )

    @cached_property
    def with_tools(self) -> "ModelProfile":
        """The profile for a request in which the model may call a tool.

        A model that was not trained to think before a call makes up the result after a forced block.
        """
        seen = self.facts.thinks_with_tools
        trained = self.format.thinks_with_tools if seen is None else seen
        return (
            self if trained or not self.abilities.needs_opener else dataclasses.replace(self, unforced=True)
        )

    @cached_property
    def family(self) -> Family:
        return family_of(self.name)

    @cached_property
    def history_form(self) -> HistoryForm:
        return HISTORY_FORMS.get(self.facts.format_name, HistoryForm())

    @cached_property
    def repairs(self) -> frozenset[Repair]:
        """The request repairs that this model needs. A rendered sample overrules the dialect and the name."""
        dialect, seen = self.dialect, self.facts.template_needs
        expected = dialect.all_repairs + self.facts.lacks_inputs
        expected += self.family.repairs if dialect.open_models else ()
        return frozenset(
            one for one in (*expected, *seen) if seen.get(one) or (one in expected and seen.get(one) is None)
        )

    def continuation_methods(self, request: Request) -> list[Continuation]:
        """The continuation methods that can carry this request, best first."""
        return [
            method
            for method in self.dialect.continuations
            if method not in self.facts.broken_methods
            and (method.form != "raw" or (self.facts.renders and _is_plain(request)))
            and (method.with_grammar or not request.constrained)
        ]

    def client_prefill(self, request: Request) -> Json | None:
        """The last message, if it is an assistant message that the upstream will continue."""
        if not request.messages or request.messages[-1].get("role") != "assistant":
            return None
        continued = request.fields.get("continue_final_message", self.dialect.continues_by_default)
        return request.messages[-1] if continued else None


def _is_plain(request: Request) -> bool:
    """The raw route parses no tool calls and takes no images."""
    contents = (content for one in request.messages if isinstance(content := one.get("content"), list))
    return not request.fields.get("tools") and all(
        isinstance(part, dict) and "text" in part for content in contents for part in content
    )
