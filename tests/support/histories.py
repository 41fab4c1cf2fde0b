"""An agent's history in each client API, and an upstream of each protocol that may refuse it."""

import json

from tests.support import scripted
from tests.support.protocols import Said
from tests.support.protocols.messages import Messages
from tests.support.protocols.responses import Responses

CHAT, MESSAGES, RESPONSES, OLLAMA = "/v1/chat/completions", "/v1/messages", "/v1/responses", "/api/chat"
# The dialect of a server that speaks each protocol, and of which nothing else is known.
WIRES = {"local": CHAT, "messages": MESSAGES, "responses": RESPONSES}
ANSWER = "Fine."
DATA = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJ"
_PNG, _PDF, _WAV = (f"data:{kind};base64,{DATA}" for kind in ("image/png", "application/pdf", "audio/wav"))
# By the repair that replaces it, an attachment in each API that has a form for it.
ATTACHMENTS = {
    "images": {
        CHAT: {"type": "image_url", "image_url": {"url": _PNG}},
        MESSAGES: {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": DATA}},
        RESPONSES: {"type": "input_image", "image_url": _PNG},
        OLLAMA: DATA,
    },
    "files": {
        CHAT: {"type": "file", "file": {"filename": "a.pdf", "file_data": _PDF}},
        MESSAGES: {
            "type": "document",
            "source": {"type": "base64", "media_type": "application/pdf", "data": DATA},
        },
        RESPONSES: {"type": "input_file", "filename": "a.pdf", "file_data": _PDF},
    },
    "audio": {
        CHAT: {"type": "input_audio", "input_audio": {"data": DATA, "format": "wav"}},
        RESPONSES: {"type": "input_audio", "audio_url": _WAV},
    },
}


def user(api, text, *parts):
    if api == OLLAMA or not parts:
        return {"role": "user", "content": text} | ({"images": list(parts)} if parts else {})
    kind = "input_text" if api == RESPONSES else "text"
    return {"role": "user", "content": [{"type": kind, "text": text}, *parts]}


def tool_step(api, part):
    """A question, a call, and a result that holds the part."""
    if api == MESSAGES:
        call = {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "f", "input": {}}]}
        result = {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "c1", "content": [part]}],
        }
    elif api == RESPONSES:
        call = {"type": "function_call", "call_id": "c1", "name": "f", "arguments": "{}"}
        result = {"type": "function_call_output", "call_id": "c1", "output": [part]}
    else:
        function = {"name": "f", "arguments": {} if api == OLLAMA else "{}"}
        call = {"role": "assistant", "tool_calls": [{"id": "c1", "type": "function", "function": function}]}
        held = {"content": "", "images": [part]} if api == OLLAMA else {"content": [part]}
        result = {"role": "tool", "tool_call_id": "c1"} | held
    return [user(api, "Open it."), call, result]


def send(client, api, model, history, *, stream=False, headers=None, **fields):
    """The status, the names in `thinkwire-adapted`, and the reply's text as it came."""
    body = {"model": model, "stream": stream, "input" if api == RESPONSES else "messages": history}
    body |= {MESSAGES: {"max_tokens": 4000}, RESPONSES: {"store": False}}.get(api, {}) | fields
    with client.connected() as connection:
        connection.request("POST", api, json.dumps(body), headers or {})
        response = connection.getresponse()
        text = response.read().decode()
    return response.status, set(response.headers.get("thinkwire-adapted", "").split(", ")) - {""}, text


def answering(upstream, refuses=lambda body: False, message="", status=400, says=lambda: ANSWER):
    """Serve all three protocols. A body for which `refuses` holds gets the error."""

    def script(server):
        def reply(body):
            if refuses(body):
                return scripted.error(status, message)
            if server is None:
                return scripted.says([{"content": says()}])(body)
            whole = server.whole(Said(text=says()), body)
            return server.streamed(whole) if body.get("stream") else whole

        return reply

    upstream.routes |= {CHAT: script(None), MESSAGES: script(Messages()), RESPONSES: script(Responses())}


def has(text):
    return lambda body: text in json.dumps(body)
