"""Read a reply of Ollama's /api/chat as the chunks of a Chat Completions stream."""

import time
from collections.abc import Iterable
from typing import Any

import msgspec

from thinkwire.core.events import Delta, Json, Summary
from thinkwire.core.ids import random_hex
from thinkwire.upstreams.chat.decode import ChatDecoder
from thinkwire.upstreams.http.errors import parse_error


class OllamaDecoder:
    """Decodes one reply. A non-streaming one has the shape of a stream's last object."""

    def __init__(self, chat: ChatDecoder) -> None:
        self._chat = chat
        self._head = {"id": f"chatcmpl-{random_hex(12)}", "created": int(time.time())}
        self._calls = 0
        self.done = False

    def events(self, events: Iterable[bytes], out: list[Delta]) -> None:
        for data in events:
            self.body(msgspec.json.decode(data), out)

    def body(self, reply: Any, out: list[Delta]) -> None:
        if reply.get("error"):
            raise parse_error(reply)
        message = reply["message"]
        logprobs = {"logprobs": {"content": reply["logprobs"]}} if reply.get("logprobs") else {}
        choice: Json = {"index": 0, "delta": {"reasoning": message.get("thinking")}} | logprobs
        if message.get("thinking") and (message.get("content") or message.get("tool_calls")):
            self._chat.chunk(self._head | {"choices": [choice]}, out)
            choice = {"index": 0, "delta": {}}
        choice["delta"]["content"] = message.get("content")
        if calls := message.get("tool_calls"):
            choice["delta"]["tool_calls"] = list(map(self._call, calls))
        chunk: Json = self._head | {"choices": [choice]}
        if reply.get("done"):
            self.done = True
            finish = reply.get("done_reason") or "stop"
            choice["finish_reason"] = "tool_calls" if finish == "stop" and self._calls else finish
            read, written = reply.get("prompt_eval_count", 0), reply.get("eval_count", 0)
            chunk["usage"] = {
                "prompt_tokens": read,
                "completion_tokens": written,
                "total_tokens": read + written,
            }
        self._chat.chunk(chunk, out)

    def end(self, out: list[Delta]) -> bool:
        return self.done

    def summary(self) -> Summary:
        return self._chat.summary()

    def _call(self, call: Json) -> Json:
        arguments = msgspec.json.encode(call["function"].get("arguments") or {}).decode()
        function = {"name": call["function"]["name"], "arguments": arguments}
        self._calls += 1
        return {"index": self._calls - 1, "id": call.get("id"), "function": function}
