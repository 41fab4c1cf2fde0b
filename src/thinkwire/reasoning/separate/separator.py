"""Separate one choice's thinking from its answer, whether or not the engine already has."""

from array import array
from collections.abc import Collection
from io import StringIO
from itertools import chain
from operator import attrgetter
from typing import Literal, NamedTuple

from thinkwire.core.events import Delta, Ending
from thinkwire.profiles.format import Format
from thinkwire.reasoning.count.steps import Steps
from thinkwire.reasoning.repair.leaked_closer import LeakedCloser
from thinkwire.reasoning.separate.splitter import Answer, Machine, Thinking

# Why thinkwire ended a choice: an ending of its thinking, a stop string in the answer, a grammar that left no
# room to think, a pause for a probe, or a reply with nothing in it.
StopReason = Ending | Literal["stop_string", "grammar", "pause", "empty"]
# The average size of a token of English prose, in the common vocabularies.
BYTES_PER_TOKEN = 4
_OTHER_ANSWERS = ("refusal", "function_call", "audio", "images")
_IDS, _TOKENS = attrgetter("token_ids"), attrgetter("tokens")


class Mark(NamedTuple):
    """A position in the thinking that a cut can rewind to."""

    chars: int
    tokens: int
    ids: int
    steps: int
    pieces: int
    last_thinking: str


class Run(NamedTuple):
    """A backlog of thinking deltas, which are processed together."""

    deltas: list[Delta]
    texts: list[str]
    text: str
    tokens: list[int]


class Separator:
    """Takes a choice's deltas as the upstream sent them, and keeps what counting them will need.

    The text goes through the splitter until the engine shows that it splits by itself. From then on
    `content` is the answer, whatever tags it quotes.
    """

    def __init__(
        self,
        choice: int,
        format: Format,
        *,
        opened: bool,
        split: bool,
        engine_splits: bool = False,
        closer_ids: Collection[int] = (),
        thinking_twice: bool = False,
        expected: bool = True,
    ) -> None:
        self.choice = choice
        self.format = format
        self.opened = opened
        self.machine = Machine(format, opened, expected=expected) if split and not engine_splits else None
        self.engine_split = False
        # Why the upstream ended the choice, and why thinkwire did.
        self.finish: str | None = None
        self.stop_reason: StopReason | None = None

        self._thinking = StringIO()
        self.last_thinking = ""
        self.blank = False
        self.answer_chars = 0
        self.answered = False
        # The answer is a refusal, or something else than text.
        self.refused = False
        # The turn ended in this markup for a call, which cannot be read and is kept from the client.
        self.broken_markup = ""
        # The answer has begun in deltas that an earlier stage still holds.
        self.answer_is_held = False
        # The last delta that was measured wrote inside the block, even if that text stays in the answer.
        self.wrote_thinking = False
        # The thinking shared a delta with the answer, or went on after it.
        self.interleaved = False
        self.ended_inside = False

        self.tokens = 0
        # Tokens that were generated, and then dropped by a cut. They are billed but not delivered.
        self.discarded = 0
        self.token_ids = array("I")
        self.meter = Steps()

        self._splitting, self._checks_leaked_closer = self.machine is not None, split
        # The engine is sending the thinking in a field of its own.
        self._in_field = False
        self.fed = False
        self._pieces = 0
        self._closer_ids = closer_ids
        self._thinking_twice = thinking_twice
        self._leaked_closer: LeakedCloser | None = None

    @property
    def thought(self) -> bool:
        if self.last_thinking or self.machine is None:
            return bool(self.last_thinking)
        return bool(self.machine.spans) or (self.format.inline and self.machine.in_thinking)

    @property
    def closed(self) -> bool:
        """Whether the thinking is known to have ended before the output did."""
        if self.machine is None:
            return self.answered
        return bool(self.machine.spans) and not (self.ended_inside or self.machine.in_thinking)

    @property
    def in_thinking(self) -> bool:
        """Whether there is still thinking to end."""
        return not (self.answered or self.finish or self.answer_is_held or self.closed)

    def thinking_text(self) -> str:
        text = "" if self.blank else self._thinking.getvalue()
        if self.machine and self.format.inline:
            return "".join(text[start:end] for start, end in self.machine.spans)
        return text

    @property
    def had_block(self) -> bool:
        return self.thought or self.engine_split or self.opened

    @property
    def block_is_assumed(self) -> bool:
        """Whether the text counts as thinking only because the prompt is assumed to open the block."""
        machine = self.machine
        return bool(machine and self.opened and not (machine.saw_marker or self.answered))

    def generated(self) -> int:
        """The choice's tokens so far, from the stream's counts or else estimated from its text."""
        size = len(self.thinking_text().encode()) + self.answer_chars
        return self.tokens or max(round(size / BYTES_PER_TOKEN), self._pieces)

    def start_after_block(self) -> None:
        """Start after a prefilled, closed block. The closer of the answer's wrapper may still come."""
        if self.machine and self.format.answer_closers and not self.format.inline:
            self.machine.feed(self.format.block(""))
            self._leaked_closer = LeakedCloser(self.format, self.machine)
        self.engine_split, self.machine, self._splitting = True, None, False

    def mark(self) -> Mark:
        sizes = self._thinking.tell(), self.tokens, len(self.token_ids), len(self.meter), self._pieces
        return Mark(*sizes, self.last_thinking)

    def rewind(self, mark: Mark) -> None:
        """End the thinking at the mark. What came after it was not delivered."""
        if self._splitting:
            self._finish_splitting()
        self._thinking.truncate(self._thinking.seek(mark.chars))
        self.discarded, self.tokens = self.tokens - mark.tokens, mark.tokens
        self._pieces, self.last_thinking = mark.pieces, mark.last_thinking
        del self.token_ids[mark.ids :]
        self.meter.truncate(mark.steps)

    def retract_finish(self, last: Delta) -> None:
        """Remove the finish and its end-of-turn token, because another call will continue the turn."""
        if last.tokens and not last.thinking:
            self.tokens -= last.tokens
            del self.token_ids[len(self.token_ids) - len(last.token_ids or ()) :]
        self.finish = last.finish = None

    def thinking_to_answer(self) -> None:
        """What came as thinking has turned out to be the answer."""
        self.blank, self.last_thinking, self.machine, self.answered = True, "", None, True
        self._thinking, self._in_field = StringIO(), False

    def answer_to_thinking(self, thinking: str, *, answer: str) -> None:
        """What came as the start of the answer has turned out to be thinking."""
        self._thinking, self.last_thinking = StringIO(thinking), thinking if thinking.strip() else ""
        self.answer_chars, self.answered = len(answer), bool(answer.strip())
        self.machine, self._splitting = None, False
        self.meter.invalidate()

    def end_in_call(self, chars: int) -> None:
        """The last characters of the thinking have turned out to be a tool call, which ended it."""
        text = self._thinking.getvalue()[:-chars]
        if not (self.machine and self.closed):
            del self.token_ids[self.meter.drop(chars) :]
        self._thinking, self.last_thinking = StringIO(text), text[-1:] if text.strip() else ""
        self.answer_chars, self.answered, self.ended_inside = chars, True, False
        self.machine = self.machine if self.last_thinking else None

    def feed(self, delta: Delta, out: list[Delta]) -> None:
        """Append the delta to `out`, with others before it if it holds more than one part."""
        if delta.tokens:
            self.tokens += delta.tokens
            if delta.token_ids:
                self.token_ids.extend(delta.token_ids)
        elif delta.thinking or delta.answer:
            self._pieces += 1
        if (
            self._in_field
            and (thinking := delta.thinking)
            and not (delta.answer or delta.finish or delta.calls or delta.message_fields)
        ):
            # The fast path for a plain thinking delta. It does what `_feed` would.
            self.meter.add(len(thinking), delta.tokens)
            self._thinking.write(thinking)
            self.last_thinking = thinking
            out.append(delta)
        else:
            self._feed(delta, out)
            self._in_field = self.engine_split and not self.answered and self.last_thinking != ""

    def run_of(self, deltas: list[Delta]) -> Run | None:
        """The leading deltas that go on with this choice's thinking, each with a token count."""
        inline = self._splitting and self.last_thinking and not self.answered
        if not (inline or self._in_field):
            return None
        texts, choice = [], self.choice
        for one in deltas:
            text = one.answer if inline else one.thinking
            has_more = (one.answer and one.thinking) or one.finish or one.calls or one.message_fields
            if has_more or not (text and one.tokens and one.choice == choice):
                break
            texts.append(text)
        deltas = deltas[: len(texts)]
        return Run(deltas, texts, "".join(texts), list(map(_TOKENS, deltas))) if texts else None

    def passes_thinking(self, text: str) -> bool:
        """Whether the text of a run has no marker, nor the start of one."""
        return not (self._splitting and self.machine) or self.machine.passes_thinking(text)

    def feed_run(self, run: Run) -> None:
        """Take a run, and change its deltas in place so that their text is thinking."""
        if self._splitting and self.machine:
            self.machine.feed(run.text)
            for delta in run.deltas:
                delta.thinking, delta.answer = delta.answer, ""
        self.token_ids.extend(chain.from_iterable(filter(None, map(_IDS, run.deltas))))
        self.tokens += sum(run.tokens)
        self.meter.extend(map(len, run.texts), run.tokens)
        self._thinking.write(run.text)
        self.last_thinking = run.texts[-1]

    def _feed(self, delta: Delta, out: list[Delta]) -> None:
        if delta.finish:
            self.finish = delta.finish
        if delta.message_fields and any(map(delta.message_fields.get, _OTHER_ANSWERS)):
            self.answered = self.refused = True
        if self._thinking_twice and self.machine and self.last_thinking:
            delta.thinking = ""
        if not self.engine_split and (delta.thinking or (not self.fed and self._block_was_removed(delta))):
            self._leave_to_engine(delta)
        if self._splitting:
            self._split(delta, out)
            return
        if self.engine_split and not self.answered:
            self.meter.add(len(delta.thinking), delta.tokens)
        if self._leaked_closer and (delta.answer or delta.finish or delta.calls):
            delta.answer = self._leaked_closer.feed(delta.answer, last=bool(delta.finish or delta.calls))
            self._leaked_closer = None if self._leaked_closer.done else self._leaked_closer
        if delta.thinking:
            self._take_thinking(delta, out)
        if delta.answer or delta.calls:
            self._note_answer(delta)
        out.append(delta)

    def feed_and_measure(self, delta: Delta, out: list[Delta]) -> str:
        """Like `feed`, but returns what the delta wrote inside the block, even if blank or inline."""
        field, content = delta.thinking, delta.answer
        self.feed(delta, out)
        if self.machine and self.machine.in_thinking:
            # Text that the splitter holds back may be the start of the closer, so it does not count.
            field = content if content.isspace() or any(one.thinking or one.answer for one in out) else ""
        self.wrote_thinking = bool(field)
        return field

    def restart(self, format: Format, *, opened: bool) -> None:
        """Change the format, and whether the output starts inside a block. Call it before any text."""
        if self.machine:
            self.format, self.opened, self.machine = format, opened, Machine(format, opened)

    def flush(self, out: list[Delta]) -> None:
        """Release the text that was held back as a possible marker. No more will come."""
        if self._splitting:
            self._spread(Delta(self.choice), self._finish_splitting(), out)
        elif self._leaked_closer and (held := self._leaked_closer.feed("", last=True)):
            out.append(Delta(self.choice, answer=held))

    def _block_was_removed(self, delta: Delta) -> bool:
        """Whether the engine took an empty block out before this, the first text of the answer."""
        if not delta.answer or not self.opened:
            return False
        if self._closer_ids and self.token_ids:
            closed = any(token in self._closer_ids for token in self.token_ids)
            return closed and not any(closer in delta.answer for closer in self.format.closers)
        # Tokens came and gave no text, and they were not the first bytes of a character.
        unseen = self.tokens - (delta.tokens or 0) if self.token_ids else self.tokens - 1
        return unseen > 0 and delta.answer.isascii()

    def _leave_to_engine(self, delta: Delta) -> None:
        self.engine_split = True
        copy = self.machine if self._thinking_twice and self._splitting else None
        if self._checks_leaked_closer and delta.thinking and not self.answered:
            self._leaked_closer = LeakedCloser(self.format, copy)
        if self._splitting and self.fed and not copy:
            delta.answer = "".join(part.text for part in self._finish_splitting()) + delta.answer
        self.interleaved = self.thought
        self.machine, self._splitting = None, False
        self.meter.forget_text()

    def _take_thinking(self, delta: Delta, out: list[Delta]) -> None:
        self._thinking.write(delta.thinking)
        if not self.last_thinking:
            # Whitespace is held until it is known that the block has more.
            self.blank = delta.thinking.isspace()
            delta.thinking = "" if self.blank else self._thinking.getvalue()
            if self.blank:
                return
        self.last_thinking = delta.thinking
        if self.answered:
            self.interleaved = True
        if delta.answer or delta.calls:
            self.interleaved = True
            out.append(Delta(self.choice, thinking=delta.thinking))
            delta.thinking = ""

    def _note_answer(self, delta: Delta) -> None:
        self.answer_chars += len(delta.answer)
        if delta.calls:
            self.answer_chars += sum(len(str(call.get("function", ""))) for call in delta.calls)
        if not self.answered:
            self.answered = bool(delta.calls) or not delta.answer.isspace()

    def _split(self, delta: Delta, out: list[Delta]) -> None:
        assert self.machine
        self.meter.add(len(delta.answer), delta.tokens)
        parts = []
        if delta.answer:
            self.fed = True
            if self.format.inline:
                self._thinking.write(delta.answer)
            parts = self.machine.feed(delta.answer)
        if delta.finish or delta.calls:
            parts += self._finish_splitting()
            self.ended_inside &= not delta.calls
        elif self.machine.done:
            self._splitting = False
        self._spread(delta, parts, out)

    def _finish_splitting(self) -> list[Thinking | Answer]:
        assert self.machine
        self._splitting = False
        self.ended_inside = self.machine.in_thinking
        return self.machine.finish()

    def _spread(self, delta: Delta, parts: list[Thinking | Answer], out: list[Delta]) -> None:
        """Give each part a delta. The upstream's delta comes last, since it carries the other fields."""
        delta.answer = ""
        for part in parts:
            holder = delta if part is parts[-1] and not delta.calls else Delta(self.choice)
            if type(part) is Thinking:
                holder.thinking = self.last_thinking = part.text
                self._thinking.write(part.text)
            else:
                holder.answer = part.text
                self._note_answer(holder)
                self.answered &= not (self.format.inline and self.machine and not self.closed)
            if holder is not delta:
                out.append(holder)
        if delta.calls:
            self._note_answer(delta)
        out.append(delta)
