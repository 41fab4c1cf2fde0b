"""Write earlier turns' thinking in the form that a provider wants, from whichever form the client kept."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from thinkwire.core.events import Json
from thinkwire.core.jsontext import dig, merged, nested, without
from thinkwire.profiles.dialect import Dialect
from thinkwire.profiles.format import Format
from thinkwire.reasoning.separate.splitter import Machine, Thinking

_FIELDS = ("reasoning", "reasoning_content", "reasoning_details")
# An opener counts only within this many characters of a message's start.
_START = 64


class Carried(Struct, omit_defaults=True):
    """One turn's thinking."""

    text: str = ""
    # Opaque data that must go back byte for byte: the provider's blocks, and signatures by tool-call id.
    details: list[Json] = []
    signatures: dict[str, str] = {}
    # The upstream that made them.
    origin: str = ""


def text_of(content: Any) -> str:
    """The text of a message's content, be it a string or typed parts."""
    if isinstance(content, str):
        return content
    parts = content if isinstance(content, list) else ()
    return "".join([text for part in parts if isinstance(text := dig(part, "text"), str)])


def split_parts(content: list[Any]) -> tuple[str, list[Any]]:
    """The thinking among typed parts, and the other parts."""
    thinking = "".join(text_of(part.get("thinking")) for part in content if dig(part, "type") == "thinking")
    return thinking, [part for part in content if dig(part, "type") != "thinking"]


def details_text(details: list[Any]) -> str:
    texts = (dig(detail, "text") or dig(detail, "summary") for detail in details)
    return "".join(text for text in texts if isinstance(text, str))


def is_sealed(details: list[Json]) -> bool:
    """Whether the blocks are signed or encrypted, so that they cannot be rebuilt from their text."""
    return any(detail.get("signature") or detail.get("data") for detail in details)


def verifiable(details: list[Json], dialect: Dialect) -> list[Json]:
    """The blocks that this upstream can verify. A chat upstream also gets those that name no format."""
    known = dialect.verifies + ((None, "unknown") if dialect.wire == "chat" else ())
    return [one for one in details if not dialect.verifies or one.get("format") in known]


def turns_to_repair(messages: list[Json], formats: tuple[Format, ...], *, every: bool) -> list[int]:
    """The indexes of the assistant's messages. Unless `every`, those with only plain text are left out."""
    if len(messages) < 2:
        return []
    openers = tuple(opener for format in formats for opener in format.openers)
    return [
        at
        # A last assistant message is the client's own prefill.
        for at, message in enumerate(messages[:-1])
        if message.get("role") == "assistant"
        and (
            every
            or len(message) != 2
            or type(content := message.get("content")) is not str
            or content[:_START].lstrip().startswith(openers)
        )
    ]


def take_thinking(message: Json, formats: tuple[Format, ...]) -> tuple[Json, Carried]:
    """A copy of an assistant message without its thinking, and that thinking."""
    # SDKs send back every field that they know as null, and strict providers refuse those.
    bare = {
        key: value
        for key, value in message.items()
        if key not in _FIELDS and (value is not None or key == "content")
    }
    details = message.get("reasoning_details")
    details = [one for one in details if isinstance(one, dict)] if isinstance(details, list) else []
    content, inner = message.get("content"), ""
    if isinstance(content, list):
        inner, bare["content"] = split_parts(content)
        if not inner and len(content) == 1 and (found := _inline(text_of(content), formats)):
            inner, bare["content"] = found
        elif inner and not bare["content"]:
            bare["content"] = ""
    elif isinstance(content, str) and (found := _inline(content, formats)):
        inner, bare["content"] = found
    texts = (message.get("reasoning_content"), message.get("reasoning"), inner, details_text(details))
    return bare, Carried(
        next((text for text in texts if isinstance(text, str) and text.strip()), ""), details
    )


def _inline(content: str, formats: tuple[Format, ...]) -> tuple[str, str] | None:
    start = content[:_START].lstrip()
    for format in formats:
        if start.startswith(format.openers) and not format.inline:
            machine = Machine(format, False)
            parts = machine.feed(content) + machine.finish()
            thinking = "".join(part.text for part in parts if type(part) is Thinking)
            return thinking, "".join(part.text for part in parts if type(part) is not Thinking).lstrip("\n")
    return None


def needs_stored_thinking(bare: Json, kept: Carried, dialect: Dialect) -> bool:
    """Whether the client dropped thinking or signatures that this upstream needs."""
    if dialect.signature_at:
        return not any(dig(call, dialect.signature_at) for call in calls_of(bare))
    return not (verifiable(kept.details, dialect) if "reasoning_details" in dialect.history else kept.text)


def calls_of(message: Json) -> list[Json]:
    calls = message.get("tool_calls")
    return [call for call in calls if isinstance(call, dict)] if isinstance(calls, list) else []


def put_thinking(bare: Json, carried: Carried, dialect: Dialect, format: Format, *, required: bool) -> Json:
    """Add the thinking to a bare message. If it is required and lost, a placeholder stands in."""
    if dialect.assistant_keys:
        bare = {key: value for key, value in bare.items() if key in dialect.assistant_keys}
    text = carried.text or (dialect.placeholder if required else None)
    for form in dialect.history:
        if form == "reasoning_details":
            if details := verifiable(carried.details, dialect):
                bare[form] = details
            elif text and len(dialect.history) == 1:
                bare["reasoning"] = text  # A block made up here would lack its signature.
        elif text is None:
            continue
        elif form == "inline":
            bare["content"] = _before(bare.get("content"), format.block(text))
        elif form == "part":
            part = {"type": "thinking", "thinking": [{"type": "text", "text": text}]}
            bare["content"] = [part, *_as_parts(bare.get("content"))]
        else:
            bare[form] = text
    if calls := calls_of(bare):
        if dialect.signature_at:
            bare["tool_calls"] = _signed(calls, carried.signatures, dialect)
        elif any("extra_content" in call for call in calls):
            # Gemini's signatures, which nobody else can verify.
            bare["tool_calls"] = [without(call, "extra_content") for call in calls]
    return bare


def _before(content: Any, text: str) -> Any:
    return (
        [{"type": "text", "text": text}, *content]
        if isinstance(content, list)
        else text + text_of(content).lstrip("\n")
    )


def _as_parts(content: Any) -> list[Any]:
    return content if isinstance(content, list) else [{"type": "text", "text": content}] if content else []


def _signed(calls: list[Json], signatures: Mapping[str, str], dialect: Dialect) -> list[Json]:
    found = [dig(call, dialect.signature_at) or signatures.get(str(call.get("id"))) for call in calls]
    if not any(found):
        found[0] = dialect.signature_placeholder  # Of parallel calls, only the first is signed.
    return [
        merged(call, nested(dialect.signature_at, one)) if one else call
        for call, one in zip(calls, found, strict=True)
    ]
