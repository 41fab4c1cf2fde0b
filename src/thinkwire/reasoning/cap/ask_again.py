"""Give finished thinking back as context, where the assistant's turn cannot be continued."""

from thinkwire.core.events import Json

_INTRO = "These are your notes so far. Do not think further or mention them: give your final answer now."


def with_notes(messages: list[Json], thinking: str) -> list[Json]:
    return with_user_text(messages, f"{_INTRO}\n\n{thinking.strip()}") if thinking.strip() else messages


def with_user_text(messages: list[Json], text: str) -> list[Json]:
    """The text joins the last user message, because many templates refuse two of those in a row."""
    last = messages[-1] if messages else {}
    content = last.get("content")
    if last.get("role") == "user" and isinstance(content, str):
        return [*messages[:-1], last | {"content": f"{content}\n\n{text}"}]
    if last.get("role") == "user" and isinstance(content, list):
        return [*messages[:-1], last | {"content": [*content, {"type": "text", "text": text}]}]
    return [*messages, {"role": "user", "content": text}]
