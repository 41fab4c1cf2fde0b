"""What real engines refuse in a history, and how they say that their context is full."""

from tests.support.engines import CONTEXT, in_front_of, on
from tests.support.histories import ATTACHMENTS, CHAT, MESSAGES, send, user


@on("llama-server", "ollama")
def test_a_model_for_text_answers_a_history_with_attachments(engine):
    question = user(CHAT, "Hi", *(parts[CHAT] for parts in ATTACHMENTS.values()))
    with in_front_of(engine) as client:
        status, adapted, text = send(
            client, CHAT, f"e/{engine.model}", [question], max_tokens=4, temperature=0
        )
    assert (status, adapted >= set(ATTACHMENTS)) == (200, True), text


@on("llama-server")
def test_a_prompt_that_is_too_long_is_said_with_its_sizes(engine):
    with in_front_of(engine) as client:
        status, _, text = send(client, MESSAGES, f"e/{engine.model}", [user(CHAT, "apples " * CONTEXT)])
    assert (status, f" tokens > {CONTEXT} maximum" in text) == (400, True)
