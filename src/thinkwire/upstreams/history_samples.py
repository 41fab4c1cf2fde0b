"""Learn what a model's template drops or rejects, by having the engine render sample histories."""

import asyncio
import dataclasses
from typing import NamedTuple

from msgspec.structs import replace

from thinkwire.core.events import Json
from thinkwire.core.jsontext import pluck
from thinkwire.core.request import Repair, Request
from thinkwire.profiles.tool_syntax import marker_of
from thinkwire.profiles.tool_syntaxes import TOOL_SYNTAXES, detect_tool_syntax
from thinkwire.reasoning.request.apply import may_repair
from thinkwire.reasoning.request.turns import INSTRUCTING
from thinkwire.upstreams.model import Model

_ONE, _TWO, _THOUGHT, _ID = "Zebra", "Quokka", "Narwhal", "a1b2c3d4e"
_USER_TURN = {"role": "user", "content": "Okapi?"}
_PARAMETERS = {"type": "object", "properties": {"q": {"type": "string", "description": "A word."}}}
_TOOLS = [
    {"type": "function", "function": {"name": "find", "description": "Find.", "parameters": _PARAMETERS}}
]
_CALL = {"id": _ID, "type": "function", "function": {"name": "find", "arguments": f'{{"q": "{_ONE}"}}'}}
_OFFER = {"tools": _TOOLS, "messages": [_USER_TURN]}
_INSTRUCTED_OFFER = _OFFER | {"messages": [{"role": "system", "content": _ONE}, _USER_TURN]}
_CALL_TURN = {"role": "assistant", "content": "", "tool_calls": [_CALL]}
_RESULT = {"role": "tool", "tool_call_id": _ID, "content": _TWO}
_TOOL_LOOP = _OFFER | {"messages": [_USER_TURN, _CALL_TURN, _RESULT]}
_THINKING_TURN = _CALL_TURN | {"reasoning": _THOUGHT, "reasoning_content": _THOUGHT}
_THINKING_LOOP = _OFFER | {"messages": [_USER_TURN, _THINKING_TURN, _RESULT]}
_LATE_SYSTEM = [
    {"role": "system", "content": _ONE},
    _USER_TURN,
    {"role": "assistant", "content": "Yes."},
    {"role": "system", "content": _TWO},
    _USER_TURN,
]


class _Sample(NamedTuple):
    query: Json
    # The repair is needed if the prompt lacks one of these.
    words: tuple[str, ...]
    # False if an engine may reject the sample for another reason, such as its flags.
    refusal_counts: bool = True


_SAMPLES: dict[Repair, _Sample] = {
    "developer_role": _Sample({"messages": [{"role": "developer", "content": _ONE}, _USER_TURN]}, (_ONE,)),
    "late_system": _Sample({"messages": _LATE_SYSTEM}, (_ONE, _TWO)),
    "tools_as_text": _Sample(_OFFER, ("find",), refusal_counts=False),
    # Its words are the template's own: see `_lost_instruction`.
    "call_instruction": _Sample(_INSTRUCTED_OFFER, (), refusal_counts=False),
    "thinking_as_text": _Sample(_THINKING_LOOP, (_THOUGHT,), refusal_counts=False),
    "calls_as_text": _Sample(_TOOL_LOOP, (_ONE,), refusal_counts=False),
    "results_as_text": _Sample(_TOOL_LOOP, (_TWO,), refusal_counts=False),
}


async def learn_template(model: Model, request: Request) -> None:
    """Add to the model's facts which repairs its template needs for this request's roles.

    Each sample is rendered only when needed, since engines log rejections and Ollama loads the model to
    render.
    """
    facts, messages = model.profile.facts, request.messages
    # An engine that lists a model's capabilities refuses tools that the template would drop.
    has_tools = "tools" in request.fields and model.profile.dialect.capabilities is None
    if (request.is_one_question and not has_tools) or not (
        facts.renders and may_repair(request, model.profile)
    ):
        return
    roles = pluck(messages, "role")
    has_calls = "tool" in roles or any(pluck(messages, "tool_calls"))
    late = any(map(roles[1:].count, INSTRUCTING))
    if not (has_tools or has_calls or late or "developer" in roles):
        return
    relevant: dict[Repair, bool] = {
        "developer_role": "developer" in roles,
        "late_system": late,
        "tools_as_text": has_tools,
        "call_instruction": has_tools and any(role in INSTRUCTING for role in roles[:1]),
        "thinking_as_text": has_calls and model.profile.history_form.keeps_thinking,
        "calls_as_text": has_calls,
        "results_as_text": has_calls,
    }
    if not (
        new := [name for name, applies in relevant.items() if applies and name not in facts.template_needs]
    ):
        return
    queries = [{"messages": [_USER_TURN]}, *(_SAMPLES[name].query for name in new)]
    queries += [_OFFER] * ("call_instruction" in new)
    samples = await asyncio.gather(*map(model.look_up_sample, queries))
    if any(one.lookup_failed for one in samples):
        return
    plain, *prompts = (one.prompt for one in samples)
    renders = plain is not None and _USER_TURN["content"] in plain
    rendered = dict(zip(new, prompts, strict=False))
    seen = {
        name: _is_needed(_SAMPLES[name], prompt) if renders else None for name, prompt in rendered.items()
    }
    facts = model.profile.facts
    if default := _lost_instruction(prompts[-1], rendered.get("call_instruction"), facts.format_name):
        seen["call_instruction"], facts = True, replace(facts, call_instruction=default)
    evidence = facts.evidence | {name: "a sample's prompt" for name in seen if seen[name] is not None}
    facts = replace(facts, template_needs=facts.template_needs | seen, evidence=evidence)
    if seen.get("calls_as_text"):
        # A template that drops calls still shows their syntax in its instructions about tools.
        syntax = detect_tool_syntax(rendered["calls_as_text"], facts.format_name)
        facts = replace(facts, history_syntax=syntax or facts.history_syntax)
    model.profile = dataclasses.replace(model.profile, facts=facts)


def _lost_instruction(offer: str | None, instructed: str | None, format: str | None) -> str:
    """The template's default system message, if only that shows the marker of a call."""
    if not (offer and instructed and (name := detect_tool_syntax(offer, format))):
        return ""
    syntax = TOOL_SYNTAXES[name]
    marker = marker_of((*syntax.section_openers, *syntax.openers)[0])
    before, _, after = instructed.partition(_ONE)
    is_lost = marker not in instructed and offer.startswith(before) and offer.endswith(after)
    return offer.removeprefix(before).removesuffix(after) if is_lost else ""


def _is_needed(sample: _Sample, prompt: str | None) -> bool | None:
    if prompt is None:
        return sample.refusal_counts or None
    return not all(word in prompt for word in sample.words)
