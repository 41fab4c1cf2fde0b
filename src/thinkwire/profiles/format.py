"""Describe how one family of models marks its thinking."""

import re
from functools import lru_cache
from typing import Literal

import msgspec

MAX_SUFFIX = 32
SUFFIX_CHARACTER = r"[^\s<>]"

# What chat templates put between turns. An opener that one of these follows is in an earlier message.
_TURN_MARKER = re.compile(
    r"<[|｜][^<>\s]{1,40}>|\[/INST\]|\[e~\[|\nAssistant:"
    r"|<(?:/s|/?user|/?assistant|(?:start|end)_of_turn|turn\||seed:[be]os|SPECIAL_\d+)>"
)
_ENDS_MID_SENTENCE = re.compile(r"(?:\w |[`'\"])\Z")


class Headers(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """For an output that is a series of messages: the header that says what each one is."""

    starts: tuple[str, ...]
    ends: tuple[str, ...]
    # Regular expressions, searched in a whole header. A header that matches neither starts an answer.
    tool: str
    thinking: str

    def __post_init__(self) -> None:
        _check_markers("starts", self.starts, required=True)
        _check_markers("ends", self.ends, required=True)
        for pattern in (self.tool, self.thinking):
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None


class Format(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One row of the table of formats. docs/reference/formats.md explains each field."""

    # The first opener and the first closer are the ones that thinkwire writes.
    openers: tuple[str, ...]
    closers: tuple[str, ...]
    tool_markers: tuple[str, ...] = ()
    # These end the thinking without a closer, and are then read as a wrapper or a header.
    enders: tuple[str, ...] = ()
    answer_openers: tuple[str, ...] = ()
    answer_closers: tuple[str, ...] = ()
    headers: Headers | None = None
    # The start and end of a tool call that only interrupts the thinking.
    pause: tuple[str, str] | None = None

    opens: Literal["prompt", "model", "either"] = "model"
    # What to assume for "either" when the prompt is unknown.
    usually_opened: bool = False
    # With thinking on, the prompt opens the block after a tool result, whatever `opens` says.
    opened_after_tool: bool = False
    switch: str | None = None
    switch_on: bool | int | str = True
    switch_off: bool | int | str = False
    thinks_by_default: bool = True
    # The model opens its block only if the default system prompt says to, and a request can replace that.
    needs_opener: bool = False
    # False if the template never asks for thinking when tools are offered. A rendered prompt outranks this.
    thinks_with_tools: bool = True

    special_tokens: bool = False
    # The name of the format that the output has once an engine has dropped those tokens.
    when_stripped: str = ""
    plain_markers: bool = False
    inline: bool = False
    paired: bool = False
    suffixed: bool = False
    reopens: bool = False
    drops_stray_closer: bool = False

    # What the model writes around its markers.
    before_opener: str = ""
    after_opener: str = ""
    before_closer: str = ""
    after_closer: str = ""

    def __post_init__(self) -> None:
        for name in ("openers", "closers"):
            _check_markers(name, getattr(self, name), required=True)
        for name in ("tool_markers", "enders", "answer_openers", "answer_closers", "pause"):
            _check_markers(name, getattr(self, name) or ())
        if self.paired and len(self.openers) != len(self.closers):
            raise ValueError("`paired` needs as many closers as openers")

    def default_opened(self, thinking: bool | None = None) -> bool:
        """Whether to assume that the prompt opened the block, given only the request's switch."""
        if thinking is None or self.switch is None:
            thinking = self.thinks_by_default
        return thinking and (self.opens == "prompt" or (self.opens == "either" and self.usually_opened))

    def opened_by(self, prompt: str) -> bool:
        """Whether a rendered prompt, or an assistant prefill, ends inside an open block."""
        ends = self.closers + self.tool_markers + self.enders
        turn = 0
        opened = False
        for marker in re.finditer(f"({self.pattern(self.openers)})|{self.pattern(ends)}", prompt):
            start = marker.start()
            if not marker[1]:
                opened = False
            elif not _ENDS_MID_SENTENCE.search(prompt, max(start - 2, 0), start):
                opened, turn = True, marker.end()
        return opened and not _TURN_MARKER.search(prompt, turn)

    @property
    def closing(self) -> str:
        """What the model writes between its thinking and its answer."""
        return self.before_closer + self.closers[0] + self.after_closer

    def block(self, thinking: str, *, closed: bool = True) -> str:
        """`thinking` as the model would have written it, up to the answer if `closed`."""
        text = self.before_opener + self.openers[0] + self.after_opener
        text += thinking.removeprefix(self.after_opener)
        if not closed:
            return text
        return (text.removesuffix(self.before_closer) if thinking.strip() else text) + self.closing

    def pattern(self, markers: tuple[str, ...]) -> str:
        """A regular expression, without groups, for any of `markers`; the longest wins."""
        return _pattern(self, markers)

    def takes_suffix(self, marker: str) -> bool:
        """Whether a checkpoint may write `marker` as in `<think:6124c78e>`."""
        return self.suffixed and marker.endswith(">")


@lru_cache(1024)
def _pattern(format: Format, markers: tuple[str, ...]) -> str:
    return "|".join(
        f"{re.escape(marker[:-1])}(?::{SUFFIX_CHARACTER}{{1,{MAX_SUFFIX}}})?>"
        if format.takes_suffix(marker)
        else re.escape(marker)
        for marker in sorted(markers, key=len, reverse=True)
    )


def _check_markers(name: str, markers: tuple[str, ...], *, required: bool = False) -> None:
    if required and not markers:
        raise ValueError(f"`{name}` needs at least one marker")
    if not all(marker.strip() for marker in markers):
        raise ValueError(f"`{name}` has a marker that is empty or only whitespace")
