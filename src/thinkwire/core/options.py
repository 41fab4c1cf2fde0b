"""What a user can set for a model: at the top of the config file, on an upstream, or under a pattern."""

from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import Meta, Struct

from thinkwire.core.request import Effort

Seconds = Annotated[float, Meta(gt=0)]
Positive = Annotated[int, Meta(gt=0)]
Count = Annotated[int, Meta(ge=0)]
ThinkingAs = Literal["both", "reasoning", "reasoning_content", "inline"]
# As a `reasoning_parser`, it leaves `content` as it is.
NO_PARSER = "none"
PRICED_TOKENS = 1_000_000


class Section(Struct, kw_only=True, forbid_unknown_fields=True):
    """A table of the config file."""


class Price(Section, kw_only=True):
    """Prices per million tokens."""

    input: Annotated[float, Meta(ge=0)] = 0
    output: Annotated[float, Meta(ge=0)] = 0
    cached_input: Annotated[float, Meta(ge=0)] | None = None
    # Cache writes with the default and the one-hour TTL. They default to 1.25 and 2 times `input`.
    cache_write: Annotated[float, Meta(ge=0)] | None = None
    cache_write_1h: Annotated[float, Meta(ge=0)] | None = None

    def cache_surcharge(self, written: int, written_1h: int) -> float:
        """What cache writes cost beyond `input`. `written` includes the one-hour tokens."""
        short = self.input * 1.25 if self.cache_write is None else self.cache_write
        long = self.input * 2 if self.cache_write_1h is None else self.cache_write_1h
        return (short - self.input) * written + (long - short) * written_1h

    def of(self, prompt: int, completion: int, cached: int = 0) -> float:
        saved = 0 if self.cached_input is None else (self.input - self.cached_input) * cached
        return (self.input * prompt - saved + self.output * completion) / PRICED_TOKENS


class Sampling(Section, kw_only=True):
    """Default fields of a request, by whether the model will think."""

    thinking: dict[str, int | float] = {}
    non_thinking: dict[str, int | float] = {}

    def __post_init__(self) -> None:
        refuse_as_defaults(self.thinking | self.non_thinking)


def refuse_as_defaults(fields: Iterable[str]) -> None:
    """Reject defaults for fields that change the reply's shape, which the client would not expect."""
    for name in ("model", "messages", "stream", "stream_options", "n"):
        if name in fields:
            raise ValueError(f"Only the client can set `{name}`")


class ModelOptions(Section, kw_only=True):
    """Options of a model. None means unset, so that the enclosing table's value applies."""

    reasoning_parser: str | None = None
    tokenizer: str | None = None
    opened: bool | None = None
    open_block: bool | None = None
    thinking_as: ThinkingAs | None = None
    strict: bool | None = None
    repair: bool | None = None
    keep_thinking: bool | None = None
    budget: Count | None = None
    max_budget: Count | None = None
    effort_budgets: dict[Effort, Positive] | None = None
    max_seconds: Seconds | None = None
    answer_reserve: Count | None = None
    break_loops: bool | None = None
    early_stop: bool | None = None
    early_stop_holdout: Annotated[float, Meta(ge=0, le=1)] | None = None
    closing_phrase: str | None = None
    think_before_schema: bool | None = None
    sampling: Sampling | None = None
    context_window: Positive | None = None
    fallbacks: tuple[str, ...] | None = None
    context_window_fallbacks: tuple[str, ...] | None = None
    price: Price | None = None
    keep_text: bool | None = None
