"""Keep markers, role headers and new thinking out of the answer that follows a cut."""

import re

from thinkwire.profiles.format import Format
from thinkwire.reasoning.cap.stops import partial_start

_FENCE = "```"
# What templates put between turns. Most engines drop these from the text, and leave the role's bare name.
_TURN_MARKERS = (
    *("<|im_start|>", "<|im_end|>", "<|endoftext|>", "<|end_of_text|>"),
    *("<|start_of_role|>", "<|end_of_role|>"),
    *("<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>", "<start_of_turn>", "<end_of_turn>"),
    *("<|turn>", "<turn|>", "<|user|>", "<|assistant|>", "<｜User｜>", "<｜Assistant｜>"),
)  # fmt: skip
_OWN_ROLES = ("assistant\n", "model\n")
_OTHER_ROLES = ("user\n", "system\n")


class AnswerFilter:
    """Takes one answer in pieces. A marker in quotes or in a code fence is a part of it, and stays.

    `continued` says that the model goes on in the middle of its turn, where it can take another's role.
    """

    def __init__(self, format: Format, *, continued: bool) -> None:
        self._format = format
        self._openers = (*format.openers, *(f"\n{role}{format.openers[0]}" for role in _OWN_ROLES))
        self._roles = _OWN_ROLES + _OTHER_ROLES if continued else _OWN_ROLES
        wrappers = format.answer_openers + format.answer_closers
        self._markers = (_FENCE, *self._openers, *format.closers, *wrappers, *_TURN_MARKERS)
        # While text is left out, the markers that end that. After the end of the turn there are none.
        self._until: tuple[str, ...] | None = None
        self._held = self._shown = ""
        self._fenced = self._quotes_markers = self._trims = False
        self.begun = False
        # The characters that were left out between markers.
        self.hidden = 0

    def feed(self, text: str, *, last: bool) -> str:
        """The text that is settled. With `last`, nothing is held back."""
        text, out = self._held + text, []
        while text and self._until != ():
            markers = self._until or (self._markers if self.begun else self._markers + self._roles)
            found = re.search(self._format.pattern(markers), text)
            settled = len(text) if last else min(partial_start(text, marker) for marker in markers)
            if found is None or settled <= found.start():
                out.append(self._show(text[:settled]))
                text = text[settled:]
                break
            out += self._show(text[: found.start()]), self._follow(found[0])
            text = text[found.end() :]
        self._held = text if self._until != () else ""
        return "".join(out)

    def _show(self, text: str) -> str:
        if self._until is not None:
            self.hidden += len(text)
            return ""
        text = text.lstrip() if self._trims and not self.begun else text
        self.begun = self.begun or bool(text.strip())
        self._shown = (self._shown + text[-2:])[-2:]
        return text

    def _follow(self, marker: str) -> str:
        """Act on a marker, and return what is shown of it."""
        if self._until:
            self._until = None
        elif marker == _FENCE or (marker in self._roles and self.begun):
            self._fenced ^= marker == _FENCE
            return self._show(marker)
        elif self._is_quoted(marker):
            self._quotes_markers = True
            return self._show(marker)
        elif marker in self._openers:
            self._until = self._format.closers
        elif marker in _OTHER_ROLES:
            self._until = _OWN_ROLES
        elif marker in _TURN_MARKERS and self.begun:
            self._until = ()
        self._trims = True
        return ""

    def _is_quoted(self, marker: str) -> bool:
        if self._fenced or (self.begun and self._shown[-1] in "`'\""):
            return True
        # A model that thinks aloud ends on a closer, and never writes an opener in the middle of a sentence.
        named = self._quotes_markers or marker not in self._format.closers
        return named and bool(re.fullmatch(r"\w ", self._shown))
