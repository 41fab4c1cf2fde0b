"""What one kind of upstream sends and accepts. The pipeline sees these fields, never a provider's name."""

from typing import Literal

from msgspec import Struct

from thinkwire.core.events import Json
from thinkwire.core.request import Effort, Repair
from thinkwire.profiles.repairs import CallIds

HistoryForm = Literal["as_sent", "reasoning", "reasoning_content", "reasoning_details", "inline", "part"]
_FOR_JSON: dict[str, tuple[Repair, ...]] = {
    "json_schema": (),
    "json_object": ("json_schema",),
    "none": ("json_schema", "json_object"),
}
_FOR_TOOL_CHOICE: dict[str, tuple[Repair, ...]] = {
    "all": (),
    "named": ("allowed_tools",),
    "words": ("allowed_tools", "named_tool"),
    "ignored": ("allowed_tools", "named_tool", "tool_choice"),
}


class Row(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A record that a config file can hold."""


class Route(Row, frozen=True, kw_only=True):
    """One of an engine's own routes outside the chat API, at a path from the server's root."""

    path: str
    # The dotted path of the answer in the reply.
    read: str
    # The field that takes the text or the token ids.
    send: str | None = None
    # A route with a body is a POST, and is also sent the model's name.
    body: Json | None = None


class Accounting(Row, frozen=True, kw_only=True):
    """How to make an engine report which tokens each chunk holds."""

    kind: Literal["token_ids", "running", "logprobs"]
    # The request field that turns it on, and the fields that it adds to chunks or choices.
    ask: str
    adds: tuple[str, ...]
    # For `running`: the dotted path, in a chunk, of the choice's total so far.
    total: str = ""
    # For `running`: the paths whose values add up to the size of the prompt.
    prompt: tuple[str, ...] = ()


class Continuation(Row, frozen=True, kw_only=True):
    """A continuation method: how to make the model continue a final assistant message with thinking."""

    # The message has the thinking in this field, or as the model's own closed block in `content`.
    # With "raw", the block follows the rendered prompt on the completions route.
    form: Literal["reasoning", "reasoning_content", "inline", "raw"]
    # The engine appends the content to the generation prompt, which may already have opened the block.
    after_prompt: bool = False
    # False where a response format or a forced tool is lost on a continued turn.
    with_grammar: bool = True
    # The field that takes the bare schema, on a raw route that reads no `response_format`.
    schema_field: str = ""
    # Added to the request, and to that message.
    body: Json = {}
    message: Json = {}
    # Merged into `body` if the block is left open for the model to think in.
    body_if_open: Json = {}
    # Another route for this call, from the server's root.
    path: str = ""


class Dialect(Row, frozen=True, kw_only=True):
    """The keys of a file in `dialects/`, resolved for one model."""

    # The connection.
    url: str = ""
    # Patterns of the provider's hosts. An upstream at another host does not get this dialect from its name.
    hosts: tuple[str, ...] = ()
    # Path suffixes that users often paste, and their replacements. "" matches a URL with no path.
    url_endings: dict[str, str] = {}
    key_variable: str = ""
    # This provider's server can also be self-hosted, so at a private address it is treated as free.
    self_hostable: bool = False
    # The header that takes the bare key, where it is not `Authorization: Bearer`.
    key_header: str = ""
    # A token from `api_key_command` is sent as `Bearer`, even if `key_header` is set.
    bearer_tokens: bool = False
    headers: dict[str, str] = {}
    # The protocol that the upstream speaks.
    wire: Literal["chat", "messages", "responses"] = "chat"
    # Calls go to Ollama's own API instead, if the server has it. See `upstreams/ollama`.
    ollama_api: bool = False
    # The path of a call and of a streaming call, if not the protocol's default. With a leading slash it is
    # from the server's root. If it contains `{model}`, the name is left out of the body.
    path: str = ""
    stream_path: str = ""
    # Added to the body of every call.
    body: Json = {}
    # In a model's table: another dialect to use for that model.
    served_as: str = ""
    # Another dialect of the same server, and when it is needed: always, or for tools while thinking.
    detour: str = ""
    detour_when: Literal["never", "tools", "always"] = "never"

    # Whether the model thinks: "on" and "off" are the default of one that can be switched.
    thinking: Literal["unknown", "never", "off", "on", "always"] = "unknown"
    # Forward the switch, the effort and the budget as the client sent them, and ignore the keys below.
    controls_as_sent: bool = False
    # Merged into the request to turn thinking on or off. False if that is impossible or unnecessary.
    on: Json | bool = False
    off: Json | bool = False
    # The switch is the first words of the system prompt: these for on, and for off.
    switch_words: tuple[str, str] | None = None
    # The switch is the format's key in `chat_template_kwargs`.
    template_switch: bool = False
    # Dotted paths in the request. An effort that is not listed becomes the nearest that is.
    effort_field: str = ""
    efforts: tuple[Effort, ...] = ()
    # Only some models' templates read the effort.
    effort_by_template: bool = False
    budget_field: str = ""
    budget_range: tuple[int, int] = (1, 2**31)
    # Merged into the request, in place of `on`, when a budget is sent.
    with_budget: Json | None = None
    # False if an effort and a budget cannot be sent together. The budget then wins.
    effort_with_budget: bool = True
    # The upstream enforces the budget, so thinkwire need not.
    budget_holds: bool = False

    # Default request fields. The client's own values override them.
    defaults: Json = {}
    renames: dict[str, str] = {}
    # Maps Ollama's names for samplers that OpenAI's API lacks to this upstream's names.
    samplers: dict[str, str] = {}
    # Fields that are left out: always, and while the model thinks.
    refuses: tuple[str, ...] = ()
    refuses_while_thinking: tuple[str, ...] = ()
    # Each key is left out if the request also has the field that it maps to.
    refuses_beside: dict[str, str] = {}
    # How a forced `tool_choice` is handled while thinking: sent unchanged, changed to "auto", or sent with
    # thinking off. With "refused" it becomes "auto" even without thinking.
    forced_tool: Literal["works", "auto", "thinking_off", "refused"] = "works"
    thinks_only_streamed: bool = False
    # Every call streams, since a long non-streaming reply would hit the idle timeout.
    always_streams: bool = False
    # For each field, the error text that rejects it, after which it is left out. `*` stands for any name.
    refusal_words: dict[str, str] = {}
    # It takes OpenAI's fields that steer caching and processing.
    account_fields: bool = False
    # `n` is ignored or refused, so each choice takes a request of its own.
    one_choice: bool = False
    # Its reply says which stop string matched.
    names_stop: bool = False

    # The repairs that every request gets here. Any other is made only after the upstream rejects one.
    repairs: tuple[Repair, ...] = ()
    # The rule for the ids of earlier calls.
    call_ids: CallIds | None = None
    # The strictest `response_format` that it supports. Anything stricter is asked for in the prompt.
    json_output: Literal["json_schema", "json_object", "none"] = "json_schema"
    # The forms of `tool_choice` that it obeys: "words" are none, auto and required, "named" adds one tool's
    # name, and "all" adds `allowed_tools`. Any other is expressed by the tools on offer and in the prompt.
    tool_choice: Literal["all", "named", "words", "ignored"] = "all"
    # It takes only the part of JSON Schema that `reasoning/request/schema_subset.py` describes.
    schema_subset: bool = False
    # It enforces a schema by a grammar, and does not show the schema to the model.
    grammar: bool = False
    # It runs each model's own template, so the repairs in `profiles/repairs.py` apply too.
    open_models: bool = False
    # Its models are closed, unless a name is a known open model's. Their text never becomes a tool call.
    closed_models: bool = False
    # Error texts which show that the engine's tool parser is missing or has failed.
    tool_parser_faults: tuple[str, ...] = ()
    # Error texts, in lower case, which show that the engine lacks the memory to load the model.
    memory_faults: tuple[str, ...] = ()

    # The forms in which earlier thinking is sent, all at once. With none, it is removed.
    history: tuple[HistoryForm, ...] = ("as_sent",)
    # The turns whose thinking is stored, and put back if the client drops it: those with tool calls, or
    # every turn of a conversation that has tools.
    restore: Literal["never", "tool_calls", "with_tools"] = "never"
    # Sent in place of the thinking if such a turn's cannot be restored.
    placeholder: str | None = None
    # The dotted path of a tool call's signature, which must be sent back, and a value for a lost one.
    signature_at: str = ""
    signature_placeholder: str = ""
    # The formats of `reasoning_details` that it can verify, with that of its own first. Empty allows any.
    verifies: tuple[str, ...] = ()
    # Error texts with which it rejects such details. The call is then retried without them.
    rejects_thinking: tuple[str, ...] = ()
    # Signed thinking is valid only while the system prompt, the tools and earlier messages are unchanged.
    binds_thinking: bool = False
    # Each earlier assistant message must say whether it was commentary or the final answer.
    phases: bool = False
    # With a budget, it rejects a tool loop that did not begin with signed thinking, so thinking goes off.
    loop_needs_thinking: bool = False
    # Default request fields when the `keep_thinking` option is set.
    keep_thinking: Json = {}

    # The only keys that an assistant message may have beside those above, for a provider that is strict.
    assistant_keys: tuple[str, ...] = ()

    # False if the thinking is hidden or summarized, so that thinkwire cannot monitor it.
    shows_thinking: bool = True
    # The format of inline thinking, where it is the provider's and not the model's.
    format: str = ""
    # Use SGLang's meaning of a parser name where it differs from vLLM's.
    sglang_names: bool = False
    # The upstream always separates the thinking from `content`, even if the prompt opened the block.
    splits: bool = False
    # A delta may repeat all the thinking so far.
    cumulative: bool = False
    # Thinking that came in a field may come again, in tags, in `content`.
    thinking_twice: bool = False
    # Added to the request for a format whose markers an engine would drop from the text.
    keep_special_tokens: Json = {}
    # Added for multi-token markers, which must stay in the text for the count to be exact.
    keep_markers: Json = {}

    # `stream_options.include_usage` is understood.
    stream_usage: bool = False
    # Dotted paths in a chunk where usage may be, beside `usage`.
    usage_at: tuple[str, ...] = ()
    usage_per_choice: bool = False
    # Dotted paths in the usage where the count of reasoning tokens may be.
    count_at: tuple[str, ...] = ("completion_tokens_details.reasoning_tokens", "reasoning_tokens")
    # What `total_tokens` has beyond the prompt and the completion is thinking.
    gap_is_thinking: bool = False
    accounting: Accounting | None = None

    # Tried in order. With none, the model is asked again, with its thinking as context.
    continuations: tuple[Continuation, ...] = ()
    # The prefix cache belongs to one of several slots, which serves one request at a time.
    cache_per_slot: bool = False
    # It closes the connection after a stream without notice, so a request that reused it would be lost.
    closes_after_stream: bool = False
    # A last assistant message is continued without being asked.
    continues_by_default: bool = False

    # A suffix and a prefix that a model's name may omit. Model tables match without the prefix.
    default_tag: str = ""
    name_prefix: str = ""
    identify: Route | None = None
    template: Route | None = None
    # Returns a list that contains "thinking" if the model thinks.
    capabilities: Route | None = None
    # Returns the context window, for an engine whose list of models lacks it.
    context_window: Route | None = None
    # The list of models states each context window, so it is worth reading for that alone.
    lists_context_window: bool = False
    # Returns a list, or a table of flags, that has "vision" and "audio" if the model takes such input.
    modalities: Route | None = None
    render: Route | None = None
    # Returns the size of a chat request's prompt, for a call that was cancelled before its usage.
    prompt_size: Route | None = None
    tokenize: Route | None = None
    detokenize: Route | None = None

    @property
    def all_repairs(self) -> tuple[Repair, ...]:
        implied = _FOR_JSON[self.json_output] + _FOR_TOOL_CHOICE[self.tool_choice]
        implied += ("schema_in_prompt",) if self.grammar else ()
        return self.repairs + implied + (("call_ids",) if self.call_ids else ())

    def refused(self, *, thinking: bool) -> tuple[str, ...]:
        return self.refuses + self.refuses_while_thinking if thinking else self.refuses
