"""End thinking that was cut as the model would have: with whole sentences and a closing phrase."""

from thinkwire.core.events import Delta
from thinkwire.reasoning.reply import Reply
from thinkwire.reasoning.tool_calls.text_calls import before_made_up_result


def close_thinking(reply: Reply, choice: int) -> tuple[str, list[Delta]]:
    """Return the thinking to prefill for the answer, and the deltas that the client still has to get."""
    call, deltas = reply.thinking, list[Delta]()
    plan, reason, reader = call.plan, call.stop_reasons[choice], call.readers.get(choice)
    thinking = call.thinking_text(choice)
    if reason == "settled" and reply.early_stop and (full_stop := reply.early_stop.full_stop):
        deltas.append(Delta(choice, thinking=full_stop))
        thinking += full_stop
    if reason == "reserve" and plan.limits.default_reserve:
        reply.repaired.add("answer_reserve")
    if reader and reader.monitor and reader.monitor.chars_without_repeats:
        # The repeats would only fill the context, and lead the answer into the same loop.
        thinking = thinking[: reader.monitor.chars_without_repeats]
        reply.repaired.add("loop")
    thinking = before_made_up_result(plan, thinking)
    # Some formats leave the thinking in the answer's text, so the phrase and the closer go there too.
    separator = reader.separator if reader else None
    inline = bool(separator and separator.machine and separator.format.inline and separator.ended_inside)
    # A tool step that has settled keeps the reply of its probe, which followed no phrase.
    is_answered = reason == "settled" and reply.early_stop and reply.early_stop.tool_step
    if (phrase := plan.limits.phrase) and thinking and reason != "model" and not is_answered:
        phrase = phrase if thinking[-1].isspace() or phrase[0].isspace() else f"\n\n{phrase}"
        deltas.append(Delta(choice, answer=phrase) if inline else Delta(choice, thinking=phrase))
        thinking += phrase
    if inline:
        deltas.append(Delta(choice, answer=plan.model.format.closing))
    return thinking, deltas
