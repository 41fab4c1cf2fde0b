"""Tell a call that the model got wrong from prose that only starts like a call.

The reader cannot say where a malformed call ends, so these functions judge by how its text ends.
"""

import re

from thinkwire.profiles.tool_syntax import ToolSyntax, marker_of
from thinkwire.profiles.tool_syntaxes import TURN_ENDS
from thinkwire.reasoning.tool_calls.patterns import any_template

# What an example has in place of a name or a value: an ellipsis, `<a-description>`, or `function_name`.
_PLACEHOLDER = re.compile(
    r"""[:{\[(,=>]\s*+["']?(?:\.\.\.|…)["']?\s*+[,}\])<]"""
    r"""|[:=]\s*+["']?<[\w -]{1,64}>["']?\s*+[,})]"""
    r"""|(?:function|tool)[_-]name(?:[<>(\[{\n]|["'](?!\s*+:))"""
)
_ENDS_IN_BRACKET = re.compile(r"[})\]>]\s*+\Z")
_ENDS_IN_ARGUMENTS = re.compile(r"(?:\}|\)\s*+\])[\s\]]*+\Z")
# Signs of prose, for a text that has no closer and ends in a bracket.
_PROSE = re.compile(
    r"""(?:\}|\)\])[^\w"'{}()\[\]]*+\w"""  # A word follows the arguments.
    r"|\n[ \t]*+[^\W\d](?!.*<\|)"  # A line that has no special token starts with a word.
    r"|\w \{|[^\W\x00-\x7f]\{"  # A word comes before a brace.
)
_TURN_END = "|".join(map(re.escape, TURN_ENDS))


def is_example(call: str) -> bool:
    """Whether the text of a call has a placeholder, and so only shows what calls look like."""
    return _PLACEHOLDER.search(call) is not None


def is_all_markup(text: str, syntax: ToolSyntax) -> bool:
    """Whether `text`, which starts with a marker of `syntax`, ends as a call does and has no prose after."""
    closers = (*syntax.closers, *syntax.section_closers)
    # A closer that is only punctuation, such as `/>`, is too common inside values to show where a call ends.
    tag = any_template(closer for closer in closers if "<" in marker_of(closer)).exact
    if closer := re.search(tag, text):
        ending = rf"(?:\s|{any_template(closers).exact}|{_TURN_END}|[}}\]])*+"
        if not re.compile(ending).fullmatch(text, closer.start()):
            return False
        body = text[: closer.start()]
        return bool(_ENDS_IN_BRACKET.search(body)) or (syntax.arguments == "tags" and body.endswith("\n"))
    # Between tags, an unfinished value cannot be told from prose.
    if syntax.arguments == "tags":
        return False
    body = re.sub(rf"(?:{_TURN_END})\s*+\Z", "", text)
    return bool(_ENDS_IN_ARGUMENTS.search(body)) and not _PROSE.search(body)
