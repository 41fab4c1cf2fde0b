"""Put a history's roles in an order that strict templates and providers take."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any

from thinkwire.core.events import Json
from thinkwire.core.jsontext import dig, pluck

INSTRUCTING = ("system", "developer")
# A message with one of these fields is not empty, even with no content.
_BESIDE_CONTENT = ("tool_calls", "function_call", "refusal", "audio")
_BRIDGE = {"role": "assistant", "content": "Understood."}
_BEGIN = {"role": "user", "content": "Follow your instructions."}
_GO_ON = {"role": "user", "content": "Continue from where your last message ends, without repeating it."}


def developer_as_system(messages: list[Json]) -> list[Json]:
    return [one | {"role": "system"} if one.get("role") == "developer" else one for one in messages]


def one_system(messages: list[Json]) -> list[Json]:
    """Join the leading system messages into one, and turn later ones into user messages.

    Moving the later ones to the top would change their meaning and invalidate the engine's prefix cache.
    """
    lead = _instructions_end(messages)
    out = [joined(messages[:lead])] if lead else []
    for is_user_side, group in groupby(
        messages[lead:], lambda one: one.get("role") in ("user", *INSTRUCTING)
    ):
        run = list(group)
        instructs = is_user_side and any(one["role"] != "user" for one in run)
        out += [joined(run) | {"role": "user"}] if instructs else run
    return out


def is_empty(turn: Json) -> bool:
    """Whether an assistant's turn has nothing but thinking, if that."""
    content = turn.get("content")
    if isinstance(content, list):
        blank = all(dig(part, "type") == "thinking" or _is_blank(dig(part, "text")) for part in content)
    else:
        blank = content is None or _is_blank(content)
    return blank and not any(map(turn.get, _BESIDE_CONTENT))


def has_empty_fields(turn: Json) -> bool:
    return turn.get("tool_calls") == [] or (turn.get("content") in (None, []) and is_empty(turn))


def without_empty_fields(messages: list[Json]) -> list[Json]:
    """Remove an empty `tool_calls`, and replace missing content with an empty string."""
    return [
        {key: value for key, value in one.items() if key != "tool_calls"}
        | {"content": one.get("content") or ""}
        if one.get("role") == "assistant" and has_empty_fields(one)
        else one
        for one in messages[:-1]
    ] + messages[-1:]


def without_empty_turns(messages: list[Json]) -> list[Json]:
    """Drop empty assistant messages, and join the user messages around them for strict templates."""
    runs: list[list[Json]] = []
    dropped = False
    for at, message in enumerate(messages):
        if message.get("role") == "assistant" and is_empty(message) and at < len(messages) - 1:
            dropped = True
            continue
        if dropped and runs and runs[-1][0].get("role") == message.get("role") == "user":
            runs[-1].append(message)
        else:
            runs.append([message])
        dropped = False
    return list(map(joined, runs))


def with_a_user(messages: list[Json]) -> list[Json]:
    """Put a user message after the leading instructions, in a history that has none."""
    if not messages or "user" in pluck(messages, "role"):
        return messages
    lead = _instructions_end(messages)
    return [*messages[:lead], _BEGIN, *messages[lead:]]


def without_prefill(messages: list[Json]) -> list[Json]:
    """End a history on the user's side. Empty assistant messages are dropped, and any other is answered."""
    end = len(messages)
    while end > 1 and messages[end - 1].get("role") == "assistant" and is_empty(messages[end - 1]):
        end -= 1
    if end and messages[end - 1].get("role") == "assistant":
        return [*messages[:end], _GO_ON]
    return messages if end == len(messages) else messages[:end]


def _instructions_end(messages: list[Json]) -> int:
    return next((at for at, one in enumerate(messages) if one.get("role") not in INSTRUCTING), len(messages))


def alternating(messages: list[Json]) -> list[Json]:
    """Join consecutive messages of one role, and put an assistant message between a tool and a user."""
    out: list[Json] = []
    for role, group in groupby(messages, lambda one: one.get("role")):
        run = list(group)
        if role == "user" and out and out[-1].get("role") == "tool":
            out.append(_BRIDGE)
        out += [joined(run)] if role in ("user", "assistant") else run
    return out


def joined(messages: list[Json]) -> Json:
    """Join messages into one. Content and calls are concatenated, and other fields come from the first."""
    if len(messages) == 1:
        return messages[0]
    fields = {key: value for one in reversed(messages) for key, value in one.items() if value is not None}
    for key in ("tool_calls", "reasoning_details"):
        if items := [item for one in messages if isinstance(one.get(key), list) for item in one[key]]:
            fields[key] = items
    return fields | {"content": joined_content(one.get("content") for one in messages)}


def joined_content(contents: Iterable[Any]) -> str | list[Any]:
    """Join contents as one string, or as a list of parts if any of them is one."""
    given = [content for content in contents if content]
    if all(isinstance(content, str) for content in given):
        return "\n\n".join(given)
    return [
        part
        for content in given
        for part in (content if isinstance(content, list) else [{"type": "text", "text": content}])
    ]


def _is_blank(text: Any) -> bool:
    return isinstance(text, str) and (not text or text.isspace())


def with_instruction(messages: list[Json], text: str, *, first: bool = False) -> list[Json]:
    """Add the text to the end of the system message, or with `first` to its start."""
    if not (messages and messages[0].get("role") in INSTRUCTING):
        return [{"role": "system", "content": text}, *messages]
    own = messages[0].get("content")
    return [messages[0] | {"content": joined_content([text, own] if first else [own, text])}, *messages[1:]]


def with_question_text(messages: list[Json], text: str) -> list[Json]:
    """The text ends the last user message, where it stays the same through a loop of tool calls."""
    for at in reversed(range(len(messages))):
        if (one := messages[at]).get("role") == "user":
            extended = one | {"content": joined_content([one.get("content"), text])}
            return [*messages[:at], extended, *messages[at + 1 :]]
    return with_instruction(messages, text)


def with_standing_text(messages: list[Json], text: str) -> list[Json]:
    """The text ends the client's system message if there is one, and otherwise its question.

    A new system message would replace a template's default one, without which some models do not think.
    """
    has_system = messages and messages[0].get("role") in INSTRUCTING
    return with_instruction(messages, text) if has_system else with_question_text(messages, text)
