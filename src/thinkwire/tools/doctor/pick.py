"""Pick the model to examine on an upstream, where the user has named none."""

import re

from thinkwire.core.errors import ApiError
from thinkwire.profiles.detect import detect_format
from thinkwire.profiles.dialect_table import DialectTable
from thinkwire.upstreams.engine_routes import EngineRoutes
from thinkwire.upstreams.upstream import Upstream

# A model list does not give a model's purpose or price, so both are guessed from its name.
_NOT_CHAT = re.compile(
    r"embed|rerank|guard|moderation|whisper|transcri|realtime|audio|image|dall-e|sora|\b(tts|asr|ocr|bge|veo)\b"
)
_EXPENSIVE = re.compile(r"\b(pro|max|opus|ultra|codex|research|search|agent)\b")
_CHEAP = re.compile(r"\b(mini|nano|flash|lite|small|air|haiku)\b")
_MAX_LOOKUPS = 20


async def pick_model(upstream: Upstream, dialects: DialectTable, default: str) -> str:
    """The default model if it is there, or else a chat model, if possible one that thinks and is cheap."""
    if default.startswith(f"{upstream.name}/"):
        return default.partition("/")[2]
    listed: list[str] = [entry["id"] for entry in await upstream.models()]
    if default in listed:
        return default
    names = [name for name in listed if not _NOT_CHAT.search(name.lower())]
    if not names:
        raise ApiError(404, f"The upstream {upstream.name!r} lists no chat model.")
    kind, confirmed, _ = await upstream.identity()
    thinks = {
        name: await EngineRoutes(upstream.client, dialects.get(kind), name).thinks()
        for name in (names[:_MAX_LOOKUPS] if confirmed else ())
    }

    def rank(name: str) -> tuple[bool, ...]:
        thinking = dialects.get(kind, name).thinking
        known = thinking != "unknown" or bool(thinks.get(name) or detect_format(name))
        expensive, cheap = (bool(words.search(name.lower())) for words in (_EXPENSIVE, _CHEAP))
        return thinking != "never", known, not expensive, thinking in ("on", "off"), cheap

    return max(names, key=rank)
