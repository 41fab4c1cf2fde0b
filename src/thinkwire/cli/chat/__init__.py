"""`thinkwire chat`: ask a model once or in a conversation, through a gateway."""

import argparse
import asyncio
import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from thinkwire.cli.chat.answer_now import AnswerNow
from thinkwire.cli.chat.reply_view import ReplyView
from thinkwire.cli.connection import add_connection_flags, connect
from thinkwire.cli.flags import add_format_flags
from thinkwire.cli.terminal import print_notice
from thinkwire.core.errors import ConfigError, ThinkwireError
from thinkwire.tools.chunks import Delta, Thinking, Usage
from thinkwire.tools.client import GatewayClient

Message = dict[str, str]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "prompt", nargs="?", metavar="PROMPT", help="the question (default: stdin, or a conversation)"
    )
    add_connection_flags(parser)
    parser.add_argument("--budget", type=int, metavar="N", help="the most tokens to spend on thinking")
    add_format_flags(parser, "print each reply as a line of JSON")


def run(args: argparse.Namespace) -> int:
    if args.budget is not None and args.budget < 0:
        raise ConfigError("--budget is a number of tokens, 0 or more.")
    prompt, as_json = _prompt(args.prompt), args.format == "json"
    with connect(args) as (client, model, _):
        request: dict[str, Any] = {"model": model}
        if args.budget is not None:
            request["reasoning"] = {"max_tokens": args.budget}
        if prompt is None:
            return _converse(client, request, as_json)
        asyncio.run(_ask(client, request, [{"role": "user", "content": prompt}], AnswerNow(), as_json))
    return 0


def _prompt(argument: str | None) -> str | None:
    """The one question, or None for a conversation."""
    if argument is None and sys.stdin.isatty():
        return None
    try:
        prompt = sys.stdin.buffer.read().decode("utf-8-sig").strip("\r\n") if argument is None else argument
    except UnicodeDecodeError:
        raise ThinkwireError("The prompt on stdin is not UTF-8 text.") from None
    if not prompt.strip():
        raise ThinkwireError("The prompt is empty. Give it as an argument, or on stdin.")
    return prompt


def _converse(client: GatewayClient, request: dict[str, Any], as_json: bool) -> int:
    """A turn that fails or is interrupted is left out of the history, and the conversation goes on."""
    history: list[Message] = []
    status = 0
    for prompt in _typed_lines():
        question = {"role": "user", "content": prompt}
        answer_now = AnswerNow()
        try:
            reply = asyncio.run(_ask(client, request, [*history, question], answer_now, as_json))
            history += [question, reply]
            status = 0
        except ThinkwireError as error:
            print_notice(str(error))
            status = 1
        except KeyboardInterrupt:
            if answer_now.asked:
                raise
            print_notice("Interrupted.")
        print(file=sys.stderr)
    return status


def _typed_lines() -> Iterator[str]:
    on_screen = sys.stdout.isatty()
    if on_screen:
        with suppress(ImportError):  # Windows has none.
            import readline  # noqa: F401 (gives input() line editing and history)
    print("Ctrl-C ends the thinking, or drops an answer. Ctrl-D leaves.", file=sys.stderr)
    with suppress(EOFError):
        while True:
            if not on_screen:
                print("> ", end="", file=sys.stderr, flush=True)
            if (line := input("> " if on_screen else "")).strip():
                yield line
    print(file=sys.stderr)


async def _ask(
    client: GatewayClient,
    request: dict[str, Any],
    messages: list[Message],
    answer_now: AnswerNow,
    as_json: bool,
) -> Message:
    """Show one reply, and return it as a message for the history."""
    view = ReplyView(stderr_only=as_json)
    thinking, answer, notes = [], [], {}
    facts: dict[str, Any] = {}
    try:
        async with client, answer_now.listening(client, view):
            async for chunk in client.stream_chat({**request, "messages": messages}):
                for choice in chunk.choices or ():
                    delta = choice.delta or Delta()
                    if text := delta.reasoning or delta.reasoning_content:
                        answer_now.thinking = chunk.id
                        thinking.append(text)
                        view.show("thinking", text)
                    if delta.content or choice.finish_reason:
                        answer_now.thinking, facts["finish_reason"] = None, choice.finish_reason
                    if delta.content:
                        answer.append(delta.content)
                        view.show("answer", delta.content)
                    if choice.finish_reason == "length":
                        notes["end"] = "The reply was cut off at the token limit."
                if chunk.usage:
                    notes["counts"] = _counts(chunk.usage, chunk.thinkwire or Thinking())
                    facts |= {"usage": chunk.usage, "thinkwire": chunk.thinkwire}
        view.show("note", "\n".join(notes.values()))
    finally:
        view.end_part()
    if as_json:
        parts = {"reasoning": "".join(thinking) or None, "content": "".join(answer) or None}
        print(json.dumps(parts | msgspec.to_builtins(facts)), flush=True)
    message = {"role": "assistant", "content": "".join(answer)}
    return {**message, "reasoning": "".join(thinking)} if thinking else message


def _counts(usage: Usage, thinking: Thinking) -> str:
    facts = {
        "prompt {}": usage.prompt_tokens,
        "completion {}": usage.completion_tokens,
        "of which thinking {}": usage.reasoning_tokens,
    }
    sources = {"count: {}": thinking.count, "ended by: {}": thinking.thinking_ended}
    counts, how = (
        ", ".join(label.format(value) for label, value in group.items() if value is not None)
        for group in (facts, sources)
    )
    return f"Tokens: {counts} ({how})" if how else f"Tokens: {counts}"
