"""Outline what a Jinja template prints and which variables it reads, without running it.

An upstream's template is untrusted code, and Jinja's sandbox bounds neither time nor memory. Jinja's parser
refuses the tags that engines add, such as `generation`, and a template that is cut short.
"""

import re
from collections.abc import Iterator

# Control characters that stand for everything in an outline that is not literal text.
VALUE, IF, ELSE, END = "\0\1\2\3"

_STRING = r"""'(?:[^'\\]|\\.?)*+(?:'|\Z)|"(?:[^"\\]|\\.?)*+(?:"|\Z)"""
_TAG = re.compile(
    r"\{#.*?(?:(?P<comment>-?)#\}|\Z)"
    rf"|\{{(?P<kind>[{{%])[-+]?(?P<code>(?:{_STRING}|(?![-+]?[%}}]\}}).)*+)(?:(?P<strip>[-+]?)[%}}]\}}|\Z)",
    re.DOTALL,
)
_TOKEN = re.compile(rf"{_STRING}|\w+|\S", re.DOTALL)
_ASSIGNMENT = re.compile(r"set\s+([\w.]+)\s*=(.*)", re.DOTALL)
_FORMAT_CALL = re.compile(r"\{\}([^'\"{]*+['\"])\.format\((\w+)\)")
_CONTROL = {"if": IF, "for": IF, "elif": ELSE, "else": ELSE, "endif": END, "endfor": END}
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


class Outline:
    """A template's literal text, with one character for each value and each control-flow tag."""

    def __init__(self, source: str) -> None:
        self._constants: dict[str, str] = {}
        # What `set` statements build, which is printed later if at all.
        self.assigned: list[str] = []
        statements: list[str] = []
        printed: list[str] = []
        after_turns = asked = 0
        for kind, code in _pieces(source):
            keyword = code.split(maxsplit=1)[0] if kind == "%" and code else ""
            if kind:
                statements.append(" ".join(code.split()))
            if assignment := keyword and _ASSIGNMENT.fullmatch(code):
                self._assign(*assignment.groups())
            elif kind == "%":
                if keyword == "endfor":
                    after_turns = len(printed)
                elif keyword == "if" and "add_generation_prompt" in code:
                    asked = len(printed)
                printed.append(_CONTROL.get(keyword, ""))
            else:
                printed.append(self._text_of(code) if kind else code)
        self.printed = "".join(printed)
        self.generation_prompt = "".join(printed[asked or after_turns :])
        # One statement on each line.
        self.code = "\n".join(statements)
        self._bare_code = re.sub(_STRING, "''", self.code)

    def reads(self, name: str) -> bool:
        """Whether the caller can set `name`: it is used before the template gives it a value."""
        mention = re.compile(rf"(?<![\w.]){re.escape(name)}\b(?! ?=(?!=))")
        for statement in self._bare_code.split("\n"):
            if mention.search(statement) and not statement.startswith(("macro ", f"for {name} ")):
                return True
            if statement.replace(" =", "=").startswith(f"set {name}="):
                return False
        return False

    def _assign(self, name: str, expression: str) -> None:
        text = self._text_of(expression)
        self.assigned.append(text)
        # Only a name that is set once, to text as short as a marker, is treated as a constant.
        known = name not in self._constants and 0 < len(text.strip()) <= 64 and min(text) > END
        self._constants[name] = text if known else VALUE

    def _text_of(self, expression: str) -> str:
        text: list[str] = []
        # For each open bracket, whether it holds arguments or an index, which are not printed.
        brackets: list[bool] = []
        previous = "("
        expression = _FORMAT_CALL.sub(lambda call: self._constants.get(call[2], VALUE) + call[1], expression)
        for token in _TOKEN.findall(expression):
            hidden = bool(brackets) and brackets[-1]
            if token in "([":
                brackets.append(hidden or previous not in ("(", "[", "+", "~", "=", ",", "if", "else"))
            elif token in ")]":
                del brackets[-1:]
            elif hidden or token in "+~":
                pass
            elif token[0] in "'\"":
                text.append(re.sub(r"(?s)\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), token[1:-1]))
            elif token in ("if", "else"):
                text.append(ELSE)
            else:
                text.append(VALUE if previous == "." else self._constants.get(token, VALUE))
            previous = token
        return re.sub(f"{VALUE}+", VALUE, "".join(text))


def _pieces(source: str) -> Iterator[tuple[str, str]]:
    """Text as ("", text), and tags as ("{" or "%", code), with whitespace cut as `transformers` cuts it."""
    start = 0
    source = source.replace("\r\n", "\n")
    strip = block = False
    for tag in (*_TAG.finditer(source), None):
        text = source[start : tag.start() if tag else None]
        text = text.lstrip() if strip else text.removeprefix("\n") if block else text
        if tag is None:
            yield "", text
            return
        start, block, strip = tag.end(), tag["kind"] != "{", "-" in (tag["strip"], tag["comment"])
        if tag[0][2:3] == "-":
            text = text.rstrip()
        elif block and not text.rpartition("\n")[2].strip():
            text = text.rstrip(" \t")
        yield "", text
        if tag["kind"]:
            yield tag["kind"], tag["code"].strip()
