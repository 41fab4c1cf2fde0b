"""Every frame around each of a model's own markers, with no gateway, so that all of them can be tried."""

import pytest

from tests.reasoning.driver import drive
from tests.reasoning.models import model, request
from tests.support.mentions import ROLES, TURN_MARKERS, markers_of, mentions, pieces
from thinkwire.core.events import Delta
from thinkwire.profiles.formats import FORMATS
from thinkwire.reasoning.call import CallReader
from thinkwire.reasoning.plan import plan

# One format for each set of markers.
NAMES = list({tuple(markers_of(format)): name for name, format in FORMATS.items()}.values())
NAMES = [name for name in NAMES if name != "gpt-oss-stripped" and not FORMATS[name].inline]
THINKING = "They ask about it."
FIRST_WORDS = ["@ is the marker.", "@, they say, is the marker.", "@。它是标记。"]


def processed(profile, fields, *calls):
    """The thinking and the answer that a client gets. Each call is a list of deltas."""
    out = drive(request(stream=True, **fields), profile, *([*one, Delta(finish="stop")] for one in calls)).out
    return "".join(one.thinking for one in out), "".join(one.answer for one in out)


def text(answer):
    return [Delta(answer=piece) for piece in pieces(answer)]


def answers(name):
    """Where the last word is a wrapper's closer, nothing tells it from the end of the answer."""
    format = FORMATS[name]
    every = [answer for marker in markers_of(format) for answer in mentions(marker.strip())]
    return [answer for answer in every if not answer.endswith(format.answer_closers)]


@pytest.mark.parametrize("name", NAMES)
def test_an_answer_after_a_block_is_unchanged(name):
    profile, format = model(format=name), FORMATS[name]
    for answer in answers(name):
        thinking, got = processed(profile, {}, text(format.block(THINKING) + answer))
        assert (thinking.strip(), got.lstrip()) == (THINKING, answer)


@pytest.mark.parametrize("name", [name for name in NAMES if FORMATS[name].switch])
def test_an_answer_with_thinking_off_is_unchanged(name):
    profile = model("ollama", name)
    for answer in answers(name):
        assert processed(profile, {"reasoning_effort": "none"}, text(answer)) == ("", answer)


@pytest.mark.parametrize("exclude", [False, True])
@pytest.mark.parametrize("name", ["qwen3", "granite3_3", "mistral", "gemma4"])
def test_an_answer_after_a_cut_is_unchanged(name, exclude):
    profile, fields = model(format=name), {"reasoning": {"max_tokens": 1, "exclude": exclude}}
    others = [answer for thing in TURN_MARKERS[:2] + ROLES for answer in mentions(thing)]
    lists = ["\n".join(ROLES[at:] + ROLES[:at]) for at in range(len(ROLES))]
    for answer in answers(name) + others + lists:
        assert processed(profile, fields, [Delta(thinking="Hm", tokens=1)], text(answer))[1] == answer


@pytest.mark.parametrize("marker", ["<think>", "</think>"])
@pytest.mark.parametrize("frame", FIRST_WORDS)
def test_a_marker_may_be_the_first_word_of_an_answer(frame, marker):
    answer, qwen = frame.replace("@", marker), model()
    assert processed(model(format=None), {}, text(answer)) == ("", answer)
    assert processed(qwen, {"reasoning_effort": "none"}, text(answer)) == ("", answer)
    assert processed(qwen, {}, [Delta(thinking="Hm"), *text(answer)]) == ("Hm", answer)
    cut = [Delta(thinking="Hm", tokens=1)]
    assert processed(qwen, {"reasoning": {"max_tokens": 1}}, cut, text(answer))[1] == answer


@pytest.mark.parametrize(
    "thinking",
    [
        "It ends at `</think>`. So.",
        "Use `re.sub('.*</think>', '', a)`.",
        'It is "</think>". So.',
        "标记「</think>」。",
    ],
)
def test_a_closer_that_the_thinking_quotes_does_not_end_it(thinking):
    assert processed(model(), {}, text(f"<think>{thinking}</think>Four.")) == (thinking, "Four.")


@pytest.mark.parametrize(
    "thinking",
    [
        *("So it is 4", "It is `4`", 'I say "4"', "It is **4**", "It is 4. ", "所以是四。", "Done 🙂"),
        *("So:\n4\n", "A ` is a backtick."),
        *("```\nprint(4)\n```", "- Add.\n    - Say it.", "It is 4 (a sum)", 'A 2" nail.'),
    ],
)  # fmt: skip
@pytest.mark.parametrize("answer", ["Four.", "\n\nfour", "```\n4\n```", ".gitignore", "4"])
def test_a_closer_after_any_finished_thought_ends_it(thinking, answer):
    for profile, opener in (model(), "<think>"), (model("ollama", "glm53"), ""):
        assert processed(profile, {}, text(f"{opener}{thinking}</think>{answer}")) == (thinking, answer)


def test_a_fence_that_the_thinking_leaves_open_does_not_hide_its_closer():
    assert processed(model(), {}, text("<think>```\nx\n</think>4")) == ("```\nx\n", "4")


@pytest.mark.parametrize("profile", [model(format="deepseek_r1"), model("ollama", "glm53")])
def test_a_slow_plain_answer_comes_once(profile):
    reader = CallReader(plan(request(stream=True), profile), set())
    out = reader.feed([Delta(answer="The answer")]) + reader.stop_holding()
    out += reader.feed([Delta(answer=" is 100."), Delta(finish="stop")])
    assert "".join(one.thinking for one in out) == ""
    assert "".join(one.answer for one in out) == "The answer is 100."


def test_excluded_text_in_doubt_is_held_however_long_it_takes():
    reader = CallReader(plan(request(stream=True, include_reasoning=False), model("ollama", "glm53")), set())
    out = reader.feed([Delta(answer="My secret")]) + reader.stop_holding()
    out += reader.feed([Delta(answer=" plan.</think>Four."), Delta(finish="stop")])
    assert "".join(one.answer for one in out) == "Four."


def test_an_answer_streams_where_no_thinking_is_expected():
    for profile, fields in (
        (model("ollama", "deepseek_v3"), {"include_reasoning": False}),
        (model("ollama"), {}),
    ):
        reader = CallReader(plan(request(stream=True, **fields), profile), set())
        assert [one.answer for one in reader.feed([Delta(answer="It is")])] == ["It is"]
