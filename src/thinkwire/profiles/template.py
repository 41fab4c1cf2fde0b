"""Read what a chat template shows of its model's format: the switch, the opener and the whitespace."""

import re

from msgspec import Struct
from msgspec.structs import replace

from thinkwire.profiles.format import Format
from thinkwire.profiles.jinja import ELSE, END, IF, VALUE, Outline

_GO_ACTION = re.compile(r"\{\{-?\s*+(?:[.$]|/\*|(?:if|range|end)\b)")
_GO_SWITCH = re.compile(r"\.Think\b")
_GO_COMMENT = re.compile(r"\{\{-?\s*+/\*.*?(?:\*/|\Z)", re.DOTALL)


class Switch(Struct, frozen=True):
    """A variable that turns thinking on and off."""

    name: str
    on: bool | int | str = True
    off: bool | int | str = False


# If a template reads several of these, the first wins. A string value must appear in the template.
_SWITCHES = (
    Switch("enable_thinking"),
    Switch("thinking"),
    Switch("reasoning"),
    Switch("thinking_mode", "enabled", "disabled"),
    Switch("thinking_mode", "thinking", "chat"),
    Switch("thinking_mode", "on", "off"),
    Switch("reasoning_effort", "high", "no_think"),
    Switch("reasoning_effort", "high", "none"),
    Switch("thinking_budget", -1, 0),
)

# How templates say what an unset switch means. X is its name, and V the value that it then has.
_SETS_DEFAULT = (
    r"^if (?:not X is defined|X is (?:not defined|undefined))(?: or X is none)?\nset X ?= ?V$",
    r"\bX ?\| ?default\(V[,)]",
    r"\bX if X is defined else V",
)
_ON_UNLESS_OFF = r"\bX is defined and not X\b|\bX (?:is|==) false|\bX is (?:not defined|undefined) or X\b"
_OFF_UNLESS_ON = r"\bX is defined and X(?:$|\)| and )|\bX (?:is|==) true"
_REFUSES_OFF = r"^if X is defined and X is false\nraise_exception"


class Template:
    """A chat template's source, in Jinja or in Ollama's Go, or a prompt that it rendered."""

    def __init__(self, text: str) -> None:
        self.is_go = "{%" not in text and bool(_GO_ACTION.search(text))
        self.jinja = Outline(text) if not self.is_go and ("{%" in text or "{{" in text) else None
        # Without comments, and with literals as they are printed.
        self.text = _GO_COMMENT.sub("", text) if self.is_go else text
        if self.jinja:
            self.text = "\n".join([self.jinja.printed, *self.jinja.assigned, self.jinja.code])
        self.is_prompt = not (self.is_go or self.jinja)

    def opens(self, format: Format) -> bool:
        """Whether this prompt ends inside a block, or this source can make one that does."""
        return self._after_opener(format) is not None

    def contradicts(self, format: Format) -> bool:
        """Whether a model of that format cannot have this generation prompt, whatever its switch says."""
        if (space := self._after_opener(format)) is not None:
            return not format.default_opened(True) or space not in ("", format.after_opener)
        if format.opens == "prompt":
            return not (self.is_prompt and format.switch)
        # If the model writes `before_opener` itself, the prompt cannot already end with it.
        prompt = self.jinja.generation_prompt.rstrip(END) if self.jinja else self.text
        return bool(format.before_opener) and prompt.endswith(format.before_opener)

    def is_default_for(self, format: Format) -> bool:
        """Whether this generation prompt is the format's default, with no switch set."""
        if self.is_go:
            return not self.opens(format) or bool(format.switch) == bool(_GO_SWITCH.search(self.text))
        if self.jinja:
            return True
        closed = self.text.rstrip().endswith(format.closers)
        return format.default_opened() == self.opens(format) and format.thinks_by_default != closed

    def adjust(self, format: Format) -> Format:
        """See `read_template`."""
        openers = re.findall(format.pattern(format.openers), self.text)
        if openers and (format.suffixed or (self.is_prompt and format.opened_by(self.text))):
            format = _with_opener(format, openers[-1])
        return _with_whitespace(self._with_switch(format), self.jinja) if self.jinja else format

    def _after_opener(self, format: Format) -> str | None:
        """The whitespace that ends a generation prompt which opens a block."""
        opener = f"(?:{format.pattern(format.openers)})"
        if self.is_go:
            return "" if re.search(rf"{opener}\s*+\{{\{{-?\s*+(?:if|else|end)\b", self.text) else None
        if self.jinja:
            found = re.search(rf"{opener}(\s*+)(?:[{IF}{ELSE}{END}]|\Z)", self.jinja.generation_prompt)
            return found[1] if found else None
        return self.text[len(self.text.rstrip()) :] if format.opened_by(self.text) else None

    def _with_switch(self, format: Format) -> Format:
        own = [Switch(format.switch, format.switch_on, format.switch_off)] if format.switch else []
        switch = next(filter(self._reads, [*own, *_SWITCHES]), None)
        if switch is None:
            # A template with no markers, such as an engine's fallback, is not the model's own.
            if not own or not re.search(format.pattern(format.openers + format.closers), self.text):
                return format
            return replace(format, switch=None, switch_on=True, switch_off=False, thinks_by_default=True)
        default = self._default(switch)
        return replace(
            format,
            switch=switch.name,
            switch_on=switch.on,
            switch_off=switch.off,
            thinks_by_default=format.thinks_by_default if default is None else default,
        )

    def _default(self, switch: Switch) -> bool | None:
        """Whether the template thinks when `switch` is unset, or None if no known idiom shows it."""
        for pattern in _SETS_DEFAULT:
            if found := self._search(pattern.replace("V", r"['\"]?(-?\w+)['\"]?"), switch):
                return found[1].lower() != str(switch.off).lower()
        on, off = (bool(self._search(pattern, switch)) for pattern in (_ON_UNLESS_OFF, _OFF_UNLESS_ON))
        if on != off:
            return on
        only_tested = switch.on is True and not self._search(r"\bX (?:is|==|!=|\|)|^set X\b", switch)
        return False if only_tested else None

    def _reads(self, switch: Switch) -> bool:
        if not self.jinja or not self.jinja.reads(switch.name) or self._search(_REFUSES_OFF, switch):
            return False
        if not isinstance(switch.off, str):
            return True
        # Other variables can have the same word for a value, as `tool_choice` has "none".
        off = rf"['\"]{re.escape(switch.off)}['\"]"
        return bool(self._search(rf"^(?=.*(?:\bX\b|effort)).*{off}", switch))

    def _search(self, pattern: str, switch: Switch) -> re.Match[str] | None:
        code = self.jinja.code if self.jinja else ""
        return re.search(pattern.replace("X", re.escape(switch.name)), code, re.MULTILINE | re.IGNORECASE)


def read_template(format: Format, template: str | None) -> Format:
    """Adjust `format` to one checkpoint's template, keeping whatever the template does not show.

    Jinja source gives the switch with its values and default, and the whitespace around the markers. A
    rendered prompt gives the spelling of the markers. Ollama's Go templates give nothing: they take no
    arguments, and their whitespace is often not the model's.
    """
    return Template(template or "").adjust(format)


def _with_opener(format: Format, opener: str) -> Format:
    """The format that writes `opener`, and the closer that belongs to it."""
    if format.paired and opener in format.openers:
        first = format.openers.index(opener)
        openers, closers = (
            (markers[first], *markers[:first], *markers[first + 1 :])
            for markers in (format.openers, format.closers)
        )
    elif format.suffixed and opener.startswith(stem := format.openers[-1][:-1]):
        # The last marker is the one without a suffix.
        suffix = opener.removeprefix(stem)
        openers, closers = (
            tuple(dict.fromkeys([markers[-1][:-1] + suffix, markers[-1]]))
            for markers in (format.openers, format.closers)
        )
    else:
        return format
    return replace(format, openers=openers, closers=closers)


def _with_whitespace(format: Format, outline: Outline) -> Format:
    """Read the whitespace from how the template writes an earlier turn's thinking, or an empty block."""
    opener, closer = re.escape(format.openers[0]), re.escape(format.closers[0])
    filled = rf"{opener}(\s*+){IF}*+{VALUE}{END}*+(\s*+){closer}"
    for pattern in (filled, rf"{opener}(\n)(\n){closer}"):
        blocks = [
            (found[1], found[2], _space_before_answer(text, found.end()))
            for text in (outline.printed, *outline.assigned)
            for found in re.finditer(pattern, text)
        ]
        if blocks:
            break
    changes = {}
    for field, seen in zip(
        ("after_opener", "before_closer", "after_closer"), zip(*blocks, strict=True), strict=False
    ):
        spaces = set(seen) - {None}
        # A wrapper or a header after the closer is kept as the format defines it.
        if len(spaces) == 1 and not getattr(format, field).strip():
            changes[field] = spaces.pop()
    return replace(format, **changes)


def _space_before_answer(text: str, start: int) -> str | None:
    """The whitespace from `start` to the next value, by the first branch of each condition on the way."""
    space = ""
    skipped = 0
    for character in text[start : start + 512]:
        if skipped:
            skipped += {IF: 1, END: -1}.get(character, 0)
        elif character == ELSE:
            skipped = 1
        elif character == VALUE:
            return space
        elif character.isspace():
            space += character
        elif character not in (IF, END):
            return None
    return space or None
