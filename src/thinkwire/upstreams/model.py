"""What is known of one model on one upstream, and how it is found out."""

import asyncio
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from msgspec.json import encode
from msgspec.structs import replace

from thinkwire.core.events import Json
from thinkwire.core.options import NO_PARSER, ModelOptions
from thinkwire.core.request import Request
from thinkwire.profiles.detect import detect_format
from thinkwire.profiles.dialect import Dialect
from thinkwire.profiles.format import Format
from thinkwire.profiles.formats import FORMATS
from thinkwire.profiles.template import read_template
from thinkwire.reasoning.count.vocabulary import Vocabulary
from thinkwire.reasoning.switch import Abilities
from thinkwire.upstreams.engine_routes import EngineRoutes
from thinkwire.upstreams.http.client import Client
from thinkwire.upstreams.memo import Memo
from thinkwire.upstreams.upstream import KNOWLEDGE_SECONDS

# For a model that is not known to think: only an output that starts with the tag has a block.
UNKNOWN_FORMAT = replace(FORMATS["think"], plain_markers=False)
QUESTION = [{"role": "user", "content": "Hi"}]
TEMPLATE_FIELDS = ("chat_template_kwargs", "reasoning_effort", "add_generation_prompt")


def template_input(request: Request) -> Json:
    """What of a request its prompt is rendered from."""
    keys = (*TEMPLATE_FIELDS, "tools", "continue_final_message")
    return {"messages": request.messages} | {
        key: request.fields[key] for key in keys if key in request.fields
    }


@dataclass(kw_only=True)
class Model:
    client: Client
    name: str
    dialect: Dialect
    dialect_name: str
    options: ModelOptions
    routes: EngineRoutes
    vocabulary: Vocabulary | None = None
    format: Format = UNKNOWN_FORMAT
    format_name: str | None = None
    marker_ids: dict[str, list[int]] = field(default_factory=dict)
    # The closers that are one token.
    closer_ids: set[int] = field(default_factory=set)
    # The model was not trained to reason, and is led through a block in two requests.
    stand_in: bool = False

    # None is unknown. Replies correct these.
    thinks: bool | None = None
    engine_splits: bool | None = None
    # Fields that thinkwire added to a request and the upstream refused.
    refused: set[str] = field(default_factory=set)
    # What `upstreams.abilities` has worked out, by what it depends on.
    abilities: dict[Hashable, Abilities] = field(default_factory=dict, init=False)

    _prompts: Memo[str | None] = field(default_factory=lambda: Memo(KNOWLEDGE_SECONDS, 32))

    async def inspect(self, find_format: Callable[[str], Format]) -> None:
        """Settle the format, from the user's word, the name or the template, and the ids of its markers."""
        parser = self.options.reasoning_parser if self.split else None
        template, thinks = await asyncio.gather(self.routes.template(), self.routes.thinks())
        if template is None:
            template = await self.prompt({})
        self.format_name = parser or self.dialect.format or detect_format(self.name, template)
        if self.format_name:
            self.format = read_template(find_format(self.format_name), template)
        markers = self.format.openers + self.format.closers + self.format.tool_markers
        found = await asyncio.gather(*map(self.tokenize, markers))
        self.marker_ids = {marker: ids for marker, ids in zip(markers, found, strict=True) if ids}
        closers = (self.marker_ids.get(closer, ()) for closer in self.format.closers)
        self.closer_ids = {ids[0] for ids in closers if len(ids) == 1}
        if self.dialect.thinking != "unknown":
            self.thinks = self.dialect.thinking != "never"
        elif thinks or self.format_name:
            self.thinks = True
        elif thinks is False or (template is not None and not self.closer_ids):
            self.thinks = False
        if thinks is False:
            # The engine then neither splits the thinking nor takes a switch, whatever the model can do.
            self.dialect = replace(self.dialect, splits=False, on=False, off=False, effort_field="")

    @property
    def full_name(self) -> str:
        return f"{self.client.name}/{self.name}"

    @property
    def split(self) -> bool:
        """False leaves `content` as it is, whatever it holds."""
        return self.options.reasoning_parser != NO_PARSER

    async def tokenize(self, text: str) -> list[int] | None:
        if self.vocabulary:
            return await asyncio.to_thread(self.vocabulary.encode, text)
        return await self.routes.tokenize(text)

    def prefill(self, request: Request) -> Json | None:
        """The last message, if it is the assistant's and the upstream will go on from it."""
        if not request.messages or request.messages[-1].get("role") != "assistant":
            return None
        continued = request.fields.get("continue_final_message", self.dialect.continues_by_default)
        return request.messages[-1] if continued else None

    async def prompt_opens(self, request: Request) -> bool | None:
        """Whether this request's prompt ends inside a block, if that can be known."""
        if request.continuation or request.opener:
            return request.continuation is None
        if (last := self.prefill(request)) and isinstance(last.get("content"), str):
            return self.format.opened_by(last["content"])
        if self.options.opened is not None:
            return self.options.opened and (
                request.control.enabled is not False or self.format.switch is None
            )
        if self.format_name is None:
            return False
        prompt = await self.prompt(
            {key: request.fields[key] for key in TEMPLATE_FIELDS if key in request.fields}
        )
        return None if prompt is None else self.format.opened_by(prompt)

    async def prompt_size(self, request: Request) -> int | None:
        return await self.routes.prompt_size(template_input(request))

    async def prompt(self, fields: Json) -> str | None:
        """A short question as the template renders it with these request fields."""
        if self.dialect.render is None:
            return None
        return await self._prompts.get(
            encode(fields), lambda: self.routes.render({"messages": QUESTION} | fields)
        )
