"""Find, in one pass, which repairs a history needs."""

from collections.abc import Set

from thinkwire.core.events import Json
from thinkwire.core.request import Repair
from thinkwire.reasoning.carry.history import calls_of
from thinkwire.reasoning.request.call_ids import IdRule
from thinkwire.reasoning.request.calls import has_broken_arguments, id_key
from thinkwire.reasoning.request.turns import INSTRUCTING, has_empty_fields, is_empty


def find_faults(messages: list[Json], among: Set[Repair], ids: IdRule) -> set[Repair]:
    """A last assistant message is the client's prefill, and may be empty or have calls with no results."""
    found: set[Repair] = set()
    checks_arguments, checks_ids = "broken_arguments" in among, "call_ids" in among
    # The ids of the last turn's calls that have had no result yet, with how many have each.
    waiting: dict[str, int] = {}
    used: set[str] = set()
    before, last = None, len(messages) - 1
    for at, message in enumerate(messages):
        role = message.get("role")
        if role == "tool":
            found.update(("named_results", "results_as_text"))
            left = waiting.pop(call_id := id_key(message.get("tool_call_id")), 0)
            if left > 1:
                waiting[call_id] = left - 1
            elif not left:
                found.add("unpaired_calls")
            before = role
            continue
        if waiting:
            found.add("unpaired_calls")
            waiting.clear()
        if role == "user":
            if before in ("user", "tool"):
                found.add("alternation")
        elif role == "assistant" and message.get("tool_calls"):
            if message.get("reasoning_content") or message.get("reasoning"):
                found.add("thinking_as_text")
            for call in calls_of(message):
                found.add("calls_as_text")
                call_id = id_key(call.get("id"))
                waiting[call_id] = waiting.get(call_id, 0) + 1
                if checks_arguments and has_broken_arguments(call):
                    found.add("broken_arguments")
                if checks_ids:
                    if not ids.fits.fullmatch(call_id) or (ids.unique and call_id in used):
                        found.add("call_ids")
                    used.add(call_id)
        elif role == "assistant":
            content = message.get("content")
            has_words = type(content) is str and content and not content.isspace()
            if not has_words and at < last and is_empty(message):
                found.add("empty_turn")
            if (not has_words or "tool_calls" in message) and at < last and has_empty_fields(message):
                found.add("empty_fields")
        elif role in INSTRUCTING:
            if role == "developer":
                found.add("developer_role")
            if at:
                found.add("late_system")
        if role == before == "assistant":
            found.add("alternation")
        before = role
    if waiting and before == "tool":
        found.add("unpaired_calls")
    return found & among
