"""What one kind of upstream sends and wants. The pipeline sees these fields, never a provider's name."""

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


class Row(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A record that a config file can hold."""


class Route(Row, frozen=True, kw_only=True):
    """A question that an engine answers beside its API, at a path from the server's root."""

    path: str
    # The dotted path of the answer in the reply.
    read: str
    # The field that takes the text or the token ids.
    send: str | None = None
    # A route with a body is a POST, and is also sent the model's name.
    body: Json | None = None


class Accounting(Row, frozen=True, kw_only=True):
    """How to make an engine say which tokens each chunk holds."""

    kind: Literal["token_ids", "running", "logprobs"]
    # The request field that turns it on, and the fields that it adds to chunks or choices.
    ask: str
    adds: tuple[str, ...]
    # For `running`: the dotted path, in a chunk, of the choice's total so far.
    total: str = ""
    # And the paths whose sum is the size of the prompt.
    prompt: tuple[str, ...] = ()


class Continuation(Row, frozen=True, kw_only=True):
    """One way to make the model go on from a last assistant message that holds finished thinking."""

    # The message has the thinking in this field, or as the model's own closed block in `content`.
    # With "raw", the block follows the rendered prompt on the completions route.
    form: Literal["reasoning", "reasoning_content", "inline", "raw"]
    # The content is put after the generation prompt, which may have opened the block already.
    after_prompt: bool = False
    # False where a response format or a forced tool is lost on a continued turn.
    with_grammar: bool = True
    # The field that takes the bare schema, on a raw route that reads no `response_format`.
    schema_field: str = ""
    # Added to the request, and to that message.
    body: Json = {}
    message: Json = {}
    # Laid over `body` where the block is only opened, for the model to think in.
    body_if_open: Json = {}
    # Another route for this call, from the server's root.
    path: str = ""


class Dialect(Row, frozen=True, kw_only=True):
    """The keys of a file in `dialects/`, as they hold for one model."""

    # The connection.
    url: str = ""
    # Patterns of the provider's hosts. A URL at any other does not get this dialect by its upstream's name.
    hosts: tuple[str, ...] = ()
    # Endings of a URL's path as people copy it, and what each stands for. "" is a URL with no path.
    url_endings: dict[str, str] = {}
    key_variable: str = ""
    # Users also run this provider's server themselves, so at a private address it bills nobody.
    self_hostable: bool = False
    # The header that takes the bare key, where it is not `Authorization: Bearer`.
    key_header: str = ""
    # What `api_key_command` prints is a token, which goes as `Bearer` all the same.
    bearer_tokens: bool = False
    headers: dict[str, str] = {}
    # The protocol that the upstream speaks.
    wire: Literal["chat", "messages", "responses"] = "chat"
    # The route of a call, and of a streamed one, where it is not the protocol's own. With a leading slash
    # it is from the server's root. With `{model}` in it, the name is left out of the body.
    path: str = ""
    stream_path: str = ""
    # Added to the body of every call.
    body: Json = {}
    # In a model's table: the dialect that holds for that model, in place of this one.
    served_as: str = ""
    # Another dialect of the same server, and when it is needed: always, or for tools while thinking.
    detour: str = ""
    detour_when: Literal["never", "tools", "always"] = "never"

    # Whether the model thinks: "on" and "off" are the default of one that can be switched.
    thinking: Literal["unknown", "never", "off", "on", "always"] = "unknown"
    # Send the switch, the effort and the budget as the client spelled them, and none of the keys below.
    controls_as_sent: bool = False
    # Laid over the request to switch thinking. False where that cannot be done, or is not needed.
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
    # Laid over the request, in place of `on`, when a budget is sent.
    with_budget: Json | None = None
    # False where the two must not come together. The budget is then the one sent.
    effort_with_budget: bool = True
    # The upstream stops thinking at that budget, so thinkwire need not watch it.
    budget_holds: bool = False

    # Laid under the request, so that the client's own values win.
    defaults: Json = {}
    renames: dict[str, str] = {}
    # Its names for the samplers that OpenAI's API lacks, by Ollama's.
    samplers: dict[str, str] = {}
    # Fields that are left out: always, and while the model thinks.
    refuses: tuple[str, ...] = ()
    refuses_while_thinking: tuple[str, ...] = ()
    # A field that is left out if the request has the other one too.
    refuses_beside: dict[str, str] = {}
    # A forced `tool_choice` while thinking: sent as it is, made "auto", or met by switching thinking off.
    # With "refused" it is made "auto" even without thinking.
    forced_tool: Literal["works", "auto", "thinking_off", "refused"] = "works"
    thinks_only_streamed: bool = False
    # Every call is streamed, since a long reply that comes whole looks like silence.
    always_streams: bool = False
    # By a field's name, the words with which it is refused. It is then left out. `*` stands for any name.
    refusal_words: dict[str, str] = {}
    # It takes OpenAI's fields that steer caching and processing.
    account_fields: bool = False
    # `n` is ignored or refused, so each choice takes a request of its own.
    one_choice: bool = False
    # Its reply says which stop string matched.
    names_stop: bool = False

    # The repairs that a request needs here. Without one, it is made only after a refusal.
    repairs: tuple[Repair, ...] = ()
    # The rule for the ids of earlier calls.
    call_ids: CallIds | None = None
    # The most that `response_format` can ask for. The model is told the rest in words.
    json_output: Literal["json_schema", "json_object", "none"] = "json_schema"
    # It takes only the part of JSON Schema that `reasoning/request/schema_subset.py` describes.
    schema_subset: bool = False
    # It runs each model's own template, so what `profiles/repairs.py` says of a model holds too.
    open_models: bool = False
    # Its models are closed, unless a name is a known open model's. Their text never becomes a tool call.
    closed_models: bool = False
    # Words of the errors that show that the engine's tool parser is missing, or has failed.
    tool_parser_faults: tuple[str, ...] = ()

    # The forms in which earlier thinking is sent, all at once. With none, it is removed.
    history: tuple[HistoryForm, ...] = ("as_sent",)
    # The turns whose thinking is stored, and put back if the client drops it: those with tool calls, or
    # every turn of a conversation that has tools.
    restore: Literal["never", "tool_calls", "with_tools"] = "never"
    # Sent for such a turn if its thinking is not to be had.
    placeholder: str | None = None
    # The dotted path, in a tool call, of a signature that must go back, and what stands in for a lost one.
    signature_at: str = ""
    signature_placeholder: str = ""
    # The formats of `reasoning_details` that it can verify, with that of its own first. Empty allows any.
    verifies: tuple[str, ...] = ()
    # Words of the errors by which it rejects such details. The call is then made again without them.
    rejects_thinking: tuple[str, ...] = ()
    # Signed thinking holds only while the system prompt, the tools and all before it stay as they were.
    binds_thinking: bool = False
    # Each of the assistant's earlier messages is to say whether it was commentary or the answer.
    phases: bool = False
    # With a budget, a tool loop that did not begin with signed thinking is refused, so thinking goes off.
    loop_needs_thinking: bool = False
    # Laid under the request when `keep_thinking` is set.
    keep_thinking: Json = {}

    # The only keys that an assistant message may have beside those above, for a provider that is strict.
    assistant_keys: tuple[str, ...] = ()

    # False where the text is hidden or only a summary, so that it cannot be watched.
    shows_thinking: bool = True
    # The format of inline thinking, where it is the provider's and not the model's.
    format: str = ""
    # Whose parser names to use where vLLM and SGLang disagree.
    sglang_names: bool = False
    # The upstream always takes a block that the prompt opened out of `content` itself.
    splits: bool = False
    # A delta may repeat all the thinking so far.
    cumulative: bool = False
    # Thinking that came in a field may come again, in tags, in `content`.
    thinking_twice: bool = False
    # Added to the request for a format whose markers an engine would drop from the text.
    keep_special_tokens: Json = {}
    # Added for markers of several tokens. Only where they stay in the text can the count be exact.
    keep_markers: Json = {}

    # `stream_options.include_usage` is understood.
    stream_usage: bool = False
    # Dotted paths in a chunk where usage may be, beside `usage`.
    usage_at: tuple[str, ...] = ()
    usage_per_choice: bool = False
    # Dotted paths in the usage where the count may be.
    count_at: tuple[str, ...] = ("completion_tokens_details.reasoning_tokens", "reasoning_tokens")
    # What `total_tokens` has beyond the prompt and the completion is thinking.
    gap_is_thinking: bool = False
    accounting: Accounting | None = None

    # Tried in order. With none, the model is asked again, with its thinking as context.
    continuations: tuple[Continuation, ...] = ()
    # The prefix cache belongs to one of several slots, which serves one request at a time.
    cache_per_slot: bool = False
    # It closes the connection after a stream without saying so, and the next request would be lost in it.
    closes_after_stream: bool = False
    # A last assistant message is continued without being asked.
    continues_by_default: bool = False

    # What a model's name may leave out, at its end and at its start. Its tables match without the latter.
    default_tag: str = ""
    name_prefix: str = ""
    identify: Route | None = None
    template: Route | None = None
    # Answers with a list that has "thinking" if the model thinks.
    capabilities: Route | None = None
    render: Route | None = None
    # Answers with the size of a chat request's prompt, for a call that was cancelled before it said.
    prompt_size: Route | None = None
    tokenize: Route | None = None
    detokenize: Route | None = None

    @property
    def all_repairs(self) -> tuple[Repair, ...]:
        return self.repairs + _FOR_JSON[self.json_output] + (("call_ids",) if self.call_ids else ())

    def refused(self, *, thinking: bool) -> tuple[str, ...]:
        return self.refuses + self.refuses_while_thinking if thinking else self.refuses
