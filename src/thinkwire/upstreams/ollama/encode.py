"""Translate a Chat Completions body to one for Ollama's /api/chat."""

from msgspec.structs import replace

from thinkwire.core.errors import bad_field
from thinkwire.core.events import Json
from thinkwire.core.jsontext import dig
from thinkwire.reasoning.plan import CallPlan
from thinkwire.reasoning.request.calls import arguments_of
from thinkwire.upstreams.chat import encode as chat_encode
from thinkwire.upstreams.chat.decode import ChatDecoder
from thinkwire.upstreams.ollama.decode import OllamaDecoder
from thinkwire.upstreams.reshape import parts_of, pick_present, validating
from thinkwire.upstreams.wire import Outgoing

PATH = "/api/chat"
# The options that OpenAI's API lacks. A chat request holds them as fields of the same names.
SAMPLERS = ("top_k", "min_p", "typical_p", "repeat_penalty", "repeat_last_n")
_OPTIONS = ("temperature", "top_p", "seed", "presence_penalty", "frequency_penalty", *SAMPLERS)


def encode_request(plan: CallPlan) -> Outgoing:
    """The body still has chat's shape. `native_body` translates it once the context's size is known."""
    chat = chat_encode.encode_request(plan)
    assert isinstance(chat.decoder, ChatDecoder)
    body = chat.body | {"messages": plan.request.messages}  # Decoded, and not as the client's bytes.
    return replace(chat, path=PATH, body=body, decoder=OllamaDecoder(chat.decoder))


def native_body(chat: Json, num_ctx: int) -> Json:
    """An option that the request does not set is left to the Modelfile."""
    options = pick_present(chat, *_OPTIONS) | {"num_ctx": num_ctx}
    if chat.get("max_tokens") is not None:
        options["num_predict"] = chat["max_tokens"]
    if stop := chat.get("stop"):
        options["stop"] = [stop] if isinstance(stop, str) else stop
    body = pick_present(chat, "model", "tools", "logprobs", "top_logprobs", "_debug_render_only") | {
        "messages": _messages(chat["messages"]),
        "options": options,
        "stream": bool(chat.get("stream")),
        # Otherwise Ollama silently drops the oldest messages, and then the oldest tokens as the reply grows.
        "truncate": False,
        "shift": False,
    }
    if effort := chat.get("reasoning_effort"):
        body["think"] = effort != "none" and effort
    if (kind := dig(chat, "response_format.type")) in ("json_object", "json_schema"):
        schema = dig(chat, "response_format.json_schema.schema") if kind == "json_schema" else None
        body["format"] = schema or "json"
    return body


def _messages(messages: list[Json]) -> list[Json]:
    written: list[Json] = []
    tool_names: dict[str | None, str] = {}
    for at, message in enumerate(messages):
        with validating(name := f"messages[{at}]"):
            written += _contents(message, name)
            if message.get("reasoning"):
                written[-1]["thinking"] = message["reasoning"]
            for call in message.get("tool_calls") or ():
                function = {"name": call["function"]["name"], "arguments": arguments_of(call["function"])}
                written[-1].setdefault("tool_calls", []).append(
                    pick_present(call, "id") | {"function": function}
                )
                tool_names[call.get("id")] = function["name"]
            if message["role"] == "tool":
                tool_name = message.get("name") or tool_names.get(message.get("tool_call_id"), "")
                written[-1] |= pick_present(message, "tool_call_id") | {"tool_name": tool_name}
    return written


def _contents(message: Json, name: str) -> list[Json]:
    """Ollama puts a message's images before its text, so a user's message is split to keep their order."""
    role = message["role"]
    groups: list[tuple[list[str], list[str]]] = [([], [])]
    for part in parts_of(message.get("content")):
        images, texts = groups[-1]
        if part["type"] == "text":
            texts.append(part["text"])
        elif texts and role == "user":
            groups.append(([_base64(part, name)], []))
        else:
            images.append(_base64(part, name))
    return [
        {"role": role, "content": "\n\n".join(texts)} | ({"images": images} if images else {})
        for images, texts in groups
    ]


def _base64(part: Json, name: str) -> str:
    """Ollama takes sound among the images."""
    if part["type"] == "input_audio":
        return str(part["input_audio"]["data"])
    if part["type"] != "image_url":
        raise bad_field(name, "has a type of content part that Ollama does not support")
    head, found, data = str(dig(part, "image_url.url") or part["image_url"]).partition(";base64,")
    if not (found and head.startswith("data:")):
        raise bad_field(name, "has a link to an image, which Ollama does not support. Send it in base64")
    return data
