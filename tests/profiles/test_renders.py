"""Each format against what its model's chat template renders."""

import re
from pathlib import Path

import pytest

import thinkwire
from tests.profiles.renders import RENDERS
from thinkwire.profiles.detect import detect_format
from thinkwire.profiles.formats import FORMATS


def each(renders):
    return pytest.mark.parametrize("render", list(renders), ids=lambda render: render.model)


# "Flint" is too common a word to go by.
@each(render for render in RENDERS if render.format != "flint")
def test_the_name_and_the_prompt_pick_the_format(render):
    assert detect_format(render.model) == render.format
    for tail in (render.on, render.off) if render.switch else (render.on,):
        assert detect_format(render.model, render.header + tail) == render.format


@each(RENDERS)
def test_the_switch_and_its_default_are_the_templates(render):
    format = FORMATS[render.format]
    switch = (format.switch, format.switch_on, format.switch_off) if format.switch else ()
    assert repr(switch) == repr(render.switch)
    assert format.thinks_by_default is render.default


@each(RENDERS)
def test_the_block_is_taken_to_be_open_where_the_prompt_opens_it(render):
    format = FORMATS[render.format]
    assert format.opened_by(render.header + render.on) is format.default_opened(True) is bool(render.on)
    assert format.default_opened() is (bool(render.on) and render.default)
    assert format.block("", closed=False).startswith(render.on)
    if render.switch:
        assert not format.opened_by(render.header + render.off)
        assert not format.default_opened(False)


@each(render for render in RENDERS if render.turn)
def test_a_block_has_the_bytes_of_the_templates_turn(render):
    format = FORMATS[render.format]
    assert format.block("T") + "A" == render.turn
    assert format.closing == render.turn[len(format.block("T", closed=False)) : -1]
    parts = thinkwire.split(render.turn.removeprefix(render.on), render.format, opened=bool(render.on))
    assert (parts.reasoning.strip(), parts.content.strip()) == ("T", "A")


@each(render for render in RENDERS if "\n\n</think>" in render.off)
def test_an_empty_block_starts_with_the_one_that_turns_thinking_off(render):
    assert FORMATS[render.format].block("").startswith(render.off)


def test_the_manual_lists_what_no_template_confirms():
    page = (Path(__file__).parents[2] / "docs/reference/formats.md").read_text()

    def listed(label):
        return set(re.findall(r"`(\S+)`", re.search(rf"(?m)^\| {label}.*\|(.*)\|$", page)[1]))

    rendered = {render.format for render in RENDERS}
    aliases = {name for name in FORMATS if any(FORMATS[name] is FORMATS[other] for other in rendered)}
    assert listed("No template") | listed("An engine's variant") | aliases == set(FORMATS)
    assert not listed("No template") & rendered
    assert listed("The template drops") == rendered - {render.format for render in RENDERS if render.turn}
