"""Choose the context size that Ollama runs a model with. Ollama reloads the model whenever that changes."""

import re
import time
from contextlib import suppress

from msgspec import json
from msgspec.structs import replace

from thinkwire.core.errors import ApiError, Failure, bad_field
from thinkwire.core.events import Json
from thinkwire.core.jsontext import dig
from thinkwire.core.request import Request
from thinkwire.profiles.dialect import Dialect, Route
from thinkwire.reasoning.carry.history import text_of
from thinkwire.upstreams.engine_routes import ask_route
from thinkwire.upstreams.http.client import Client
from thinkwire.upstreams.ollama.encode import PATH, SAMPLERS, native_body

# The size doubles from the first of these to the second, which is what Ollama advises for coding agents.
# Its memory cannot be seen from here, so more has to be asked for.
_FIRST_SIZE, _DEFAULT_WINDOW = 16_384, 65_536
# Ollama's own smallest default. With too little memory for that, the context is not the trouble.
_MIN_SIZE = 4096
# The room for a reply that has no `max_tokens`, and the most that is kept for one that has.
_REPLY_TOKENS, _MAX_REPLY_TOKENS = 8192, 32_768
_BYTES_PER_TOKEN = 3
# Ollama unloads a model that has been idle for this long, by default.
_IDLE_SECONDS = 300
_MODELFILE_SIZE = re.compile(r"^num_ctx +(\d+)$", re.MULTILINE)


class Runner:
    """One model on one Ollama. `fixed` is always the model's `context_window` option, if it has one."""

    def __init__(self, client: Client, name: str, default_tag: str) -> None:
        self._client, self._name, self._default_tag = client, name, default_tag
        self.trained = self._modelfile = 0
        # A cloud model's context is not Ollama's to set.
        self.is_remote = False
        # Until the model falls idle: the size in use, and the most that the memory has been found to hold.
        self._size, self._ceiling, self._used_at = 0, 0, 0.0

    async def inspect(self) -> bool:
        """Read the model's sizes. False if Ollama's own API does not answer, as behind some proxies."""
        if not isinstance(dig(await self._loaded_models(), "models"), list):
            return False
        shown = await ask_route(self._client, "/api/show", {"model": self._name})
        info = dig(shown, "model_info")
        info = info if isinstance(info, dict) else {}
        trained = info.get(f"{info.get('general.architecture')}.context_length")
        found = _MODELFILE_SIZE.search(str(dig(shown, "parameters")))
        self.trained, self._modelfile = trained if type(trained) is int else 0, int(found[1]) if found else 0
        self.is_remote = bool(dig(shown, "remote_host")) or self._name.endswith((":cloud", "-cloud"))
        return True

    @property
    def window(self) -> int:
        """The size that the context can grow to."""
        if self.is_remote:
            return self.trained
        return _least(max(_DEFAULT_WINDOW, self._modelfile), self.trained, self._ceiling)

    async def size_for(self, request: Request, fixed: int | None) -> int:
        """The size that is asked for, or else one that holds the request and is no less than the current."""
        if asked := fixed or _num_ctx(request):
            size = _least(asked, self.trained)
        else:
            size = await self._current_size()
            needed = self._needed(request.messages, request.fields.get("tools"), request.max_tokens)
            size = size if needed <= size else max(size, self._next_size(needed))
        self._size, self._used_at = size, time.monotonic()
        return size

    async def lookup_body(self, fixed: int | None, chat: Json) -> Json:
        """The body that renders or counts a prompt. That loads the model, but never reloads it."""
        size = _least(fixed, self.trained) if fixed else await self._current_size()
        size = size or self._next_size(self._needed(chat["messages"], chat.get("tools"), None))
        return native_body(chat, size)

    def resize(self, request: Request, fixed: int | None, size: int, failure: Failure) -> bool:
        """Take note of a call that failed at this size. Whether another size may now succeed."""
        may_change = not (fixed or _num_ctx(request))
        if failure.out_of_memory:
            may_change &= size > _MIN_SIZE
            self._size, self._ceiling = 0, max(size // 2, _MIN_SIZE) if may_change else 0
            return may_change
        if failure.kind == "context_overflow" and may_change and size < self.window:
            self._size = max(self._size, self._next_size(size + 1))
            return True
        return False

    def _needed(self, messages: list[Json], tools: object, max_tokens: int | None) -> int:
        """An estimate. If it is too low, as for images, Ollama refuses the call and `resize` follows."""
        texts = [(text_of(one.get("content")), one.get("tool_calls", "")) for one in messages]
        reply = min(max_tokens or _least(_REPLY_TOKENS, self._modelfile // 2), _MAX_REPLY_TOKENS)
        return len(json.encode([texts, tools])) // _BYTES_PER_TOKEN + reply

    def _next_size(self, needed: int) -> int:
        doubled = max(_FIRST_SIZE, 1 << (needed - 1).bit_length())
        return min(self._modelfile if needed <= self._modelfile else doubled, self.window)

    async def _current_size(self) -> int:
        """Another worker or client may have loaded the model. During a reload it is not listed."""
        names = self._name.lower(), self._name.lower() + self._default_tag
        loaded = 0
        with suppress(ApiError):
            for entry in dig(await self._loaded_models(), "models") or ():
                if (
                    str(dig(entry, "name")).lower() in names
                    and type(size := entry.get("context_length")) is int
                ):
                    loaded = size
        if not loaded and time.monotonic() - self._used_at > _IDLE_SECONDS:
            self._size = self._ceiling = 0
        return max(self._size, min(loaded, self._ceiling or loaded))

    async def _loaded_models(self) -> object:
        return await ask_route(self._client, "/api/ps")


def native_dialect(dialect: Dialect, fixed: int | None) -> Dialect:
    """What changes in the dialect when the calls go to Ollama's own API."""
    options = SAMPLERS if fixed else (*SAMPLERS, "num_ctx")
    return replace(
        dialect,
        samplers={name: name for name in options},
        render=dialect.render and replace(dialect.render, path=PATH),
        prompt_size=Route(path=PATH, read="prompt_eval_count", body={"max_tokens": 1}),
    )


def _num_ctx(request: Request) -> int | None:
    """Clients of the OpenAI API send it in either place."""
    size = request.fields.get("num_ctx") or dig(request.fields, "options.num_ctx")
    if size is not None and (type(size) is not int or not 0 <= size < 2**31):
        raise bad_field("num_ctx", "must be a number of tokens")
    return size


def _least(*sizes: int) -> int:
    """The smallest of the sizes that are known, which those of 0 are not."""
    return min(filter(None, sizes))
