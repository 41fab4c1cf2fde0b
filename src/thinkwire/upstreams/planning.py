"""Plan a request's first call, after the engine lookups that the plan depends on."""

from thinkwire.core.request import Request
from thinkwire.reasoning.plan import CallPlan, plan, with_prompt, without_early_stop
from thinkwire.upstreams.continuation import can_resume
from thinkwire.upstreams.history_samples import learn_template
from thinkwire.upstreams.model import Model


async def planned(request: Request, model: Model) -> CallPlan:
    model.check_ceiling(request)
    if model.runner:
        # First, so that the lookups below load the model with the context that the call will need.
        await model.runner.size_for(request, model.profile.options.context_window)
    await learn_template(model, request)
    call = plan(request, model.profile)
    if call.limits.early_stop and call.model.dialect.cache_per_slot and not await can_resume(call, model):
        call = without_early_stop(call)
    # An engine that always splits needs the prompt only for the count, and may load a model to render it.
    if call.start.opened is not None or call.start.skips_thinking or call.model.dialect.splits:
        return call
    return with_prompt(call, await model.prompt(call))
