"""Content blocks as the typed parts of a chat message."""

from dataclasses import dataclass

from thinkwire.apis.fields import objects, optional, required
from thinkwire.core.errors import bad_field
from thinkwire.core.events import Json
from thinkwire.core.jsontext import dig
from thinkwire.reasoning.request.attachments import note_for

Blocks = list[tuple[Json, str]]
# These are read where they belong, in an assistant's or a user's turn, and never get here from there.
_MISPLACED = ("tool_use", "tool_result", "thinking", "redacted_thinking")


def blocks_of(holder: Json, key: str, within: str) -> Blocks:
    """Each block of a field that is a string or a list, with the prefix that names its fields."""
    content = holder.get(key)
    if isinstance(content, str):
        return [(text_part(content), within)]
    if content is not None and not isinstance(content, list):
        raise bad_field(within + key, "must be a string or a list of blocks")
    blocks = []
    for index, block in enumerate(objects(content or [], within + key)):
        blocks.append((block, at := f"{within}{key}[{index}]."))
        required(block, "type", str, at)
    return blocks


@dataclass
class PartReader:
    """Converts content blocks to chat parts.

    A `native` (Messages) upstream gets blocks that chat lacks unchanged. For any other, `adapted` records
    what was lost.
    """

    native: bool
    adapted: set[str]

    def parts(self, block: Json, at: str) -> list[Json]:
        kind = block["type"]
        if kind == "text" and len(block) == 2 and type(text := block.get("text")) is str:
            return [block] if text else []  # It is a chat part already.
        if kind in _MISPLACED:
            raise bad_field(f"{at}type", f"is {kind!r}, which cannot be used here")
        source = dig(block, "source.type") if kind in ("image", "document") else None
        # An uploaded file belongs to the client's account with its provider, and not to the gateway's.
        is_upload = source == "file" or kind == "container_upload"
        if self.native and kind not in ("text", "image") and not is_upload:
            return [block]
        if is_upload or kind not in _READERS or (kind, source) == ("document", "url"):
            self.adapted.add({"image": "images", "document": "files"}.get(kind, "unknown_content"))
            return [note_for(block)]
        if dig(block, "citations.enabled"):
            self.adapted.add("citations")
        parts = [part for part in _READERS[kind](block, at) if part.get("text") != ""]
        if parts:
            cited = self.native and kind == "text" and block.get("citations")
            parts[-1] |= cache_mark(block) | ({"citations": cited} if cited else {})
        return parts

    def inner(self, holder: Json, key: str, within: str) -> list[Json]:
        return [part for block, at in blocks_of(holder, key, within) for part in self.parts(block, at)]


def _inner_parts(holder: Json, key: str, within: str) -> list[Json]:
    return PartReader(native=False, adapted=set()).inner(holder, key, within)


def cache_mark(block: Json) -> Json:
    return {"cache_control": block["cache_control"]} if block.get("cache_control") else {}


def text_part(text: str) -> Json:
    return {"type": "text", "text": text}


def _text(block: Json, at: str) -> list[Json]:
    return [text_part(required(block, "text", str, at))]


def _data_url(block: Json, at: str) -> str:
    media_type, data = (required(block, f"source.{key}", str, at) for key in ("media_type", "data"))
    return f"data:{media_type};base64,{data}"


def _image(block: Json, at: str) -> list[Json]:
    kind = required(block, "source.type", str, at)
    if kind not in ("base64", "url"):
        raise bad_field(f"{at}source.type", 'must be "base64" or "url"')
    url = _data_url(block, at) if kind == "base64" else required(block, "source.url", str, at)
    return [{"type": "image_url", "image_url": {"url": url}}]


def _document(block: Json, at: str) -> list[Json]:
    kind = required(block, "source.type", str, at)
    title, context = (optional(block, key, str, at) or "" for key in ("title", "context"))
    if kind == "base64":
        file = {"filename": title or "document.pdf", "file_data": _data_url(block, at)}
        return [text_part(context), {"type": "file", "file": file}]
    if kind == "text":
        return [text_part(title), text_part(context), text_part(required(block, "source.data", str, at))]
    if kind == "content":
        return [
            text_part(title),
            text_part(context),
            *_inner_parts(block["source"], "content", f"{at}source."),
        ]
    raise bad_field(f"{at}source.type", 'must be "base64", "text" or "content"')


def _search_result(block: Json, at: str) -> list[Json]:
    title, source = (required(block, key, str, at) for key in ("title", "source"))
    return [text_part(f"{title} ({source})"), *_inner_parts(block, "content", at)]


def _tool_reference(block: Json, at: str) -> list[Json]:
    """Deferred tools are sent with the rest, so there is nothing to load."""
    return [text_part(f"The tool {required(block, 'tool_name', str, at)} is available.")]


def _compaction(block: Json, at: str) -> list[Json]:
    """The summary that stands for the history before it."""
    return [text_part(optional(block, "content", str, at) or "")]


_READERS = {
    "compaction": _compaction,
    "text": _text,
    "image": _image,
    "document": _document,
    "search_result": _search_result,
    "tool_reference": _tool_reference,
}
