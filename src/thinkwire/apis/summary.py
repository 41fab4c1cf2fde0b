"""The `thinkwire` object that a reply carries, on every API."""

from thinkwire.core.events import Json, Summary


def thinkwire_field(summary: Summary) -> Json:
    """The `thinkwire` field to merge into a reply, or nothing if there is nothing to report."""
    report: Json = {"repaired": summary.repaired} if summary.repaired else {}
    if summary.late_headers:
        report["headers"] = summary.late_headers
    if summary.cost is not None:
        report["cost"] = summary.cost
    if summary.thought is None:
        return {"thinkwire": report} if report else {}
    report = {"count": summary.thought.source, "thinking_ended": summary.thought.ended} | report
    if probing := summary.probing:
        report["probe_tokens"] = probing.prompt + probing.completion
        report |= {"failed_probes": probing.failed} if probing.failed else {}
        report |= {} if probing.settled_at is None else {"settled_at": probing.settled_at}
    if summary.thoughts:
        report["choices"] = [
            {
                "index": one.choice,
                "reasoning_tokens": one.tokens,
                "count": one.source,
                "thinking_ended": one.ended,
            }
            for one in summary.thoughts
        ]
    return {"thinkwire": report}
