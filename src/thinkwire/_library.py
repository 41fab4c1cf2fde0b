"""The library's calls: the core, with formats looked up by name."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from operator import index
from typing import Any, NamedTuple, SupportsIndex, cast

from thinkwire.core.request import Request
from thinkwire.profiles.format import Format
from thinkwire.profiles.formats import FORMATS, find_format
from thinkwire.profiles.tool_syntax import ToolSyntax
from thinkwire.profiles.tool_syntaxes import foreign_syntaxes
from thinkwire.reasoning.carry.history import text_of
from thinkwire.reasoning.count.token_ids import count_token_ids
from thinkwire.reasoning.count.vocabulary import TokenError, Vocabulary
from thinkwire.reasoning.separate.splitter import Answer, Machine, Thinking, infer_opened
from thinkwire.reasoning.tool_calls.events import ToolCall
from thinkwire.reasoning.tool_calls.rules import Rules
from thinkwire.reasoning.tool_calls.schema import check_tools
from thinkwire.reasoning.tool_calls.splitter import CallSplitter, Part
from thinkwire.reasoning.valid.contract import Contract
from thinkwire.reasoning.valid.draft import Draft, new_call

Tools = Sequence[Mapping[str, Any]]


class _Pair(NamedTuple):
    reasoning: str | None
    content: str | None


class Parts(_Pair):
    """An output's thinking and its answer, with whitespace as generated. A missing part is None.

    It is a tuple of those two. `tool_calls` is an attribute, which counts when two `Parts` are compared.
    """

    tool_calls: tuple[ToolCall, ...] = ()

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Parts) and self.tool_calls != other.tool_calls:
            return False
        return super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return super().__hash__()

    def __repr__(self) -> str:
        pair = super().__repr__()
        return f"{pair[:-1]}, tool_calls={self.tool_calls!r})" if self.tool_calls else pair


class Splitter:
    """Splits one streamed output. `opened` says whether the prompt opened the block.

    With `tools`, the calls that the output ends on come from `finish`, each as a `ToolCall`.
    """

    def __init__(self, parser: str, *, opened: bool | None = None, tools: Tools | None = None) -> None:
        format = find_format(parser)
        rules = call_rules(parser, format, _checked(tools))
        self._machine = _machine(format, format.default_opened() if opened is None else opened, rules)

    def feed(self, text: str) -> list[Thinking | Answer]:
        """The events that the next chunk settles. Text that may be the start of a marker waits."""
        return cast("list[Thinking | Answer]", self._machine.feed(text))

    def finish(self) -> list[Part]:
        """The last events. Call it when the output ends."""
        return [*self._machine.finish()]


def split(raw: str, parser: str, *, opened: bool | None = None, tools: Tools | None = None) -> Parts:
    """Split a whole output. Without `opened`, a closer with no opener before it means an opened block.

    With `tools`, the calls that the output ends on move from the text to `tool_calls`.
    """
    format = find_format(parser)
    return split_in_format(raw, format, opened, call_rules(parser, format, _checked(tools)))


def check_reply(request: Mapping[str, Any], reply: Parts | Mapping[str, Any]) -> str | None:
    """What in a reply breaks a Chat Completions request's `tool_choice` or schemas, or None if it is valid.

    `reply` is what `split` returns, or an assistant message. A schema that is wrong raises ThinkwireError.
    """
    contract = Contract(Request(model="", messages=[], fields=dict(request)))
    if isinstance(reply, Parts):
        answer, calls = reply.content, [new_call(call.name, call.arguments) for call in reply.tool_calls]
    elif reply.get("refusal"):
        return None
    else:
        answer, calls = reply.get("content"), list(reply.get("tool_calls") or ())
    if len(calls) > 1 and not contract.parallel:
        return f"it makes {len(calls)} calls, and only one is allowed"
    problem = Draft(0, text_of(answer), calls).problem(contract)
    return problem.message if problem else None


def call_rules(
    parser: str, format: Format, tools: Tools, syntaxes: Mapping[str, ToolSyntax] | None = None
) -> Rules | None:
    """The rules for calls to these tools, if there are any. `parser` names a format or a model."""
    if not tools:
        return None
    foreign = foreign_syntaxes("", parser) if parser in FORMATS else foreign_syntaxes(parser, None)
    return Rules(tools, syntaxes, format, foreign)


def split_in_format(raw: str, format: Format, opened: bool | None, rules: Rules | None = None) -> Parts:
    machine = _machine(format, infer_opened(format, raw) if opened is None else opened, rules)
    events = [*machine.feed(raw), *machine.finish()]
    parts = Parts(
        reasoning="".join(event.text for event in events if isinstance(event, Thinking)) or None,
        content="".join(event.text for event in events if isinstance(event, Answer)) or None,
    )
    if calls := tuple(event for event in events if isinstance(event, ToolCall)):
        parts.tool_calls = calls
    return parts


def _checked(tools: Tools | None) -> Tools:
    if tools is not None:
        check_tools(tools, "`tools`")
    return tools or ()


def _machine(format: Format, opened: bool, rules: Rules | None) -> Machine | CallSplitter:
    return CallSplitter(format, opened, rules) if rules else Machine(format, opened)


def count_reasoning_tokens(
    token_ids: Iterable[SupportsIndex], parser: str, tokenizer: Any, *, opened: bool | None = None
) -> int:
    """How many of an output's tokens lie strictly between the markers, to the end if it is unclosed.

    `tokenizer` is one of `tokenizers` or of Transformers. It is remembered, so do not edit it afterwards.
    """
    format = find_format(parser)
    try:
        ids = list(map(index, token_ids))
    except TypeError as error:
        raise TokenError(f"`token_ids` must be a flat sequence of integers: {error}") from None
    return count_token_ids(ids, format, _vocabulary(_Identity(tokenizer)), opened)


class _Identity:
    """A cache key for a tokenizer, which may be neither hashable nor weakly referable."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer

    def __hash__(self) -> int:
        return id(self.tokenizer)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.tokenizer is self.tokenizer


@lru_cache(maxsize=4)
def _vocabulary(key: _Identity) -> Vocabulary:
    return Vocabulary(key.tokenizer)
