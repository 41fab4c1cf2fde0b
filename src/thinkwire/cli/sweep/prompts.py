"""Find the prompts and their expected answers in a file's rows."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from thinkwire.cli.terminal import print_notice
from thinkwire.core.errors import ThinkwireError
from thinkwire.tools.sweep.calls import read_calls
from thinkwire.tools.sweep.grading import check_for
from thinkwire.tools.sweep.rows import BadLine, Row, read_rows, with_numbers
from thinkwire.tools.sweep.trials import Prompt

# The names that a column is known by. One of an earlier group wins, and two of one group are ambiguous.
_NAMES: dict[str, list[tuple[str, ...]]] = {
    "prompt": [("prompt", "question", "problem", "messages", "query", "instruction", "input"), ("text", "q")],
    "expected": [
        ("expected", "expectedanswer", "expectedoutput", "correctanswer", "finalanswer", "groundtruth"),
        ("answer", "answerkey", "target", "gold", "reference", "ideal"),
        ("label", "solution", "output", "a"),
    ],
    "system": [("system", "systemprompt")],
    "tools": [("tools",)],
    "calls": [("expectedcalls", "expectedtoolcalls", "toolcalls")],
}
# Where a comma may be the decimal mark, 1.234 and 1,234 can each be read in two ways.
_AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def read_prompts(
    path: Path, prompt_field: str | None, expected_field: str | None, grade: str
) -> list[Prompt]:
    try:
        rows, delimiter = read_rows(path, lambda names: bool(_matches("prompt", prompt_field, names)))
        if not rows:
            raise ThinkwireError("has no prompts.")
        names = list(dict.fromkeys(name for _, row in rows for name in row))
        requested = dict.fromkeys(_NAMES) | {"prompt": prompt_field, "expected": expected_field}
        fields = {role: _field(role, name, names, rows[0][0]) for role, name in requested.items()}
        prompts = _prompts(rows, fields, grade, decimal_comma=delimiter == ";")
    except ThinkwireError as error:
        raise ThinkwireError(f"{path} {error}") from None
    if unused := [name for name in names if name not in fields.values()]:
        print_notice(f"The prompts are in {fields['prompt']!r}. Not used: {', '.join(map(repr, unused))}.")
    if len(prompts) < len(rows):
        print_notice(f"Rows left out because they repeat an earlier one: {len(rows) - len(prompts)}.")
    return prompts


def _normalized(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _matches(role: str, requested: str | None, names: Iterable[str]) -> list[str]:
    if requested is not None and requested in names:
        return [requested]
    for group in _NAMES[role] if requested is None else [(_normalized(requested),)]:
        if found := [
            name for name in names if {_normalized(name), _normalized(name).removesuffix("s")} & {*group}
        ]:
            return found
    return []


def _field(role: str, requested: str | None, names: list[str], line: int) -> str | None:
    found = _matches(role, requested, names)
    if len(found) > 1:
        fix = f"Choose one with --{role}-field." if role in ("prompt", "expected") else "Remove one."
        raise BadLine(line, f"both {found[0]!r} and {found[1]!r} could be the {role} field. {fix}")
    if not found and (requested is not None or role == "prompt"):
        wanted = f"{role} field" if requested is None else f"field {requested!r}"
        raise BadLine(line, f"there is no {wanted} among {names}. Name one with --{role}-field.")
    return found[0] if found else None


def _prompts(rows: list[Row], fields: dict[str, str | None], grade: str, decimal_comma: bool) -> list[Prompt]:
    prompts: dict[str, tuple[Prompt, list[str]]] = {}
    for line, row in rows:
        value = {role: row.get(name) if name else None for role, name in fields.items()}
        try:
            messages = _messages(value["prompt"], value["system"])
            answers = _answers(value["expected"])
            if decimal_comma and grade == "auto" and any(map(_AMBIGUOUS_NUMBER.fullmatch, answers)):
                raise ThinkwireError(
                    f"in a file with semicolons, {answers[0]!r} could be thousands or a decimal. "
                    "Write thousands with no separator, and add a 0 to a decimal, as in 1.2340."
                )
            tools, calls = (_list_of(role, value[role]) for role in ("tools", "calls"))
            if calls and not tools:
                raise ThinkwireError("a call is expected, but the row has no `tools`.")
            prompt = Prompt(line, messages, tools=tools, calls=calls and read_calls(calls))
            if answers:
                prompt = replace(prompt, check=check_for(answers, grade, prompt.text))
        except ThinkwireError as error:
            raise BadLine(line, str(error)) from None
        # A prompt that counted twice would make the intervals too narrow.
        first, expected = prompts.setdefault(json.dumps([messages, tools]), (prompt, answers))
        if (expected, first.calls) != (answers, prompt.calls):
            raise BadLine(line, f"line {first.line} has the same prompt with another expected answer.")
    return [prompt for prompt, _ in prompts.values()]


def _messages(prompt: Any, system: Any) -> list[dict[str, Any]]:
    if isinstance(prompt, str) and prompt.strip():
        prompt = [{"role": "user", "content": prompt}]
    elif not prompt or isinstance(prompt, str):
        raise ThinkwireError("the prompt is missing or empty.")
    elif not isinstance(prompt, list) or not all(isinstance(m, dict) and "role" in m for m in prompt):
        raise ThinkwireError("the prompt must be a text, or a list of messages with roles.")
    elif prompt[-1]["role"] == "assistant":
        raise ThinkwireError("the last message is the assistant's. Move its answer to a field `expected`.")
    return [{"role": "system", "content": system}, *prompt] if system else prompt


def _list_of(role: str, value: Any) -> list[Any] | None:
    """A list of objects, which a table's cell holds as JSON text."""
    if value in (None, ""):
        return None
    with suppress(ValueError, RecursionError):
        value = json.loads(value) if isinstance(value, str) else with_numbers(value)
        if isinstance(value, list) and all(isinstance(one, dict) for one in value):
            return value
    raise ThinkwireError(f"the {role} must be a JSON list of objects, as in a chat request.")


def _answers(expected: Any) -> list[str]:
    """The answers that count as right."""
    values = expected if isinstance(expected, list) else [expected]
    if any(isinstance(value, list | dict) for value in values):
        raise ThinkwireError("the expected answer must be a text, a number, or a list of right answers.")
    return [text for value in values if value is not None and (text := str(value).strip())]
