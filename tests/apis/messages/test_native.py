"""What a Messages client may ask of a Messages upstream, and what becomes of that elsewhere."""

import anthropic
import pytest

from tests.support import providers as play
from tests.support.protocols import named_event
from tests.support.protocols.messages import Messages, events, message
from tests.support.scripted import DONE, chunk, event, says

pytestmark = pytest.mark.usefixtures("reloaded_gateway")

SOURCE = {"type": "text", "media_type": "text/plain", "data": "We have 14 hinges."}
DOCUMENT = {"type": "document", "source": SOURCE, "title": "Stock", "citations": {"enabled": True}}
ASK = {"role": "user", "content": [DOCUMENT, {"type": "text", "text": "How many?"}]}
CITATION = {
    "type": "char_location",
    "cited_text": SOURCE["data"],
    "document_index": 0,
    "document_title": "Stock",
}
CITATION |= {"start_char_index": 0, "end_char_index": 18}
DEFERRED = {
    "name": "stock",
    "description": "Count.",
    "input_schema": {"type": "object"},
    "defer_loading": True,
}


def test_citations_reach_the_client_and_go_back(upstream, caller):
    content = [
        {"type": "text", "text": "There are "},
        {"type": "text", "text": "14 hinges", "citations": [CITATION]},
        {"type": "text", "text": "."},
    ]
    upstream.routes[Messages.path] = events(message(content))
    call = caller("anthropic", "claude-opus-4-8")
    assert [block.model_dump(exclude_none=True) for block in call([ASK]).content] == content
    call([ASK, said := {"role": "assistant", "content": content}, *play.QUESTION])
    assert upstream.sent[1]["messages"][:2] == [ASK, said]


def test_deferred_tools_stay_deferred(upstream, caller):
    claude, found = Messages().on(upstream), [{"type": "tool_reference", "tool_name": "stock"}]
    turns = [
        {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "find", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": found}]},
    ]
    caller("anthropic", "claude-opus-4-8")([*play.QUESTION, *turns], tools=[DEFERRED])
    assert (upstream.sent[0]["tools"], upstream.sent[0]["messages"][1:], claude.refused) == (
        [DEFERRED],
        turns,
        [],
    )


@pytest.mark.parametrize("model", ["claude-opus-4-8", "claude-fable-5-1"])
def test_no_tokens_at_all_only_fill_the_cache(upstream, caller, model):
    Messages().on(upstream)
    reply = caller("anthropic", model)(max_tokens=0)
    assert (reply.content, reply.stop_reason, reply.usage.cache_creation_input_tokens) == (
        [],
        "max_tokens",
        5,
    )
    assert [body["max_tokens"] for body in upstream.sent] == [0]


def test_a_chat_upstream_is_said_to_lack_them(upstream, caller):
    upstream.chat(says([{"content": "14"}], "length"))
    call = caller()
    call([ASK], tools=[DEFERRED], max_tokens=0)
    assert call.headers["thinkwire-adapted"] == "citations, defer_loading, max_tokens=1, thinking=off"


@pytest.mark.parametrize(("model", "thinks"), [("claude-opus-4-8", False), ("claude-opus-5", True)])
def test_an_effort_alone_leaves_the_switch_as_the_model_has_it(upstream, caller, model, thinks):
    Messages().on(upstream)
    reply = caller("anthropic", model)(output_config={"effort": "low"})
    assert (reply.content[0].type == "thinking", upstream.sent[0]["output_config"]) == (
        thinks,
        {"effort": "low"},
    )


def test_an_unknown_server_is_asked_to_think_as_a_chat_client_would_ask(upstream, caller):
    upstream.chat(says([{"content": "14"}]))
    thinking = {"type": "enabled", "budget_tokens": 1024}
    caller("other", "m")(thinking=thinking | {"display": "summarized"})
    assert upstream.sent[0]["thinking"] == thinking


def test_an_overload_inside_a_stream_keeps_its_type(upstream, caller):
    overloaded = named_event("error", error={"type": "overloaded_error", "message": "Overloaded"})
    upstream.routes[Messages.path] = [*events(message([{"type": "text", "text": "So"}]))[:4], overloaded]
    with pytest.raises(anthropic.APIStatusError) as raised:
        caller("anthropic", "claude-opus-5")()
    assert raised.value.body["error"]["type"] == "overloaded_error"


@pytest.mark.parametrize(
    "ending",
    [
        event({"error": {"message": "Too much input.", "code": "context_length_exceeded"}}),
        chunk(finish="model_context_window_exceeded"),
    ],
)
def test_a_full_context_inside_a_stream_is_said_in_anthropics_words(upstream, caller, ending):
    upstream.chat([chunk({"role": "assistant"}), 0.01, ending, DONE])
    with pytest.raises(anthropic.APIStatusError, match="prompt is too long"):
        caller("zai", "glm-5")()


def test_an_answer_that_fills_the_context_does_not_look_complete(upstream, caller):
    upstream.chat(says([{"content": "There"}, {"content": " are"}], "model_context_window_exceeded"))
    assert caller("zai", "glm-5")().stop_reason == "max_tokens"


def test_a_reply_that_takes_longer_than_the_silence_allowed_still_comes(upstream, through):
    first, *rest = events(message([{"type": "text", "text": "14"}]))
    upstream.routes[Messages.path] = lambda body: (
        body["stream"] and [first, *[0.05, named_event("ping")] * 10, *rest]
    )
    client = through("anthropic", limits={"silence_seconds": 0.4})
    assert client.chat("anthropic/claude-opus-5").answer == "14"
