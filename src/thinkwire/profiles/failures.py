"""Patterns for upstreams' error messages, since few upstreams have error codes for these failures."""

import re

from thinkwire.core.request import Repair


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE | re.DOTALL)


CONTEXT_OVERFLOW = _any_of(
    r"context.length.exceeded|exceed.context",
    r"(?:maximum (?:context|prompt|model|input)|model's context) length",
    r"(?:exceed\w*|longer than|greater than|larger than) .{0,40}context.(?:length|size|window|limit)",
    r"(?:prompt|input) (?:is )?too long|too many input tokens|prompt exceeds max",
    r"input token.{0,30} exceed|range of input length|exceeded model token limit",
    r"`inputs` (?:tokens \+ `max_new_tokens` must be|must have less than)",
    r"reduce the length of the messages",
)

# `max_tokens` plus the prompt exceeds the context. Each pattern captures `context`, and either `prompt` or
# `total` and `output`. If a pattern captures nothing, the retry sends no limit.
NO_ROOM_FOR_OUTPUT = tuple(
    re.compile(pattern.replace("N", r"\d{1,10}"), re.DOTALL)
    for pattern in (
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
)

# Errors about a model's own output limit have too many wordings to list. Each names the limit and a bound,
# and mentions neither the prompt nor a quota.
OUTPUT_LIMIT = _any_of(r"max[_ ]?(?:completion|output|new)?[_ ]?tokens|output tokens")
BOUND = _any_of(r"maximum|at most|less than|range|limit|too (?:large|high)|exceed|[<>]")
OTHER_LIMIT = _any_of(r"input|prompt|messages|budget|thinking|per minute|credits")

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
# The repairs that may fix each error. The first matching row that changes the request is used.
HISTORY_REFUSED: tuple[tuple[re.Pattern[str], tuple[Repair, ...]], ...] = (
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
    (
        _any_of(
            r"\b(?:roles?|system|developer|assistant|messages?|template|content|chat setting)\b",
            r"tool|function|argument|json|expecting|unterminated",
        ),
        ("developer_role", "late_system", "broken_arguments", "empty_fields", "empty_turn", "unpaired_calls"),
    ),
    (_any_of(r"(?:call|tool)[^\n]{0,40}?[\W_]ids?\b|call_id"), ("call_ids",)),
    (_any_of(r"alternat|successive|consecutive|after (?:the )?role"), ("alternation",)),
)
