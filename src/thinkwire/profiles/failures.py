"""Patterns for upstreams' error messages, since few upstreams have error codes for these failures."""

import re

from thinkwire.core.request import Repair


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE | re.DOTALL)


def _with_numbers(*patterns: str) -> tuple[re.Pattern[str], ...]:
    """In these patterns, N stands for a number."""
    return tuple(_any_of(pattern.replace("N", r"\d{1,10}")) for pattern in patterns)


CONTEXT_OVERFLOW = _any_of(
    r"context.length.exceeded|exceed.context",
    r"(?:maximum (?:context|prompt|model|input)|model's context) length",
    r"(?:exceed\w*|longer than|greater than|larger than) .{0,40}context.(?:length|size|window|limit)",
    r"(?:prompt|input) (?:is )?too long|too many input tokens|prompt exceeds max",
    r"input token.{0,30} exceed|range of input length|exceeded model token limit",
    r"`inputs` (?:tokens \+ `max_new_tokens` must be|must have less than)",
    r"reduce the length of the (?:messages|prompt)",
    r"context (?:length|size|window) (?:is |has been |was )?(?:exceed|full|only|reached)|context.overflow",
    r"(?:\bfit|too (?:long|large|big) for) .{0,30}context|configured context size|context_window_exceeded",
    r"(?:prompt|input) (?:length|token count|tokens).{0,40}(?:exceed|too long|longer than|more than)",
    r"(?:prompt|request|conversation) .{0,30}(?:too many tokens|exceed.{0,30} token limit)",
    r"more than max tokens allowed|exceeds? .{0,20}max.(?:seq_len|model_len|num_tokens|message tokens)",
    r"n_keep.{0,20}n_ctx|when context (?:the )?overflows|reached context length|context shift is disabled",
    # Looser words, which count only if nothing else is named that has a limit in tokens.
    r"\A(?!.*(?:max\w*.tokens|output|completion|budget|thinking|schema|tool|image|credit|stop))"
    r".*(?:too many tokens|token limit|\btokens?\b.{0,40}exceed|exceed.{0,60}\btokens"
    r"|(?:conversation|history|request|messages) (?:is |are )?too long)",
)
# Some providers refuse a request over their tokens for a minute with 400 or 413.
QUOTA = _any_of(r"per (?:minute|min|hour|day)|rate.limit|throttl|quota")
# Ollama drops the oldest messages to fit its context. Qwen's template says this if the question was one.
NO_QUESTION = _any_of(r"no user query")
# The sizes that a message about a full context states. The first match of each counts.
PROMPT_SIZE = _with_numbers(
    r"\b(N) (?:input tokens|in (?:the messages|your prompt)|tokens from the input|of text input|`inputs`)",
    r"(?:too long:|resulted in|contains|prompt has|it had|requested:|token count of|current length is) (N)",
    r"(?:request|input|prompt|token count|input length) \((?:length )?(N)",
    r"(?:context limit:|input length|n_keep:) (N)",
)
CONTEXT_SIZE = _with_numbers(
    r"> (N) maximum",
    r"(N) maximum context",
    r"context limit: N \+ N > (N)",
    r"(?:(?:context|prompt|model|maximum allowed input) (?:length|size|window)|limit|tokens allowed|n_ctx)"
    r"(?: is| of|:)?(?: only)? \(?(N)\b(?! \+)",
    r"(?:should be \[1,|must be <=) (N)",
)

# `max_tokens` plus the prompt exceeds the context. Each pattern captures `context`, and either `prompt` or
# `total` and `output`. If a pattern captures nothing, the retry sends no limit.
NO_ROOM_FOR_OUTPUT = _with_numbers(
    # vLLM. Some releases stop tokenizing early, and know only a lower bound for the prompt.
    r"context length is (?P<context>N) tokens and your request has (?P<prompt>N) input tokens",
    r"you requested N output tokens and your prompt contains (?:at least N input|N characters)",
    r"length is (?P<context>N) tokens.{1,80}output tokens and your prompt contains (?P<prompt>N) input",
    r"max_(?:completion_)?tokens=N ?cannot be greater than max_model_len",
    # OpenAI, DeepSeek, older vLLM, and OpenRouter.
    r"context length is (?P<context>N) tokens.{1,60}requested (?:about )?(?P<total>N) tokens"
    r".{1,120}?[ (](?P<output>N) (?:in|for) the (?:completion|output)",
    # SGLang.
    r"context length of (?P<context>N) tokens.{1,80}? (?P<prompt>N) tokens from the input",
    # Anthropic.
    r"exceed context limit: (?P<prompt>N) \+ N > (?P<context>N)",
    # Text Generation Inference, and Together.
    r"`max_new_tokens` must be <= (?P<context>N)\. Given: (?P<prompt>N) `inputs`",
)

# Errors about a model's own output limit have too many wordings to list. Each names the limit and a bound,
# and mentions neither the prompt nor a quota.
OUTPUT_LIMIT = _any_of(r"max[_ ]?(?:completion|output|new)?[_ ]?tokens|output tokens")
BOUND = _any_of(r"maximum|at most|less than|range|limit|too (?:large|high)|exceed|[<>]")
OTHER_LIMIT = _any_of(r"input|prompt|messages|budget|thinking|per minute|credits")

# The errors of Ollama's parsers, most of them Go's own, and Groq's code for the same.
MALFORMED_CALL = _any_of(
    r"pars\w+ .{0,30}(?:tool|function).call|tool_use_failed|xml syntax|expected element type",
    r"(?:(?:failed|unable) to|could not|cannot) parse .{0,20}(?:xml|json|arguments)",
    r"\Ainvalid character '|\Aunexpected end of json|empty (?:function|argument|\w+ tool call) name",
    r"(?:invalid|incomplete|malformed) (?:\w+ )?(?:tool|function) call|mismatched arg_key|\bATEM\b|Glimmer",
    r"\Atool \W.{1,80}\W (?:not found|is not declared)|\A(?:unexpected )?EOF\Z",
)

# No repair of the history fixes these, so they go to the caller.
CALLERS_FAULT = _any_of(r"context.(?:length|size|window)|invalid (?:json )?schema(?! in format)")

_FORMAT = r"(?=.*(?:response.format|output_config\.format|json_schema|json_object|json mode))"
_UNSUPPORTED = r"support|available|one of|unknown variant|be ['\"`]|allowed|permitted|format\.type"
_CHOICE = _any_of(r"tool.?choice")
# An engine could not make a grammar of a schema, or could not decode a tool's.
_SCHEMA_REFUSED = _any_of(
    r"grammar|schema (?:conversion|error at)|unrecognized schema|error resolving ref|initialize samplers",
    r"schema in format|required for format|schema (?:contains|has) (?:features|unsupported)",
    r"unmarshal.{0,120}tools\.function\.parameters",
)
_NO_TOOLS = _any_of(
    r"(?:not|n't) support (?:tools|tool.(?:use|call)|function.call)(?!.{0,8}(?:with|while|when|in) )",
    r"\b(?:tools|tool.(?:use|calling)|function.calling)\W{1,2}(?:is |are )?(?:not |un)(?:supported|enabled)",
    r"tools param requires --jinja",
)


def _refuses(subject: str) -> re.Pattern[str]:
    """The subject is named before any list of what is allowed, and not as one bad attachment among good."""
    return _any_of(rf"\A(?=.*(?:{_NOT_TAKEN}))(?!.*(?:{_BAD_ATTACHMENT}))(?:(?!{_ALLOWED}).)*?(?:{subject})")


_IMAGE, _AUDIO, _FILE = r"image|\bvision|visual|picture", r"audio", r"(?<![a-z])(?:file|pdf|document)"
_NOT_TEXT = r"multi.?modal|modalit|\bvlm\b|\bmedia\b|attachment|non.text|only\W.{0,20}text|text\W.{0,20}only"
_ANY_ATTACHMENT = rf"{_IMAGE}|{_AUDIO}|{_FILE}|video|{_NOT_TEXT}"
_NOT_TAKEN = (
    r"support|\b(?:not|no|cannot|only|lacks?|without)\b|n't|unknown|unrecognized|unexpected|invalid|incorrect"
    r"|missing data|at most 0|disabled|unable|unavailable|reject|refus|forbid"
)
_BAD_ATTACHMENT = (
    r"corrupt|too (?:large|big|small|many)|exceed|dimension|pixel|\bsize\b|at most [1-9]|decod|download|fetch"
    r"|(?:not|unable to|failed to) (?:load|identify|open|read the)|could not process|unable to process input"
    r"|valid (?:image|base64|url|pdf|audio|file)\b(?! input)|not valid|(?:image|audio|file) (?:format|data)"
    r"|unsupported image\b(?! (?:input|content|part))|media.type|mime|safety|policy|inappropriate"
)
_ALLOWED = r"\bexpected|one of|should be|\b(?:supported|allowed|valid) (?:\w+ )?(?:values|types)"
# The error is about some part of a message, and does not say which. The rarest kinds are tried first.
_SOME_PART = _any_of(
    rf"\A(?!.*(?:{_BAD_ATTACHMENT})).*(?:{_NOT_TEXT}|invalid (?:message format|api parameter)"
    r"|content.{0,80}(?:string|type|part|variant)|(?:type|part|block).{0,40}content"
    r"|expected\W+text|unknown (?:part|variant)|(?:part|block|chunk) type)"
)
# The repairs that may fix each error. The first matching row that changes the request is used.
HISTORY_REFUSED: tuple[tuple[re.Pattern[str], tuple[Repair, ...]], ...] = (
    (_any_of(r"tool"), ("empty_tools",)),
    (_any_of(r"\btools?\b"), ("native_tools",)),
    (_any_of(r"parallel.tool.calls"), ("parallel_tool_calls",)),
    (_CHOICE, ("allowed_tools",)),
    (_CHOICE, ("allowed_tools", "named_tool")),
    (_CHOICE, ("allowed_tools", "named_tool", "tool_choice")),
    (_NO_TOOLS, ("tools_as_text",)),
    (_SCHEMA_REFUSED, ("schema_keywords",)),
    (_SCHEMA_REFUSED, ("json_schema",)),
    (_SCHEMA_REFUSED, ("strict_tools",)),
    (_SCHEMA_REFUSED, ("tools_as_text",)),
    (_any_of(rf"tools\S*\.strict\b.*(?:{_UNSUPPORTED})"), ("strict_tools",)),
    (_any_of(rf"\A{_FORMAT}.*(?:{_UNSUPPORTED}|must contain the word)"), ("json_schema",)),
    (_any_of(rf"\A{_FORMAT}.*(?:{_UNSUPPORTED})"), ("json_schema", "json_object")),
    (_any_of(rf"\A(?=.*(?:{_ANY_ATTACHMENT}|content)).*\b(?:role|tool)\b"), ("tool_attachments",)),
    (_refuses("video"), ("unknown_content",)),
    (_refuses(_FILE), ("files",)),
    (_refuses(_AUDIO), ("audio",)),
    (_refuses(_IMAGE), ("images",)),
    (
        _any_of(r"prefill|\b(?:last|final|end(?:s|ing)? (?:with|on|in)|the end)\b"),
        ("last_turn", "unpaired_calls"),
    ),
    (_any_of(r"user|human|messages|contents|system"), ("no_user",)),
    (
        _any_of(
            r"\b(?:roles?|system|developer|assistant|messages?|template|content|chat setting)\b",
            r"tool|function|argument|json|expecting|unterminated",
        ),
        ("developer_role", "late_system", "broken_arguments", "empty_fields", "empty_turn", "unpaired_calls"),
    ),
    (_any_of(r"(?:call|tool)[^\n]{0,40}?[\W_]ids?\b|call_id"), ("call_ids",)),
    (_any_of(r"alternat|successive|consecutive|after (?:the )?role"), ("alternation",)),
    (_any_of(r"assistant|\brole\b|\bturn\b"), ("last_turn", "unpaired_calls")),
    (_SOME_PART, ("unknown_content",)),
    (_SOME_PART, ("files",)),
    (_SOME_PART, ("audio",)),
    (_SOME_PART, ("images",)),
    (_any_of(_ANY_ATTACHMENT), ("earlier_attachments",)),
)
# Tried after any other refusal of a request, since no wording can be listed for what is not known.
LAST_RESORTS: tuple[tuple[Repair, ...], ...] = (("unknown_content",), ("native_tools",))
