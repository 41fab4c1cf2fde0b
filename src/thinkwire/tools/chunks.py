"""What the command line reads of a streamed chat completion."""

from typing import Any

import msgspec


class Delta(msgspec.Struct):
    """The text and the pieces of calls in one chunk. Its thinking may be in either field."""

    reasoning: str | None = None
    reasoning_content: str | None = None
    content: str | None = None
    tool_calls: list[dict[str, Any]] | None = None


class Choice(msgspec.Struct):
    delta: Delta | None = None
    finish_reason: str | None = None


class Details(msgspec.Struct):
    reasoning_tokens: int | None = None


class Usage(msgspec.Struct):
    """The counts of a reply, any of which a server may leave out."""

    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    completion_tokens_details: Details | None = None

    @property
    def reasoning_tokens(self) -> int | None:
        return (self.completion_tokens_details or Details()).reasoning_tokens


class Thinking(msgspec.Struct):
    """A reply's `thinkwire` object: the source of the count, what ended the thinking, and what it cost."""

    count: str | None = None
    thinking_ended: str | None = None
    probe_tokens: int | None = None
    cost: float | None = None


class Chunk(msgspec.Struct):
    """One event of a chat stream, with the fields that the tools read."""

    id: str | None = None
    choices: list[Choice] | None = None
    usage: Usage | None = None
    thinkwire: Thinking | None = None
    error: Any = None
