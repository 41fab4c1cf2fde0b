"""Pick the parts of a request that decide how its prompt ends, such as inside a block of thinking."""

import re

from thinkwire.core.events import Json
from thinkwire.core.request import Request
from thinkwire.reasoning.carry.history import text_of

TEMPLATE_FIELDS = ("chat_template_kwargs", "reasoning_effort", "add_generation_prompt")
QUESTION: list[Json] = [{"role": "user", "content": "Hi"}]
_SYSTEM = {"role": "system", "content": "Be brief."}
_FUNCTION = {"name": "look", "description": "Look.", "parameters": {"type": "object", "properties": {}}}
SAMPLE_TOOLS: list[Json] = [{"type": "function", "function": _FUNCTION}]
# Mistral takes only ids of nine letters and digits.
_CALL = {"id": "call00001", "type": "function", "function": {"name": "look", "arguments": "{}"}}
_TOOL_TURNS: list[Json] = [
    {"role": "assistant", "content": "", "tool_calls": [_CALL]},
    {"role": "tool", "tool_call_id": _CALL["id"], "content": "Seen."},
]
# Tags in a system or user message by which some templates turn thinking on or off.
_TAG = re.compile(r"(?<![<\w])/(?:no_?)?think\b|<\|\w*think\w*\|>|detailed thinking o(?:n|ff)")
_OFF_TAG = re.compile(r"no_?think|think\w*[ _]off")


def template_input(request: Request) -> Json:
    """The fields that the chat template renders."""
    keys = (*TEMPLATE_FIELDS, "tools", "continue_final_message")
    return {"messages": request.messages} | {
        key: request.fields[key] for key in keys if key in request.fields
    }


def switch_tags(request: Request) -> list[str]:
    """The tags in the messages that may turn thinking on or off, in their order."""
    texts = (text_of(one.get("content")) for one in request.messages if one.get("role") in ("system", "user"))
    return [tag for text in texts if "think" in text for tag in _TAG.findall(text)]


def says_off(tags: list[str]) -> bool:
    return bool(tags and _OFF_TAG.search(tags[-1]))


def outline(request: Request) -> Json:
    """A short request of the same shape. It has none of the caller's text, so its prompt can be cached."""
    messages = request.messages
    query = {key: request.fields[key] for key in TEMPLATE_FIELDS if key in request.fields}
    first = [_SYSTEM] if messages and messages[0].get("role") == "system" else []
    last = _TOOL_TURNS if messages and messages[-1].get("role") == "tool" else []
    if first or last:
        query["messages"] = [*first, *QUESTION, *last]
    if request.fields.get("tools"):
        query["tools"] = SAMPLE_TOOLS
    return query
