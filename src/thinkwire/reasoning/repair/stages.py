"""Choose the repairs that one choice of a call may need."""

from thinkwire.core.events import ReplyRepair
from thinkwire.reasoning.plan import CallPlan
from thinkwire.reasoning.repair.code_fence import CodeFence
from thinkwire.reasoning.repair.lone_closer import LoneCloser, may_have_lone_closer
from thinkwire.reasoning.repair.parsed_calls import ParsedCalls
from thinkwire.reasoning.repair.stage import Stage
from thinkwire.reasoning.repair.text_calls import text_call_stages
from thinkwire.reasoning.repair.trapped_answer import Doubt, TrappedAnswer
from thinkwire.reasoning.separate.separator import Separator


def stages_for(plan: CallPlan, choice: Separator, repaired: set[ReplyRepair], *, whole: bool) -> list[Stage]:
    """In the order in which they take each delta."""
    request, model, stages = plan.request, plan.model, list[Stage]()
    if doubt := _doubt(plan, choice, whole):
        must_think = model.format.switch is None or bool(request.control.enabled)
        wanted, hides = request.fields.get("response_format"), request.control.hides_thinking
        stages.append(TrappedAnswer(repaired, choice, doubt, wanted, must_think=must_think, hides=hides))
    if may_have_lone_closer(plan, choice):
        stages.append(LoneCloser(repaired, choice, plan))
    if not request.repair:
        return stages
    if request.fields.get("tools"):
        stages.append(ParsedCalls(repaired, request))
    stages += text_call_stages(plan, choice, repaired)
    if plan.asked.wants_json and plan.grammar != "later":
        stages.append(CodeFence(repaired, choice.choice))
    return stages


def _doubt(plan: CallPlan, choice: Separator, whole: bool) -> Doubt | None:
    if plan.request.repair or plan.after_thinking:
        if plan.answers_only:
            return "closed" if whole and plan.opened is False else "off"
        if plan.request.wants_json:
            return "json"
        if plan.may_be_off and plan.opened is None:
            return "tag"
    return "assumed" if choice.opened and plan.opened is None else None
