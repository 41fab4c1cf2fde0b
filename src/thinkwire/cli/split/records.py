"""Find the model's text in a saved record, and put its thinking beside its answer."""

from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from thinkwire._library import Parts, split_in_format
from thinkwire.core.errors import ThinkwireError
from thinkwire.profiles.format import Format
from thinkwire.reasoning.tool_calls.parser import CallParser
from thinkwire.reasoning.tool_calls.rules import Rules

# Where data sets and engines' own APIs keep a reply's text.
TEXT_FIELDS = ("content", "text", "completion", "response", "output", "generated_text", "generation")
# Where they keep a whole reply: batch output has `response.body`, and Ollama has `message`.
_WRAPPERS = ("choices", "messages", "response", "body", "message")
_THINKING_FIELDS = ("reasoning", "reasoning_content", "thinking")
_MODEL_ROLES = ("assistant", "model", "gpt", "ai")
_OTHER_ROLES = ("user", "system", "developer", "tool", "function", "human", "ipython")
_FINISHED = ("stop", "tool_calls")

Record = dict[str, Any]


def looks_like_reply(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and looks_like_reply(value[0])
    return isinstance(value, dict) and any(key in value for key in (*_WRAPPERS, *TEXT_FIELDS))


@dataclass(frozen=True)
class RecordSplitter:
    """Splits records without modifying them. A record that needs no change comes back equal."""

    format: Format
    opened: bool | None
    rules: Rules | None
    field: str | None
    count: Callable[[str], int] | None = None

    def text(self, text: str) -> Record:
        thinking, answer = parts = split_in_format(text, self.format, self.opened, self.rules)
        return {"reasoning": thinking, "content": answer, **self._counted(thinking), **_calls(parts, text)}

    def record(self, value: Any) -> Any:
        if self.field is None or not isinstance(value, dict):
            return self._value(value, finished=False)
        if self.field not in value:
            raise ThinkwireError(f"There is no field `{self.field}`. {_fields_of(value)}")
        if isinstance(value[self.field], str | None):
            return self._field(value, self.field, finished=False)
        return {**value, self.field: self._value(value[self.field], finished=False)}

    def _value(self, value: Any, finished: bool) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list):
            return [self._value(item, finished) for item in value]
        if not isinstance(value, dict):
            raise ThinkwireError("A reply is an object or a string, and this is neither.")
        finished = finished or value.get("finish_reason") in _FINISHED
        if "role" in value and "message" not in value:
            return self._field(value, "content", finished) if _is_model_role(value["role"]) else value
        # A record may have both the conversation and the reply to it.
        if wrappers := [key for key in _WRAPPERS if _holds_records(value.get(key))]:
            inner = {key: self._value(value[key], finished or key == "messages") for key in wrappers}
            if value.get("finish_reason") == "stop" and _has_calls(inner) and not _has_calls(value):
                inner["finish_reason"] = "tool_calls"
            value = value | inner
        fields = [key for key in TEXT_FIELDS if isinstance(value.get(key), str)]
        if len(fields) > 1:
            raise ThinkwireError(f"The reply could be in {' or '.join(fields)}. Name one with --field.")
        if fields:
            return self._field(value, fields[0], finished)
        if wrappers or value.get("error") or _is_split(value):
            return value
        if "delta" in value:
            raise ThinkwireError("This is one chunk of a stream, not a whole reply.")
        if any(key in value and value[key] is None for key in TEXT_FIELDS):
            return value
        raise ThinkwireError(f"No reply was found. {_fields_of(value)} Name the reply's with --field.")

    def _field(self, record: Record, key: str, finished: bool) -> Record:
        text = record.get(key)
        rules = None if record.get("tool_calls") else self.rules
        if _is_split(record):
            if isinstance(text, str) and (found := _as_answer(text, rules)).tool_calls:
                return record | _answer(record, key, found.content) | _calls(found, text)
            return record
        parts = text if isinstance(text, list) else None
        text_index = _text_part(parts) if parts else None
        if parts and text_index is not None:
            text = parts[text_index].get("text")
        if not isinstance(text, str):
            return record
        thinking, answer = found = self._split(text, finished, rules)
        if thinking is None and (answer or "") == text:
            return record
        changes = _answer(record, key, answer)
        if parts:
            changes[key] = [
                {**part, "text": answer or ""} if index == text_index else part
                for index, part in enumerate(parts)
            ]
        if thinking is not None:
            names = ("reasoning", "reasoning_content") if "role" in record else ("reasoning",)
            if taken := [name for name in names if record.get(name)]:
                raise ThinkwireError(f"The field `{taken[0]}` holds something else, which would be lost.")
            changes |= dict.fromkeys(names, thinking) | self._counted(thinking)
        return record | changes | _calls(found, text)

    def _split(self, text: str, finished: bool, rules: Rules | None) -> Parts:
        parts = split_in_format(text, self.format, self.opened)
        # A reply that ended by itself and has no marker is an answer, whatever the format's default.
        if finished and self.opened is None and parts.reasoning == text:
            return _as_answer(text, rules)
        return split_in_format(text, self.format, self.opened, rules) if rules else parts

    def _counted(self, thinking: str | None) -> Record:
        return {"reasoning_tokens": self.count(thinking) if thinking else 0} if self.count else {}


def _as_answer(text: str, rules: Rules | None) -> Parts:
    """Find the calls in a text that has no thinking."""
    if rules is None:
        return Parts(None, text)
    parser = CallParser(rules)
    answer, tail = parser.feed(text), parser.finish()
    parts = Parts(None, answer + tail.text + tail.leftover or None)
    parts.tool_calls = tuple(tail.calls)
    return parts


def _answer(record: Record, key: str, answer: str | None) -> Record:
    return {key: answer if "role" in record else answer or ""}  # Only a message's content may be null.


def _calls(parts: Parts, text: str) -> Record:
    """The calls in chat's shape. A missing id is derived from the text, so that runs are repeatable."""
    if not parts.tool_calls:
        return {}
    digest = sha256(text.encode(errors="replace")).hexdigest()[:16]
    return {
        "tool_calls": [
            {
                "id": call.id or f"call_{digest}_{index}",
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
            }
            for index, call in enumerate(parts.tool_calls)
        ]
    }


def _has_calls(choice: Record) -> bool:
    return isinstance(message := choice.get("message"), dict) and bool(message.get("tool_calls"))


def _is_model_role(role: Any) -> bool:
    name = str(role).strip().lower()
    if name not in _MODEL_ROLES + _OTHER_ROLES:
        raise ThinkwireError(f"The role {role!r} is unknown. A model's is `assistant`.")
    return name in _MODEL_ROLES


def _holds_records(value: Any) -> bool:
    """False for the `choices` of a multiple-choice question, which are strings."""
    return all(isinstance(item, dict) for item in (value if isinstance(value, list) else [value]))


def _is_split(record: Record) -> bool:
    return any(isinstance(record.get(name), str) and record[name] for name in _THINKING_FIELDS)


def _text_part(parts: list[Any]) -> int | None:
    """Where the text is in a content of typed parts, unless the thinking has a part of its own."""
    kinds = [part.get("type") if isinstance(part, dict) else None for part in parts]
    if "thinking" in kinds or "reasoning" in kinds or "text" not in kinds:
        return None
    if kinds.count("text") > 1:
        raise ThinkwireError("A message has several text parts. Join them into one.")
    return kinds.index("text")


def _fields_of(record: Record) -> str:
    return f"The fields are {', '.join(list(record)[:12])}." if record else "The record is empty."
