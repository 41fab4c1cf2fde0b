"""Give the client a real tool call for one that the engine left as text at the end of the turn."""

from msgspec.structs import replace

from thinkwire.core.errors import upstream_fault
from thinkwire.core.events import Delta, Json, ReplyRepair, Usage
from thinkwire.core.ids import random_hex
from thinkwire.core.jsontext import dig
from thinkwire.profiles.tool_syntaxes import TOOL_SYNTAXES, foreign_syntaxes, is_closed_model, syntax_of_model
from thinkwire.reasoning.model import ModelProfile
from thinkwire.reasoning.plan import CallPlan
from thinkwire.reasoning.separate.separator import Separator
from thinkwire.reasoning.stage import Stage, ends_text
from thinkwire.reasoning.tool_calls.events import Draft, ToolCall
from thinkwire.reasoning.tool_calls.held_markup import HeldMarkup
from thinkwire.reasoning.tool_calls.parser import CallParser, made_up_result
from thinkwire.reasoning.tool_calls.rules import Rules
from thinkwire.reasoning.tool_calls.schema import offered_tools


def text_call_stages(plan: CallPlan, choice: Separator, repaired: set[ReplyRepair]) -> list[Stage]:
    """The stages that recover calls. A closed model has none, since its provider parses every call."""
    if (rules := _rules(plan)) is None:
        return []
    return [CallsInThinking(repaired, choice, rules), CallsInAnswer(repaired, choice, rules, plan)]


def before_made_up_result(plan: CallPlan, thinking: str) -> str:
    """Cut the thinking before any tool result that it makes up, so that no real call is based on that."""
    rules = _rules(plan)
    return thinking[: made_up_result(rules, thinking)] if rules else thinking


def _rules(plan: CallPlan) -> Rules | None:
    model, fields = plan.model, plan.original.fields
    if not plan.recovers_calls or _is_closed(model):
        return None
    foreign = foreign_syntaxes(model.name, model.facts.format_name, model.facts.tool_syntax)
    if plan.original.tools_in_prompt:
        foreign -= {TOOL_SYNTAXES[model.facts.history_syntax]}
    return Rules(
        fields["tools"],
        model.tool_syntaxes,
        model.format,
        foreign=foreign,
        allowed=_allowed(fields.get("tool_choice")),
        wants_json=plan.original.wants_json,
    )


def _is_closed(model: ModelProfile) -> bool:
    """Whether it is a closed hosted model. One whose engine renders prompts is open, whatever its name."""
    if is_closed_model(model.name):
        return not model.facts.renders
    return model.dialect.closed_models and syntax_of_model(model.name) is None


def _allowed(choice: object) -> set[str] | None:
    if not isinstance(choice, dict):
        return None
    listed = dig(choice, "allowed_tools.tools")
    return set(offered_tools(listed if isinstance(listed, list) else [choice]))


def _head(index: int, call: Draft | ToolCall) -> Json:
    head = {"index": index, "id": call.id or f"call_{random_hex(12)}", "type": "function"}
    return head | {"function": {"name": call.name, "arguments": ""}}


def _arguments(index: int, text: str) -> Json:
    return {"index": index, "function": {"arguments": text}}


class CallsInAnswer(Stage):
    """Holds a call until the turn ends, since with any text after it the call was only mentioned.

    A call that is still being written when a streaming client has waited long enough goes out as it comes.
    It cannot be taken back, so the reply fails if it then proves to be text. A turn that ends in a broken
    call loses that markup, which is left in the separator for `Validation` to report.
    """

    _markup: HeldMarkup

    def __init__(self, repaired: set[ReplyRepair], choice: Separator, rules: Rules, plan: CallPlan) -> None:
        super().__init__(repaired)
        self._choice = choice
        self._rules = rules
        self._plan = plan
        self._parser: CallParser | None = None
        self._overdue = False
        # The calls that the client has had the start of, and how many pieces of the last one.
        self._sent: list[Draft] = []
        self._sent_pieces = 0

    def feed(self, delta: Delta, out: list[Delta]) -> None:
        if delta.answer:
            parser = self._parser = self._parser or self._new_parser()
            if not (self.holding or self._overdue) and parser.passes(delta.answer):
                self._markup.passed.append(delta.answer)
            else:
                text = parser.feed(delta.answer)
                delta.answer = self._markup.feed(text, is_malformed=parser.is_malformed)
                self._hold(parser.drafts, out)
        if ends_text(delta):
            self._end(delta, out)
        out.append(delta)

    def stop_holding(self, out: list[Delta]) -> None:
        if self._parser and self.holding:
            self._overdue = True
            out += [Delta(self._choice.choice, answer=text)] if (text := self._markup.release()) else []
            self._hold(self._parser.drafts, out)

    def flush(self, out: list[Delta], usage: Usage | None) -> None:
        if self._parser and not (self.done or self._sent):
            tail = self._parser.finish()
            if text := self._markup.release() + tail.text + tail.raw:
                out.append(Delta(self._choice.choice, answer=text))
        self.done, self.holding = True, False

    def _new_parser(self) -> CallParser:
        earlier = self._plan.prefill.thinking if self._plan.prefill else ""
        rules = replace(self._rules, engine_split=self._choice.engine_split)
        parser = CallParser(rules, earlier + self._choice.thinking_text())
        self._markup = HeldMarkup(parser.line_with_marker)
        return parser

    def _hold(self, drafts: list[Draft], out: list[Delta]) -> None:
        self._check_sent(drafts)
        self._overdue &= bool(drafts)
        self.holding = bool(drafts or self._markup.held) and not self._overdue
        if self._overdue and (self._sent or not drafts[-1].complete):
            # The last piece waits, so that no client can act on complete arguments before the turn ends.
            self._send(drafts, out, but_last=1)

    def _end(self, last: Delta, out: list[Delta]) -> None:
        self.done, self.holding = True, False
        if self._parser is None:
            return
        tail = self._parser.finish()
        # After a limit, only the start of another call shows that no prose was to follow. An engine that
        # has parsed calls of its own would have parsed this one too.
        counts = tail.calls and not last.calls and (last.finish == "stop" or tail.leftover)
        drafts = self._parser.drafts if counts else []
        self._check_sent(drafts)
        rest, markup = tail.text + (tail.leftover if counts else tail.raw), self._markup
        text, last.answer = last.answer + markup.feed(rest, is_malformed=self._parser.is_malformed), ""
        # No `Validation` follows in a call that is only for the thinking.
        is_checked = self._plan.grammar != "later"
        if tail.broken and is_checked and last.finish == "stop" and not (counts or last.calls):
            self._choice.broken_markup = markup.release() or "".join(markup.passed)
        text += markup.release()
        if text:
            out.append(Delta(last.choice, answer=text))
        if drafts:
            self._send(drafts, out, but_last=0)
            last.finish = "tool_calls" if last.finish == "stop" else last.finish

    def _check_sent(self, drafts: list[Draft]) -> None:
        if (count := len(self._sent)) and drafts[count - 1 : count] != self._sent[-1:]:
            self.done = True
            problem = (
                f"wrote a long call to {self._sent[-1].name!r} as text, and then broke it off or went on "
                "after it. The call must not be run"
            )
            raise upstream_fault(self._plan.model.upstream, problem, "invalid_output")

    def _send(self, drafts: list[Draft], out: list[Delta], *, but_last: int) -> None:
        for index in range(max(len(self._sent) - 1, 0), len(drafts)):
            draft = drafts[index]
            if index == len(self._sent):
                self._sent.append(draft)
                self._sent_pieces = 0
                out.append(Delta(self._choice.choice, calls=[_head(index, draft)]))
            end = max(len(draft.pieces) - (but_last if draft is drafts[-1] else 0), 0)
            if text := "".join(draft.pieces[self._sent_pieces : end]):
                out.append(Delta(self._choice.choice, calls=[_arguments(index, text)]))
            self._sent_pieces = end
        self.repaired.add("tool_call")


class CallsInThinking(Stage):
    """A call counts only if the turn ends on it. With anything after it, it was merely considered."""

    def __init__(self, repaired: set[ReplyRepair], choice: Separator, rules: Rules) -> None:
        super().__init__(repaired)
        self._choice = choice
        self._parser = CallParser(rules)

    def feed(self, delta: Delta, out: list[Delta]) -> None:
        if delta.thinking:
            delta.thinking = self._parser.feed(delta.thinking)
        if self._choice.answered or delta.finish:
            self._end(delta, out)
        out.append(delta)

    def passes_thinking(self, text: str) -> bool:
        return self._parser.passes(text)

    def flush(self, out: list[Delta], usage: Usage | None) -> None:
        if not self.done:
            self._end(Delta(self._choice.choice), out)

    def _end(self, last: Delta, out: list[Delta]) -> None:
        tail, self.done = self._parser.finish(), True
        counts = tail.calls and not tail.leftover and last.finish == "stop" and not self._choice.answered
        text, last.thinking = last.thinking + tail.text + ("" if counts else tail.raw), ""
        if text:
            out.append(Delta(last.choice, thinking=text))
        if counts:
            for index, call in enumerate(tail.calls):
                pieces = _head(index, call), _arguments(index, call.arguments)
                out += (Delta(last.choice, calls=[piece]) for piece in pieces)
            self._choice.end_in_call(len(tail.raw))
            last.answer, last.finish = "", "tool_calls"
            self.repaired.add("tool_call")
