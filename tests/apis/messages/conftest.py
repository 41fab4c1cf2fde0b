import json
from dataclasses import dataclass

import pytest
from anthropic.types import Message, RawMessageStreamEvent
from pydantic import TypeAdapter

from tests.support.gateway import HELLO, Client

EVENT = TypeAdapter(RawMessageStreamEvent)


@dataclass
class Caller:
    client: Client
    stream: bool
    model: str

    def sdk(self, key="unused"):
        return self.client.anthropic_sdk(key)

    def __call__(self, messages=HELLO, *, key="unused", max_tokens=4000, **fields):
        """The reply as the SDK gives it, with the headers kept in `self.headers`."""
        api = self.sdk(key).messages
        asked = {"model": self.model, "messages": messages, "max_tokens": max_tokens, "extra_body": fields}
        if not self.stream:
            raw = api.with_raw_response.create(**asked)
            self.headers = raw.headers
            return Message.model_validate_json(raw.http_response.content, strict=True)
        with api.stream(**asked) as events:
            self.headers = events.response.headers
            return events.get_final_message()

    def post(self, path="/v1/messages", **fields):
        body = {"model": self.model, "messages": HELLO, "max_tokens": 4000, "stream": self.stream}
        return self.client.send(path, body | fields)

    def events(self, **fields):
        """The events of a stream, each checked against the SDK's types and the order of blocks."""
        events, opened, count = [], False, 0
        for text in self.post(stream=True, **fields).raw.decode().removesuffix("\n\n").split("\n\n"):
            name, data = text.removeprefix("event: ").split("\ndata: ")
            event = json.loads(data)
            assert event["type"] == name
            if name not in ("ping", "error"):
                EVENT.validate_json(data, strict=True)
            if name.startswith("content_block"):
                assert (event["index"], opened) == (count, name != "content_block_start")
                opened = name != "content_block_stop"
                count += not opened
            events.append(event)
        return events


@pytest.fixture
def caller(through, stream):
    def start(name="vllm", model="qwen3", table=None, **settings):
        return Caller(through(name, table, **settings), stream, f"{name}/{model}")

    return start
