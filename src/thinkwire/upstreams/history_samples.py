"""See what a model's template drops or refuses, in the engine's render of a sample history."""

import asyncio
import dataclasses
from typing import NamedTuple

from msgspec.structs import replace

from thinkwire.core.events import Json
from thinkwire.core.jsontext import pluck
from thinkwire.core.request import Repair, Request
from thinkwire.profiles.tool_syntaxes import detect_tool_syntax
from thinkwire.reasoning.request.apply import may_repair
from thinkwire.reasoning.request.turns import INSTRUCTING
from thinkwire.upstreams.model import Model

_ONE, _TWO, _ID = "Zebra", "Quokka", "a1b2c3d4e"
_ASKED = {"role": "user", "content": "Okapi?"}
_PARAMETERS = {"type": "object", "properties": {"q": {"type": "string", "description": "A word."}}}
_TOOLS = [
    {"type": "function", "function": {"name": "find", "description": "Find.", "parameters": _PARAMETERS}}
]
_CALL = {"id": _ID, "type": "function", "function": {"name": "find", "arguments": f'{{"q": "{_ONE}"}}'}}
_LOOP = {
    "tools": _TOOLS,
    "messages": [
        _ASKED,
        {"role": "assistant", "content": "", "tool_calls": [_CALL]},
        {"role": "tool", "tool_call_id": _ID, "content": _TWO},
    ],
}
_LATE = [
    {"role": "system", "content": _ONE},
    _ASKED,
    {"role": "assistant", "content": "Yes."},
    {"role": "system", "content": _TWO},
    _ASKED,
]


class _Sample(NamedTuple):
    query: Json
    # The repair is needed if the prompt lacks one of these.
    words: tuple[str, ...]
    # False where an engine may refuse the sample for another reason, such as its flags.
    refusal_counts: bool = True


_SAMPLES: dict[Repair, _Sample] = {
    "developer_role": _Sample({"messages": [{"role": "developer", "content": _ONE}, _ASKED]}, (_ONE,)),
    "late_system": _Sample({"messages": _LATE}, (_ONE, _TWO)),
    "calls_as_text": _Sample(_LOOP, (_ONE,), refusal_counts=False),
    "results_as_text": _Sample(_LOOP, (_TWO,), refusal_counts=False),
}


async def learn_template(model: Model, request: Request) -> None:
    """Add to the model's facts what a history with these roles depends on.

    A sample waits until it matters, since engines log a refusal, and Ollama loads the model to render.
    """
    facts, messages = model.profile.facts, request.messages
    if not (facts.renders and may_repair(request, model.profile)):
        return
    roles = pluck(messages, "role")
    has_calls = "tool" in roles or any(pluck(messages, "tool_calls"))
    late = any(map(roles[1:].count, INSTRUCTING))
    if not (has_calls or late or "developer" in roles):
        return
    matters: dict[Repair, bool] = {
        "developer_role": "developer" in roles,
        "late_system": late,
        "calls_as_text": has_calls,
        "results_as_text": has_calls,
    }
    if not (new := [name for name, does in matters.items() if does and name not in facts.template_needs]):
        return
    queries = [{"messages": [_ASKED]}, *(_SAMPLES[name].query for name in new)]
    samples = await asyncio.gather(*map(model.look_up_sample, queries))
    if any(one.lookup_failed for one in samples):
        return
    plain, *prompts = (one.prompt for one in samples)
    renders = plain is not None and _ASKED["content"] in plain
    seen = {
        name: _is_needed(_SAMPLES[name], prompt) if renders else None
        for name, prompt in zip(new, prompts, strict=True)
    }
    facts = model.profile.facts
    evidence = facts.evidence | {name: "a sample's prompt" for name in seen if seen[name] is not None}
    facts = replace(facts, template_needs=facts.template_needs | seen, evidence=evidence)
    if seen.get("calls_as_text"):
        # Such a template still shows the syntax, where it tells the model of its tools.
        syntax = detect_tool_syntax(prompts[new.index("calls_as_text")], facts.format_name)
        facts = replace(facts, history_syntax=syntax or facts.history_syntax)
    model.profile = dataclasses.replace(model.profile, facts=facts)


def _is_needed(sample: _Sample, prompt: str | None) -> bool | None:
    if prompt is None:
        return sample.refusal_counts or None
    return not all(word in prompt for word in sample.words)
