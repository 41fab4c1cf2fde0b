"""The items of a response's output, each written as events from its start to its end."""

from contextlib import suppress
from io import StringIO
from typing import Any, NamedTuple

from thinkwire.apis.responses.events import Events
from thinkwire.apis.responses.tools import Origin
from thinkwire.core.events import Json
from thinkwire.core.jsontext import decode_json, dig


class Form(NamedTuple):
    """One kind of text: where an item holds it, and what its events are called."""

    part: str
    events: str
    holder: str = "content"
    part_events: str = "content_part"
    key: str = "text"
    part_fields: Json = {}
    event_fields: Json = {}


THINKING = Form("reasoning_text", "reasoning_text")
OPEN_THINKING = THINKING._replace(events="reasoning")
SUMMARY = Form("summary_text", "reasoning_summary_text", "summary", "reasoning_summary_part")
REFUSAL = Form("refusal", "refusal", key="refusal")
ANSWER = Form(
    "output_text",
    "output_text",
    part_fields={"annotations": [], "logprobs": []},
    event_fields={"logprobs": []},
)

_PREFIXES = {
    "reasoning": "rs",
    "message": "msg",
    "function_call": "fc",
    "custom_tool_call": "ctc",
    "tool_search_call": "tsc",
    "compaction": "cmp",
}


def response_of(item_id: str) -> str:
    """The id of the response that an output item belongs to, which is embedded in the item's id."""
    return "resp_" + item_id.partition("_")[2].partition("_")[0]


class Output:
    """The items of one response so far, and the token that their ids share."""

    def __init__(self, response_id: str, events: Events) -> None:
        self.events = events
        self.items: list[Json] = []
        self.token = response_id.removeprefix("resp_")


class Item:
    """One output item. Constructing it appends it to the output and writes `output_item.added`."""

    def __init__(self, output: Output, fields: Json) -> None:
        self._events, self._index = output.events, len(output.items)
        item_id = f"{_PREFIXES[fields['type']]}_{output.token}_{self._index}"
        self.fields = {"id": item_id, "status": "in_progress"} | fields
        self._position: Json = {"item_id": item_id, "output_index": self._index}
        self._text = StringIO()
        # The pre-encoded delta event. It is empty if this item streams no deltas.
        self._template = b""
        output.items.append(self.fields)
        self._events.write("response.output_item.added", {"output_index": self._index, "item": self.fields})

    @property
    def text(self) -> str:
        return self._text.getvalue()

    @property
    def is_unfinished(self) -> bool:
        """Whether a call's arguments have started but are not yet a JSON object."""
        return bool(self.text) and not isinstance(_parsed(self.text), dict)

    def add(self, piece: str) -> None:
        self._text.write(piece)
        if self._template:
            self._events.write_delta(self._template, piece)

    def ping(self) -> bool:
        """Write an empty delta. False for a kind of item that has no deltas."""
        self.add("")
        return bool(self._template)

    def end(self, status: str) -> None:
        self.fields["status"] = status
        self._events.write("response.output_item.done", {"output_index": self._index, "item": self.fields})


class Text(Item):
    """A reasoning item or a message, with one part."""

    def __init__(self, output: Output, form: Form, fields: Json) -> None:
        thinks = form in (THINKING, OPEN_THINKING, SUMMARY)
        kind: Json = (
            {"type": "reasoning", "summary": []} if thinks else {"type": "message", "role": "assistant"}
        )
        super().__init__(output, kind | fields | {form.holder: []})
        self.form = form
        self._position[f"{form.holder}_index"] = 0
        self._part = {"type": form.part, form.key: ""} | form.part_fields
        self._events.write(f"response.{form.part_events}.added", self._position | {"part": self._part})
        self._template = self._events.template(
            f"response.{form.events}.delta", self._position | form.event_fields
        )

    def end(self, status: str) -> None:
        form, text = self.form, {self.form.key: self.text}
        self.fields[form.holder] = [part := self._part | text]
        self._events.write(f"response.{form.events}.done", self._position | form.event_fields | text)
        self._events.write(f"response.{form.part_events}.done", self._position | {"part": part})
        super().end(status)


class FunctionCall(Item):
    def __init__(self, output: Output, fields: Json) -> None:
        super().__init__(output, {"type": "function_call", "arguments": ""} | fields)
        self._template = self._events.template("response.function_call_arguments.delta", self._position)

    def end(self, status: str) -> None:
        if not self._text.tell() and status == "completed":
            self.add("{}")  # Clients parse the arguments.
        self.fields["arguments"] = self.text
        final = {key: self.fields[key] for key in ("name", "arguments")}
        self._events.write("response.function_call_arguments.done", self._position | final)
        super().end(status)


class CustomCall(Item):
    """A custom tool call. Its input is wrapped in JSON arguments, so it is written once they are complete."""

    def __init__(self, output: Output, fields: Json) -> None:
        super().__init__(output, {"type": "custom_tool_call", "input": ""} | fields)

    def ping(self) -> bool:
        self._events.write("response.custom_tool_call_input.delta", self._position | {"delta": ""})
        return True

    def end(self, status: str) -> None:
        inner = dig(_parsed(self.text), "input")
        self.fields["input"] = text = inner if isinstance(inner, str) else self.text
        self._events.write("response.custom_tool_call_input.delta", self._position | {"delta": text})
        self._events.write("response.custom_tool_call_input.done", self._position | {"input": text})
        super().end(status)


class SearchCall(Item):
    def __init__(self, output: Output, fields: Json) -> None:
        kind = {"type": "tool_search_call", "execution": "client", "arguments": {}}
        super().__init__(output, kind | {"call_id": fields["call_id"]})

    def end(self, status: str) -> None:
        self.fields["arguments"] = _parsed(self.text)
        super().end(status)


_CALLS = {"function": FunctionCall, "custom": CustomCall, "tool_search": SearchCall}


def start_call(output: Output, call_id: str, origin: Origin) -> Item:
    namespace = {"namespace": origin.namespace} if origin.namespace else {}
    return _CALLS[origin.kind](output, {"call_id": call_id, "name": origin.name} | namespace)


def _parsed(arguments: str) -> Any:
    """Parse the arguments. Invalid JSON goes to the client as the model wrote it."""
    with suppress(ValueError):
        return decode_json(arguments.encode())
    return arguments
