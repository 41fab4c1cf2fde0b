"""Give a history's calls ids that the upstream takes.

A new id depends only on the calls before it, so a longer history starts with the same bytes.
"""

import hashlib
import re
from collections import defaultdict, deque
from collections.abc import Callable
from typing import NamedTuple

from thinkwire.core.events import Json
from thinkwire.core.jsontext import dig
from thinkwire.profiles.repairs import CallIds
from thinkwire.reasoning.carry.history import calls_of
from thinkwire.reasoning.request.calls import id_key


class IdRule(NamedTuple):
    """The ids that stay, and how another is made from the old id, the tool's name and the call's number."""

    fits: re.Pattern[str]
    make: Callable[[str, str, int], str]
    unique: bool = False


def _hashed(length: int) -> Callable[[str, str, int], str]:
    return lambda old, name, number: hashlib.sha256(old.encode()).hexdigest()[:length]


def _plain(old: str, name: str, number: int) -> str:
    return re.sub(r"[^a-zA-Z0-9_-]", "_", old) or f"_{number}"


ID_RULES: dict[CallIds, IdRule] = {
    "mistral": IdRule(re.compile(r"[a-zA-Z0-9]{9}"), _hashed(9), unique=True),
    "kimi": IdRule(re.compile(r".+:\d+"), lambda old, name, number: f"functions.{name}:{number}"),
    "anthropic": IdRule(re.compile(r"[a-zA-Z0-9_-]+"), _plain, unique=True),
    "up_to_40": IdRule(re.compile(r"(?s).{1,40}"), _hashed(40)),
    "up_to_64": IdRule(re.compile(r"(?s).{1,64}"), _hashed(64)),
}


def with_ids(messages: list[Json], rule: IdRule) -> list[Json]:
    used: set[str] = set()
    # The new ids of the calls that have had no result yet, by the old ones. Some servers number every call 0.
    waiting: dict[str, deque[str]] = {}
    out, number = [], 0
    for message in messages:
        if calls := calls_of(message):
            renamed, own = [], defaultdict[str, deque[str]](deque)
            for call in calls:
                old, name = id_key(call.get("id")), str(dig(call, "function.name"))
                new = old if rule.fits.fullmatch(old) else rule.make(old, name, number)
                while rule.unique and new in used:
                    new = rule.make(f"{new}_{number}", name, number)
                used.add(new)
                own[old].append(new)
                renamed.append(call | {"id": new})
                number += 1
            waiting |= own
            out.append(message if renamed == calls else message | {"tool_calls": renamed})
        elif message.get("role") == "tool" and (ids := waiting.get(id_key(message.get("tool_call_id")))):
            new = ids.popleft()
            out.append(message if message.get("tool_call_id") == new else message | {"tool_call_id": new})
        else:
            out.append(message)
    return out
