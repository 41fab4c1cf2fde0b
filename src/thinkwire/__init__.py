"""Separate and count the thinking of reasoning models."""

from thinkwire._library import Parts, Splitter, count_reasoning_tokens, split
from thinkwire.core.errors import ThinkwireError
from thinkwire.reasoning.repair.tool_calls.events import ToolCall
from thinkwire.reasoning.separate.splitter import Answer, Thinking

__version__ = "0.1.0"

__all__ = [
    "Answer",
    "Parts",
    "Splitter",
    "Thinking",
    "ThinkwireError",
    "ToolCall",
    "count_reasoning_tokens",
    "split",
]
