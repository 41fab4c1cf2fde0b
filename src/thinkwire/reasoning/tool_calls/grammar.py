"""Compile syntaxes into the patterns that the parser reads by."""

import re
from functools import cached_property
from typing import NamedTuple

from thinkwire.profiles.tool_syntax import CDATA_END, ToolSyntax, marker_of
from thinkwire.reasoning.tool_calls.patterns import (
    END,
    GAP,
    Pattern,
    ahead,
    any_template,
    either,
    finder,
    literal,
    optional,
    run,
    sequence,
    template,
)

_QUOTE = run("[\"']", 1)


class Head(NamedTuple):
    """The start of a call, up to its arguments. It matches only if the arguments begin correctly."""

    pattern: Pattern
    grammar: "Grammar"


class Grammar:
    """The patterns of one syntax. Each is compiled when it is first used."""

    def __init__(self, syntax: ToolSyntax) -> None:
        self.syntax = syntax
        # The usual keys are accepted beside the syntax's own, since models often mix them up.
        self.name_keys = {syntax.name_key, "name"}
        self.argument_keys = {syntax.arguments_key, "arguments", "parameters"}
        self.id_keys = {syntax.id_key or "id", "id"}
        keys = either(map(literal, sorted({*self.name_keys, *self.argument_keys, *self.id_keys, "type"})))
        self.key = sequence(_QUOTE, Pattern(f"(?P<key>{keys.exact})", keys.prefix), _QUOTE, GAP, literal(":"))

        closer = any_template(syntax.closers)
        self.closer = sequence(GAP, closer)
        self.parameters = [template(opener) for opener in syntax.parameter_openers]
        in_tags = either([*self.parameters, closer])
        start = {
            "object": sequence(literal("{"), GAP, self.key),
            "tags": in_tags,
            "python": literal("("),
        }.get(syntax.arguments, literal("{"))
        openers = [sequence(template(opener), ahead(GAP, start)) for opener in syntax.openers]

        bracket = [literal("["), GAP] if syntax.listed else []
        section = [any_template(syntax.section_openers), GAP] if syntax.section_openers else []
        separator = optional(sequence(template("," if syntax.listed else syntax.separator), GAP))
        self.next_heads = [Head(sequence(GAP, separator, opener), self) for opener in openers]
        self.next_call = either(head.pattern for head in self.next_heads)
        # A model may put several objects between one pair of tags.
        self.next_object = Head(sequence(GAP, optional(literal(",")), GAP, ahead(start)), self)
        section_closer = optional(sequence(GAP, any_template(syntax.section_closers)))
        self.section_closer = sequence(*[GAP, literal("]")] * syntax.listed, section_closer)

        # Each first head, after the text that it starts with. That is empty where it starts with a name.
        self.first_heads: list[tuple[str, Head]] = []
        for text, opener in zip(syntax.openers, openers, strict=True):
            own = "[" if syntax.listed else marker_of(text) if text.strip() else "{"
            if section:
                head = Head(sequence(*section, *bracket, opener), self)
                self.first_heads += [(marker_of(text), head) for text in syntax.section_openers]
            if not section or (marker_of(text) and not syntax.listed):
                self.first_heads.append((own, Head(sequence(*bracket, opener), self)))

        # For "tags". Beside a value, only the whitespace of the template is the syntax's.
        before = "".join(syntax.parameter_openers[:1])
        self.before_value = optional(literal(before[len(before.rstrip()) :]))
        after = syntax.parameter_closer[: -len(syntax.parameter_closer.lstrip())]
        self.parameter_closer = sequence(optional(literal(after)), template(syntax.parameter_closer))
        follower = either([in_tags, self.parameter_closer]) if syntax.item_key else in_tags
        self.value_end = sequence(self.parameter_closer, ahead(GAP, follower))
        self.cdata_end = sequence(literal(CDATA_END), GAP, self.value_end)
        last = sequence(section_closer, GAP, END)
        self.unclosed_end = sequence(
            optional(literal(after)),
            ahead(any_template(syntax.closers[:1]), either([last, self.next_call])),
        )
        self.unclosed_before = [sequence(literal("\n"), parameter) for parameter in self.parameters]
        self.example, self.example_end = either(openers), closer
        texts = (*syntax.openers, *syntax.closers, *syntax.parameter_openers, syntax.parameter_closer)
        self._in_value = [pad + one for one in map(marker_of, texts) if one for pad in ("", "\n", after)]

    @cached_property
    def value_finder(self) -> re.Pattern[str]:
        return finder(self._in_value)

    @cached_property
    def closer_finder(self) -> re.Pattern[str]:
        return finder(map(marker_of, self.syntax.closers))


class Grammars:
    """Several syntaxes, arranged so that one search finds where any of them may start."""

    def __init__(self, syntaxes: tuple[ToolSyntax, ...]) -> None:
        heads = list(dict.fromkeys(pair for syntax in syntaxes for pair in Grammar(syntax).first_heads))
        marked = [(marker, head) for marker, head in heads if not head.grammar.syntax.bare]
        markers = sorted({marker for marker, _ in marked}, key=len, reverse=True)
        self.finder = finder(markers)
        self.marker = either(map(literal, markers))
        self.line_with_marker = re.compile(rf"\n *+(?:{self.marker.exact})")
        self.last_line_with_marker = re.compile(rf"(?s:.*)\n *+(?P<marker>{self.marker.exact})")
        self.by_marker = {
            marker: list(dict.fromkeys(head for start, head in marked if marker.startswith(start)))
            for marker in markers
        }
        # By their first character.
        self.bare: dict[str, list[Head]] = {}
        for marker, head in heads:
            if head.grammar.syntax.bare and marker not in markers:
                self.bare.setdefault(marker[:1], []).append(head)
        initials = "".join(sorted({re.escape(marker[0]) for marker in markers}))
        # A newline at the end of a piece may lead to a call, and would then go with it.
        last_newline, starts_marker = r"(?<=[\r\n])[^\S\r\n]*+\Z", f"(?<=(?={self.marker.prefix}).)"
        self.needs_reading = re.compile(rf"[\r\n{initials}](?:{last_newline}|{starts_marker})").search
