"""Keep a request from making the embedded engine fetch anything."""

from thinkwire.core.errors import bad_field
from thinkwire.core.events import Json


def refuse_links(messages: list[Json]) -> None:
    """llama.cpp fetches a part's `url` or `data` if it is a link. Base64 has no colon."""
    for message in messages:
        content = message.get("content")
        for part in content if isinstance(content, list) else ():
            kind = part.get("type") if isinstance(part, dict) else None
            if not isinstance(kind, str) or kind == "text":
                continue
            held = part.get(kind)
            for source in (held.get("url"), held.get("data")) if isinstance(held, dict) else (held,):
                if isinstance(source, str) and _is_link(source):
                    raise bad_field("messages", "has a link, and the embedded engine downloads nothing")


def _is_link(source: str) -> bool:
    return not source.startswith("data:") and (":" in source or "." in source)
