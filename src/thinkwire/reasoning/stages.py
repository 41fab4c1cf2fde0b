"""Choose the stages of one choice of a call, in the order in which they take each delta."""

from thinkwire.core.events import ReplyRepair
from thinkwire.profiles.formats import FORMATS
from thinkwire.reasoning.cap.grammar import GrammarTrial, ThinkingOnly
from thinkwire.reasoning.cap.monitor import Monitor
from thinkwire.reasoning.cap.reserve import ReserveHold
from thinkwire.reasoning.cap.stops import AnswerStops
from thinkwire.reasoning.plan import CallPlan
from thinkwire.reasoning.repair.code_fence import CodeFence
from thinkwire.reasoning.repair.lone_closer import LoneCloser, may_have_lone_closer
from thinkwire.reasoning.repair.missing_answer import MissingAnswer
from thinkwire.reasoning.repair.stripped_markers import StrippedMarkers
from thinkwire.reasoning.repair.trapped_answer import HoldReason, TrappedAnswer
from thinkwire.reasoning.separate.separator import Separator
from thinkwire.reasoning.stage import Stage
from thinkwire.reasoning.tool_calls.hidden_marker import HiddenCallMarker, marker_that_may_be_hidden
from thinkwire.reasoning.tool_calls.parsed_calls import ParsedCalls
from thinkwire.reasoning.tool_calls.text_calls import text_call_stages


def stages_before(
    plan: CallPlan, choice: Separator, monitor: Monitor | None, repaired: set[ReplyRepair]
) -> list[Stage]:
    """The stages that take the upstream's deltas before they are separated."""
    request = plan.request
    stages: list[Stage] = []
    if marker := marker_that_may_be_hidden(plan):
        stages.append(HiddenCallMarker(repaired, marker))
    if monitor and plan.limits.default_reserve and request.max_tokens:
        stages.append(ReserveHold(repaired, choice, monitor, plan))
    if choice.machine and request.repair and (stripped := FORMATS.get(plan.model.format.when_stripped)):
        stages.append(StrippedMarkers(repaired, choice, stripped))
    return stages


def stages_after(
    plan: CallPlan, choice: Separator, repaired: set[ReplyRepair], *, non_streaming: bool, complete: bool
) -> list[Stage]:
    """The repairs, then the stages that may end the choice. `complete`: its thinking and answer have come."""
    request, model, limits = plan.request, plan.model, plan.limits
    stages: list[Stage] = []
    if reason := _reason_to_hold_thinking(plan, choice, non_streaming):
        must_think = model.format.switch is None or bool(request.control.enabled)
        wanted, hides = request.fields.get("response_format"), request.control.hides_thinking
        stages.append(TrappedAnswer(repaired, choice, reason, wanted, must_think=must_think, hides=hides))
    if (request.control.hides_thinking or plan.after_thinking or not complete) and may_have_lone_closer(
        plan, choice
    ):
        stages.append(LoneCloser(repaired, choice, plan))
    if request.repair:
        if request.fields.get("tools") or request.tools_in_prompt:
            stages += [ParsedCalls(repaired, plan.original if request.tools_in_prompt else request)]
            stages += text_call_stages(plan, choice, repaired)
        if plan.original.wants_json and plan.grammar != "later":
            stages.append(CodeFence(repaired, choice.choice))
    if plan.grammar != "now":
        stages.append((GrammarTrial if plan.grammar == "try" else ThinkingOnly)(repaired, choice))
    if limits.stops:
        stages.append(AnswerStops(repaired, choice, limits.stops, shown=limits.shows_stop))
    if (limits.explicit or limits.rescues) and not complete:
        stages.append(MissingAnswer(repaired, choice, plan))
    return stages


def _reason_to_hold_thinking(plan: CallPlan, choice: Separator, non_streaming: bool) -> HoldReason | None:
    if plan.request.repair or plan.after_thinking:
        if plan.start.answers_only:
            return "closed" if non_streaming and plan.start.opened is False else "off"
        if plan.request.wants_json:
            return "json"
        if plan.start.tag == "off" and plan.start.opened is None:
            return "tag"
    return "assumed" if choice.opened and plan.start.opened is None else None
