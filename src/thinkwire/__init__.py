"""Separate and count the thinking of reasoning models, or run the whole gateway in a program."""

from thinkwire._library import Parts, Splitter, check_reply, count_reasoning_tokens, split
from thinkwire._serving import Gateway, create_app, serve
from thinkwire.core.errors import ThinkwireError
from thinkwire.reasoning.separate.splitter import Answer, Thinking
from thinkwire.reasoning.tool_calls.events import ToolCall

__version__ = "0.2.0"

__all__ = [
    "Answer",
    "Gateway",
    "Parts",
    "Splitter",
    "Thinking",
    "ThinkwireError",
    "ToolCall",
    "check_reply",
    "count_reasoning_tokens",
    "create_app",
    "serve",
    "split",
]
