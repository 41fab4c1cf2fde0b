"""Images, files and audio for a model that cannot take them, and for one that can."""

import base64
import json

import pytest

from tests.reasoning.models import model, request
from tests.support.histories import (
    ATTACHMENTS,
    CHAT,
    DATA,
    MESSAGES,
    OLLAMA,
    RESPONSES,
    WIRES,
    answering,
    has,
    send,
    tool_step,
    user,
)
from thinkwire.core.errors import ApiError
from thinkwire.reasoning.plan import plan
from thinkwire.reasoning.request.refusals import repaired_after
from thinkwire.upstreams.failures import classify

pytestmark = pytest.mark.usefixtures("reloaded_gateway")

IMAGE, FILE, AUDIO = (ATTACHMENTS[kind][CHAT] for kind in ("images", "files", "audio"))
NOTE = "was attached here"


def every_history():
    for kind, parts in ATTACHMENTS.items():
        for api, part in parts.items():
            yield kind, api, [user(api, "Look.", part)]
            yield kind, api, tool_step(api, part)


@pytest.mark.parametrize("wire", WIRES)
def test_a_model_for_text_gets_a_note_and_the_client_is_told(through, upstream, wire, stream):
    answering(upstream, has(DATA), "This is not a multimodal model")
    client = through(wire)
    for kind, api, history in every_history():
        status, adapted, text = send(client, api, f"{wire}/m", history, stream=stream)
        assert (status, kind in adapted) == (200, True), (api, text)
        assert has(NOTE)(upstream.sent[-1])


@pytest.mark.parametrize("wire", WIRES)
def test_a_model_that_takes_them_gets_them_in_one_call(through, upstream, wire):
    answering(upstream)
    client = through(wire)
    for kind, api, history in every_history():
        upstream.sent.clear()
        status, adapted, _ = send(client, api, f"{wire}/m", history)
        has_a_form = (wire, kind) != ("messages", "audio")
        assert (status, kind not in adapted) == (200, has_a_form)
        assert list(map(has(DATA), upstream.sent)) == [has_a_form]


def left_out_after(message, history, status=400):
    """The repairs that are made, one refusal after another, if the upstream always gives this one."""
    asked, profile, made = request(), model("generic"), []
    asked.messages = history
    while asked := repaired_after(
        classify(ApiError(status, message), plan(asked, profile), ()), asked, profile
    ):
        made += plan(asked, profile).request.notes.adapted - set(made)
    return made


@pytest.mark.parametrize(
    ("status", "message", "first"),
    [
        (500, "image input is not supported - hint: you may need to provide the mmproj", "images"),
        (500, "audio input is not supported - hint: you may need to provide the mmproj", "audio"),
        (500, "this model is missing data required for image input", "images"),
        (404, "No endpoints found that support image input", "images"),
        (404, "No endpoints found that support input audio", "audio"),
        (400, "messages[3]: unknown variant `image_url`, expected `text` at line 1 column 90", "images"),
        (400, "unknown variant `input_audio`, expected one of `text`, `image_url`, `file`", "audio"),
        (400, "Invalid content type. image_url is only supported by certain models.", "images"),
        (400, "Invalid value: 'file'. Supported values are: 'text', 'image_url' and 'input_audio'.", "files"),
        (400, "At most 0 image(s) may be provided in one prompt.", "images"),
        (400, "Model does not support images. Please use a model that does.", "images"),
        (400, "Image input is not enabled for this model", "images"),
        (400, "This model cannot read PDF documents.", "files"),
        (501, "Unknown part type: file", "files"),
        # These do not say which part it is.
        (400, "unsupported content[].type", "files"),
        (400, "invalid message format", "files"),
        (400, "messages[0].content must be a string", "files"),
        (400, "Unexpected item type in content.", "files"),
        (404, "Only 'text' content type is supported.", "files"),
    ],
)
def test_a_refusal_costs_the_kind_that_it_names(status, message, first):
    assert left_out_after(message, [user(CHAT, "Look.", IMAGE, FILE, AUDIO)], status)[0] == first


BAD_IMAGE = [
    "Could not process image",
    "You uploaded an unsupported image. Please make sure your image is valid.",
    "messages.0.content.1.image.source.base64: image exceeds 5 MB maximum",
    "The image data you provided does not represent a valid image.",
    "cannot identify image file <_io.BytesIO object>",
    "Failed to load image or audio file",
    "At most 1 image(s) may be provided in one prompt.",
]


@pytest.mark.parametrize("message", BAD_IMAGE)
def test_a_bad_image_is_the_users_to_mend_only_in_the_newest_question(message):
    question = user(CHAT, "Look.", IMAGE)
    assert left_out_after(message, [question]) == []
    later = [question, {"role": "assistant", "content": "A cat."}, user(CHAT, "Thanks.")]
    for history in later, tool_step(CHAT, IMAGE):
        assert left_out_after(message, history) == ["earlier_attachments"]


@pytest.mark.parametrize("message", ["temperature must be at most 2", "The model `m` does not exist."])
def test_a_refusal_of_something_else_costs_no_attachment(message):
    assert left_out_after(message, tool_step(CHAT, IMAGE)) == []


def test_a_model_that_takes_images_only_from_the_user_still_sees_a_tools(through, upstream):
    def in_a_result(body):
        return any(one["role"] == "tool" and has(DATA)(one) for one in body["messages"])

    answering(upstream, in_a_result, "Image URLs are only allowed for messages with role 'user'")
    status, adapted, _ = send(through("local"), CHAT, "local/m", tool_step(CHAT, IMAGE))
    assert (status, adapted) == (200, {"tool_attachments"})
    assert upstream.sent[-1]["messages"][-1] == {"role": "user", "content": [IMAGE]}


def test_sound_among_an_ollama_clients_images_is_audio(through, upstream):
    answering(upstream)
    sound = base64.b64encode(b"RIFF\0\0\0\0WAVEfmt ").decode()
    send(through("local"), OLLAMA, "local/m", [user(OLLAMA, "Listen.", sound)])
    assert upstream.sent[0]["messages"][0]["content"][0]["input_audio"] == {"data": sound, "format": "wav"}


def test_a_file_of_text_is_given_as_text_and_the_image_beside_it_stays(through, upstream):
    answering(upstream, has("file_data"), "Unknown part type: file")
    data = "data:text/csv;base64," + base64.b64encode("wren,3\nmésange,2".encode()).decode()
    file = {"type": "file", "file": {"filename": "birds.csv", "file_data": data}}
    send(through("local"), CHAT, "local/m", [user(CHAT, "Sum.", file, IMAGE)])
    _, shown, image = upstream.sent[-1]["messages"][0]["content"]
    assert (shown["text"], image) == ("[A file (birds.csv) is attached:]\nwren,3\nmésange,2", IMAGE)


@pytest.mark.parametrize("wire", WIRES)
def test_the_id_of_an_uploaded_file_reaches_no_upstream(through, upstream, wire):
    answering(upstream)
    client = through(wire)
    for api, part in (
        (MESSAGES, {"type": "document", "source": {"type": "file", "file_id": "file_9"}}),
        (RESPONSES, {"type": "input_file", "file_id": "file_9"}),
    ):
        assert send(client, api, f"{wire}/m", [user(api, "Read.", part)])[:2] == (200, {"files"})
        assert NOTE in (sent := json.dumps(upstream.sent[-1])) and "file_9" not in sent


def test_a_malformed_part_and_a_request_without_repairs_get_the_refusal(through, upstream):
    answering(upstream, has("image_url"), "image input is not supported")
    client = through("local")
    assert send(client, CHAT, "local/m", [user(CHAT, "Look.", {"type": "image_url"})])[0] == 400
    off = {"thinkwire-repair": "off"}
    assert send(client, CHAT, "local/m", [user(CHAT, "Look.", IMAGE)], headers=off)[0] == 400
