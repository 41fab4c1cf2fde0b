"""Compact a conversation: the model summarizes it, and the client gets the summary as a sealed item."""

from collections.abc import Callable, Iterator
from functools import partial

from msgspec.json import encode
from msgspec.structs import replace

from thinkwire.apis.responses.decode import DecodedRequest
from thinkwire.apis.responses.encode import ResponseEncoder
from thinkwire.apis.responses.listing import in_full, with_ids
from thinkwire.apis.responses.output import Item
from thinkwire.core.errors import ApiError
from thinkwire.core.events import Delta, Json, Summary
from thinkwire.core.request import Request
from thinkwire.reasoning.carry.history import Carried, calls_of
from thinkwire.reasoning.request.attachments import note_for
from thinkwire.reasoning.request.truncation import reply_tokens, without_middle
from thinkwire.reasoning.separate.separator import BYTES_PER_TOKEN

TRIGGER = "compaction_trigger"
_BEFORE = "Here is the transcript of a conversation between a user and an assistant.\n\n<transcript>\n"
_AFTER = """
</transcript>

The assistant will go on with this conversation, but will see only your summary of it. Write that summary. \
Say what the user wants and has ruled out, what has been done and found, and what is left to do. Copy the \
names, paths, numbers and errors that will be needed exactly. Do not go on with the task yourself. Reply \
with the summary alone."""
# An entry of the transcript is not cut to fewer tokens than this, and the user's may be so many times longer.
_MIN_ENTRY, _USER_WEIGHT = 32, 8
# The user's messages that are kept beside the summary take at most an eighth of the window, or of this.
_ASSUMED_WINDOW = 16384
_TOOL_FIELDS = ("tools", "tool_choice", "parallel_tool_calls", "response_format", "stop")


def summary_request(request: Request, window: int | None) -> Request:
    """Ask for a summary of the request's conversation.

    As a transcript, the conversation needs no room for tools, instructions or thinking, suits any template,
    and does not invite the model to make its next tool call.
    """
    entries = [entry for message in request.messages for entry in _entries(message)]
    fields = {name: value for name, value in request.fields.items() if name not in _TOOL_FIELDS}
    most, control = reply_tokens(request.max_tokens, window), request.control
    # However long the model would think, half of the reply is left for the summary.
    reserve = most // 2 if control.answer_reserve is None else control.answer_reserve
    return replace(
        request,
        control=replace(control, answer_reserve=reserve),
        messages=_asking(entries),
        fields=fields | {"max_tokens": most},
        native_api=None,
        native_tools=[],
        phases={},
        schema_fields={},
        only_offered_tools=False,
        shorten=partial(_shorter_transcripts, entries),
    )


def retained(items: list[Json], window: int | None) -> list[Json]:
    """What stays beside a summary: instructions, added tools, and the user's first and latest messages."""
    users = [at for at, item in enumerate(items) if item.get("role") == "user"]
    kept, room = set(), (window or _ASSUMED_WINDOW) // 8 * BYTES_PER_TOKEN
    for at in users[-1:] + users[:1] + users[::-1]:
        if at not in kept and (size := len(encode(items[at].get("content")))) <= room:
            kept.add(at)
            room -= size
    return [
        item
        for at, item in enumerate(items)
        if at in kept or item.get("role") in ("system", "developer") or item.get("type") == "additional_tools"
    ]


def after_triggers(items: list[Json], window: int | None) -> list[Json]:
    """The items of a chain of responses, in which a compaction replaces what came before its trigger."""
    last = next((at for at in reversed(range(len(items))) if items[at].get("type") == TRIGGER), None)
    return items if last is None else retained(items[:last], window) + items[last + 1 :]


class CompactionEncoder(ResponseEncoder):
    """A response whose one item is the model's answer, sealed. Its thinking is not shown."""

    def __init__(self, decoded: DecodedRequest, seal: Callable[[Carried], str]) -> None:
        super().__init__(decoded, seal)
        self._summary: list[str] = []

    def feed(self, deltas: list[Delta]) -> bytes:
        self._summary += (delta.answer for delta in deltas)
        return super().feed([])

    def complete(self, summary: Summary) -> None:
        if not (text := "".join(self._summary).strip()):
            raise ApiError(502, "The model wrote no summary, so nothing was compacted.", code="no_answer")
        item = {"type": "compaction", "encrypted_content": self._seal(Carried(text))}
        Item(self._output, item).end("completed")
        super().complete(summary)


class CompactedEncoder(CompactionEncoder):
    """The body of /responses/compact, whose `output` is the whole of the next request's history."""

    def __init__(self, decoded: DecodedRequest, seal: Callable[[Carried], str], kept: list[Json]) -> None:
        super().__init__(decoded, seal)
        self._kept = kept

    def finish(self, summary: Summary) -> bytes:
        self.complete(summary)
        response = self.response
        output = [*map(in_full, with_ids(self._kept)), *response["output"]]
        shared = {key: response[key] for key in ("id", "created_at", "usage", "thinkwire") if key in response}
        return encode(shared | {"object": "response.compaction", "output": output})


def _entries(message: Json) -> Iterator[tuple[str, str]]:
    """A message's entries in the transcript, each as its label and its text."""
    role, text = message["role"], message["content"]
    if isinstance(text, list):
        text = "\n\n".join((part if part["type"] == "text" else note_for(part))["text"] for part in text)
    if text and role != "system":
        yield "tool result" if role == "tool" else role, text
    for call in calls_of(message):
        yield "tool call", f"{call['function']['name']} {call['function']['arguments']}"


def _transcript(entries: list[tuple[str, str]]) -> str:
    return "\n\n".join(f"[{label}]\n{text}" for label, text in entries)


def _asking(entries: list[tuple[str, str]], tokens: int | None = None) -> list[Json]:
    text = _transcript(entries)
    return [
        {"role": "user", "content": _BEFORE + (without_middle(text, tokens) if tokens else text) + _AFTER}
    ]


def _shorter_transcripts(entries: list[tuple[str, str]], _: list[Json]) -> Iterator[list[Json]]:
    """Each is at least a fifth shorter than the last.

    Long entries lose their middles first, so that the summary covers every step. Only when all are short
    does the transcript lose its own middle.
    """
    most = size = len(_transcript(entries).encode()) // BYTES_PER_TOKEN
    cut = entries
    while (most := most * 3 // 4) >= _MIN_ENTRY:
        cut = [
            (label, without_middle(text, most * (_USER_WEIGHT if label == "user" else 1)))
            for label, text in entries
        ]
        if (now := len(_transcript(cut).encode()) // BYTES_PER_TOKEN) <= size * 4 // 5:
            size = now
            yield _asking(cut)
    while (size := size * 2 // 3) >= _MIN_ENTRY * _USER_WEIGHT:
        yield _asking(cut, size)
