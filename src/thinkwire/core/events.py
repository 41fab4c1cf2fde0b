"""The events that every upstream is decoded into and every client API is encoded from.

A reply is any number of `Delta`s and then one `Summary`, whether it is streamed or not.
"""

from typing import Any, Literal

from msgspec import Struct, field

Json = dict[str, Any]
CountSource = Literal["upstream", "token_ids", "stream", "tokenizer", "estimate"]
Ending = Literal["model", "budget", "time", "reserve", "loop", "request", "settled", "length"]
# The repairs that thinkwire can make to a reply. docs/reference/repairs.md explains each.
ReplyRepair = Literal[
    "tool_call", "tool_name", "tool_arguments", "finish_reason", "unfinished_thinking", "answer_reserve",
    "loop", "trapped_answer", "lone_closer", "stripped_markers", "code_fence",
    "argument_types", "tool_choice", "schema", "empty_reply", "settled_answer",
]  # fmt: skip
# Separates an answer's phases, for clients that receive the answer as one text.
PART_GAP = "\n\n"


class Delta(Struct, gc=False):
    """One step of one choice. Stages change it in place, so that a chunk costs one object.

    The first five fields are given by position, which is faster.
    """

    choice: int = 0
    thinking: str = ""
    answer: str = ""
    # The tokens generated since this choice's last delta, if the upstream reports them.
    tokens: int | None = None
    token_ids: list[int] | None = None
    # Upstream fields that pass through unread, at each level of a chat chunk.
    reply_fields: Json | None = None
    choice_fields: Json | None = None
    message_fields: Json | None = None
    # Pieces of tool calls, shaped as in a chat stream.
    calls: list[Json] | None = None
    finish: str | None = None
    # The provider's own thinking blocks, in the shape of OpenRouter's `reasoning_details`. Each is sent once
    # it is complete, and precedes this delta's answer and calls.
    details: list[Json] | None = None
    # A new part of the answer begins after this delta, with a `phase` or with `citations`.
    part: Json | None = None


class Usage(Struct, kw_only=True):
    """Token counts. `completion` includes `reasoning`."""

    prompt: int = 0
    completion: int = 0
    reasoning: int | None = None
    # The upstream's own usage object, for the details that pass through.
    fields: Json = {}


class Thought(Struct, kw_only=True):
    """How much one choice thought, how that is known, and why it stopped."""

    choice: int = 0
    tokens: int
    source: CountSource
    ended: Ending


class Probing(Struct, kw_only=True):
    """What the probes of an early stop cost, in new prompt tokens and output, and what they found."""

    prompt: int = 0
    completion: int = 0
    # The number of probes that got no reply.
    failed: int = 0
    # The number of thinking tokens after which the probed answer stayed confident.
    settled_at: int | None = None
    # A holdout is probed but not cut. `cut_at` is where it would have been cut, and `changed` is whether its
    # answer changed after that.
    holdout: bool = False
    cut_at: int | None = None
    changed: bool | None = None


class Summary(Struct, kw_only=True):
    """The last event of a reply: what is known only once all its deltas have come."""

    usage: Usage | None = None
    # What the upstream charges for: every call that the reply took, each with its prompt.
    billed: Usage | None = None
    # The size of the prompt, if the stream reported it before any usage.
    prompt_tokens: int | None = None
    # The upstream's finish reason said that the context, and not `max_tokens`, ended the output.
    context_is_full: bool = False
    # The thinking of all choices together, and of each one.
    thought: Thought | None = None
    thoughts: list[Thought] = []
    repaired: list[ReplyRepair] = []
    probing: Probing | None = None
    # At the config's prices.
    cost: float | None = None
    # The `thinkwire-*` headers that came too late, because a ping had already begun the stream.
    late_headers: dict[str, str] = {}
    reply_fields: Json = field(default_factory=dict)
