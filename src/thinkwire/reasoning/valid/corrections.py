"""Plan the calls that have the model correct a draft, and take their output into it."""

import re
from collections.abc import Callable, Set
from typing import Any

from msgspec.json import encode
from msgspec.structs import replace

from thinkwire.core.events import Json
from thinkwire.core.fold import Choice
from thinkwire.core.jsontext import decode_json, follow_reference
from thinkwire.core.request import Notes, Repair, Request
from thinkwire.reasoning.cap.ask_again import with_user_text
from thinkwire.reasoning.cap.limits import ThinkingLimits
from thinkwire.reasoning.continuations import answer_call
from thinkwire.reasoning.plan import CallPlan, for_one_choice
from thinkwire.reasoning.request.apply import repairs_for
from thinkwire.reasoning.request.loose_schemas import with_loose_schemas
from thinkwire.reasoning.request.tool_choice import with_supported_choice
from thinkwire.reasoning.tool_calls.render import example_call
from thinkwire.reasoning.valid.contract import Contract
from thinkwire.reasoning.valid.convert import converted
from thinkwire.reasoning.valid.draft import Draft, Problem, arguments_of, name_of, new_call, with_arguments
from thinkwire.reasoning.valid.schemas import rewritten

# Calls to correct one problem. A problem that the client can deal with gets one.
MAX_TRIES = 3
# The most of an invalid draft that is quoted to the model.
_QUOTED_CHARS = 4000
_OF_THE_REPLY = ("tool_choice", "parallel_tool_calls", "response_format")
_NOT_A_NAME = re.compile(r"\W", re.ASCII)
_NO_CALLS = {"tool_choice": "none"}


def correction_calls(
    first: CallPlan,
    contract: Contract,
    draft: Draft,
    problem: Problem,
    thinking: str,
    *,
    continues: bool,
    max_tokens: int | None,
) -> list[CallPlan]:
    """The calls that can redo the invalid part, best first. None of them lets the model think again.

    If it `continues`, the turn goes on after its own thinking, under the engine's grammar. Otherwise the
    model is asked again and told what was wrong. Each later call asks less of the upstream, which may refuse
    a schema or a `tool_choice`.
    """
    model, request = first.model, for_one_choice(first.original, draft.choice)
    request = replace(request.with_max_tokens(max_tokens) if max_tokens else request, notes=Notes())
    repairs = repairs_for(request, model)
    names = _tools_to_call(contract, draft, problem)
    schema = _schema_to_write(contract, problem, names)
    calls = list[CallPlan]()

    def asked_again(request: Request, instruction: str) -> CallPlan:
        words = _complaint(draft, problem, thinking) + instruction
        asked = replace(request, messages=with_user_text(request.messages, words))
        return answer_call(asked, model, "", None, ThinkingLimits())

    if model.dialect.grammar and schema is not None:
        wanted = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
        # The tools stay, so that the engine still has the prompt in its cache.
        reads_choice = request.fields.get("tools") and "tool_choice" not in repairs
        bound = _with_fields(request, {"response_format": wanted} | (_NO_CALLS if reads_choice else {}))
        for one in _with_fallback(with_loose_schemas, bound, repairs, "schema_keywords"):
            if continues and thinking.strip():
                noted = f"{thinking.rstrip()}\n\n{_note(problem, names)}"
                methods = model.continuation_methods(one)
                calls += (answer_call(one, model, noted, method, ThinkingLimits()) for method in methods)
            calls.append(asked_again(one, _ask_for_json(problem, names, schema)))
    if problem.redo == "answer":
        # The client's own format is kept, as the upstream was given it, unless a grammar has just failed.
        own = {} if calls else {key: one for key, one in request.fields.items() if key == "response_format"}
        free = _with_fields(request, own | (_NO_CALLS if request.fields.get("tools") else {}))
        instruction = _ask_for_json(problem, names, schema)
    else:
        free, instruction = _with_tools(request, problem, names), _ask_for_call(problem, names)
        if draft.broken_markup and names and (syntax := model.own_tool_syntax):
            instruction += f" A call has exactly this form:\n{example_call(syntax)}"
    choices = _with_fallback(with_supported_choice, free, repairs, "tool_choice")
    return calls + [asked_again(one, instruction) for one in choices]


def _with_fallback(
    adapt: Callable[[Request, Set[Repair]], Request], request: Request, repairs: Set[Repair], further: Repair
) -> list[Request]:
    """The request with the repairs that it is known to need, and then with a further one if that differs."""
    known, fallback = adapt(request, repairs), adapt(request, {*repairs, further})
    return [known] if known == fallback else [known, fallback]


def corrected(draft: Draft, problem: Problem, written: Choice, contract: Contract) -> Draft:
    """The draft with a correction's output in place of its invalid part, if that output can be used."""
    text, calls = "".join(written.answer), list(written.calls.values())
    if problem.redo == "answer":
        return replace(draft, answer=converted(text, contract.answer_place())) if text.strip() else draft
    if problem.redo != "reply" and not calls:
        calls = _calls_in_json(text, _tools_to_call(contract, draft, problem))
    calls = [
        with_arguments(call, converted(arguments_of(call), contract.arguments_place(name_of(call))))
        for call in calls
        if "function" in call
    ]
    if problem.redo == "arguments":
        old = draft.calls[problem.at]
        if not (new := next((call for call in calls if name_of(call) == name_of(old)), None)):
            return draft
        others = draft.calls[: problem.at], draft.calls[problem.at + 1 :]
        return replace(draft, calls=[*others[0], with_arguments(old, arguments_of(new)), *others[1]])
    if not (calls or (problem.redo == "reply" and text.strip())):
        return draft
    answer = "" if problem.redo == "call" else "\n\n" * bool(draft.has_sent_text and text) + text
    return replace(draft, answer=answer, calls=draft.calls[: draft.sent_calls] + calls, broken_markup="")


def _tools_to_call(contract: Contract, draft: Draft, problem: Problem) -> list[str]:
    return [name_of(draft.calls[problem.at])] if problem.redo == "arguments" else contract.allowed


def _schema_to_write(contract: Contract, problem: Problem, names: list[str]) -> Any:
    """None where the model is free. A grammar there could force a call that the model did not mean."""
    if problem.redo == "reply":
        return None
    if problem.redo == "answer":
        return _with_named_root(contract.answer_schema or {"type": "object"}, "thinkwire_root")
    schemas = [contract.schemas.get(name) or {"type": "object"} for name in names]
    if len(names) == 1:
        return _with_named_root(schemas[0], "thinkwire_root")
    definitions: Json = {}
    arguments = [_with_definitions_in(definitions, schema) for schema in schemas]
    return {"anyOf": list(map(_call_schema, names, arguments))} | (
        {"$defs": definitions} if definitions else {}
    )


def _with_definitions_in(definitions: Json, root: Any) -> Any:
    """Move what the schema refers to into an envelope's definitions, which several schemas share.

    A number makes each name unique. They are not nested, since llama.cpp knows one by its last step alone.
    """
    names: dict[str, str] = {}
    pending = list[str]()

    def moved(schema: Json) -> Json:
        own = {key: one for key, one in schema.items() if key not in ("$defs", "definitions", "$id")}
        if follow_reference(root, reference := own.get("$ref", "")) is None:
            return own
        if reference not in names:
            names[reference] = name = (
                f"{_NOT_A_NAME.sub('', reference.rpartition('/')[2])}_{len(definitions)}"
            )
            definitions[name] = None
            pending.append(reference)
        return own | {"$ref": f"#/$defs/{names[reference]}"}

    arguments = rewritten(root, moved)
    while pending:
        reference = pending.pop()
        definitions[names[reference]] = rewritten(follow_reference(root, reference), moved)
    return arguments


def _with_named_root(schema: Any, name: str) -> Any:
    """Turn references to `#` into a definition, which llama.cpp follows."""
    root = rewritten(schema, lambda one: one | {"$ref": f"#/$defs/{name}"} if one.get("$ref") == "#" else one)
    if root == schema:
        return schema
    definitions = root.pop("$defs", {})
    return root | {"$defs": definitions | {name: root}}


def _call_schema(name: str, arguments: Any) -> Json:
    properties = {"name": {"const": name}, "arguments": arguments}
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


def _calls_in_json(text: str, names: list[str]) -> list[Json]:
    """The call that was asked for as JSON: its bare arguments, or its name and arguments."""
    try:
        value = decode_json(text.encode())
    except ValueError:
        return []
    if not isinstance(value, dict):
        return []
    if value.keys() == {"name", "arguments"} and value["name"] in names:
        return [new_call(value["name"], encode(value["arguments"]).decode())]
    return [new_call(names[0], text.strip())] if len(names) == 1 else []


def _with_fields(request: Request, fields: Json) -> Request:
    others = {key: value for key, value in request.fields.items() if key not in _OF_THE_REPLY}
    return replace(request, fields=others | fields, json_in_prompt=False)


def _with_tools(request: Request, problem: Problem, names: list[str]) -> Request:
    tools = request.fields.get("tools")
    if not tools or (problem.redo == "reply" and names):
        return request
    if not names:
        return _with_fields(request, _NO_CALLS)
    named = {"type": "function", "function": {"name": names[0]}}
    return _with_fields(request, {"tool_choice": named if len(names) == 1 else "required"})


def _complaint(draft: Draft, problem: Problem, thinking: str) -> str:
    calls = [draft.calls[problem.at]] if problem.redo == "arguments" else draft.calls
    written = "\n".join(f"{name_of(call)}({arguments_of(call)})" for call in calls)
    written = written or draft.broken_markup or draft.answer
    notes = f"These are your notes so far:\n{thinking.strip()}\n\n" if thinking.strip() else ""
    quote = f"You replied:\n{written[:_QUOTED_CHARS]}\n\n" if written.strip() else ""
    return f"{notes}{quote}That reply cannot be used, because {problem.message}. "


def _note(problem: Problem, names: list[str]) -> str:
    """What the model reads as the end of its own thinking. The client does not see it."""
    if problem.redo == "call":
        what = f"the arguments of {names[0]}" if len(names) == 1 else "the tool's name and arguments"
        return f"I have to call {' or '.join(names)} now. I will write {what} as JSON."
    return f"My first draft cannot be used, because {problem.message}. I will write it again as valid JSON."


def _ask_for_json(problem: Problem, names: list[str], schema: Any) -> str:
    what = f"the arguments for `{names[0]}`" if len(names) == 1 else "the tool's name and arguments"
    what = "your answer" if problem.redo == "answer" else what
    return f"Reply with only {what}, as JSON that is valid against this schema:\n{encode(schema).decode()}"


def _ask_for_call(problem: Problem, names: list[str]) -> str:
    listed = ", ".join(f"`{name}`" for name in names)
    if problem.redo != "reply":
        which = "the tool" if len(names) == 1 else "one of the tools"
        return f"Call {which} {listed} now, with valid arguments."
    return (
        f"Reply again. The only tools are {listed}." if names else "Reply again, in words and with no tool."
    )
