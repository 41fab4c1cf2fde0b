"""The `thinkwire` object that a reply carries, on every API."""

from thinkwire.core.events import Json, Summary


def thinkwire_field(summary: Summary) -> Json:
    """The fields to add to the reply: none without thinking or a repair."""
    told: Json = {"repaired": summary.repaired} if summary.repaired else {}
    if summary.late_headers:
        told["headers"] = summary.late_headers
    if summary.cost is not None:
        told["cost"] = summary.cost
    if summary.thought is None:
        return {"thinkwire": told} if told else {}
    told = {"count": summary.thought.source, "thinking_ended": summary.thought.ended} | told
    if probing := summary.probing:
        told["probe_tokens"] = probing.prompt + probing.completion
        told |= {} if probing.settled_at is None else {"settled_at": probing.settled_at}
    if summary.thoughts:
        told["choices"] = [
            {
                "index": one.choice,
                "reasoning_tokens": one.tokens,
                "count": one.source,
                "thinking_ended": one.ended,
            }
            for one in summary.thoughts
        ]
    return {"thinkwire": told}
