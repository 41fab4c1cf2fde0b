import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from thinkwire.profiles.detect import detect_format
from thinkwire.profiles.formats import FORMATS
from thinkwire.profiles.template import read_template

QWEN = FORMATS["qwen3"]


def switch_of(source, format=QWEN):
    read = read_template(format, source + "<think>")
    return read.switch and (read.switch, read.switch_on, read.switch_off, read.thinks_by_default)


@pytest.mark.parametrize(
    ("source", "switch"),
    [
        ("{% if thinking %}a{% endif %}", ("thinking", True, False, False)),
        ("{% if thinking is defined and thinking %}a{% endif %}", ("thinking", True, False, False)),
        ("{% if thinking is defined and not thinking %}a{% endif %}", ("thinking", True, False, True)),
        ("{% set reasoning = reasoning | default(True) %}", ("reasoning", True, False, True)),
        (
            "{%- if not enable_thinking is defined -%}\r\n{%- set enable_thinking=false -%}{% endif %}",
            ("enable_thinking", True, False, False),
        ),
        (
            "{% set effort = reasoning_effort | default('no_think') %}",
            ("reasoning_effort", "high", "no_think", False),
        ),
        ("{% if thinking_mode == 'off' %}a{% endif %}", ("thinking_mode", "on", "off", True)),
        ("{% if thinking_budget == 0 %}a{% endif %}", ("thinking_budget", -1, 0, True)),
        ("{% if thinking or enable_thinking is false %}a{% endif %}", ("enable_thinking", True, False, True)),
    ],
)
def test_the_switch_is_the_one_that_the_source_reads(source, switch):
    assert switch_of(source) == switch


@pytest.mark.parametrize(
    "source",
    [
        "{# enable_thinking #}{{ 'enable_thinking' }} enable_thinking",
        "{{ message.thinking }}{{ message['thinking'] }}{% if preserve_thinking %}a{% endif %}",
        "{% set reasoning = message.reasoning %}{{ reasoning }}",
        "{% set ns = namespace(enable_thinking=true) %}{{ ns.enable_thinking }}",
        "{{ reasoning_effort }}{% if tool_choice == 'none' %}a{% endif %}",
        "{% if enable_thinking is defined and enable_thinking is false %}{{ raise_exception('No') }}",
    ],
)
def test_a_word_that_the_caller_cannot_set_to_off_is_no_switch(source):
    assert switch_of(source) is None


def test_a_formats_own_switch_is_kept_if_the_source_reads_it():
    mine = replace(QWEN, switch="plan", switch_on="yes", switch_off="no")
    assert switch_of("{% if plan == 'no' or thinking %}a{% endif %}", mine) == ("plan", "yes", "no", True)


@pytest.mark.parametrize(
    ("source", "block"),
    [
        ("{{ '<think>' + m.thought.strip('\\n') + '</think>' + m.content }}", "<think>T</think>"),
        ('{% set c = "<think>\\n" ~ (r | trim) ~ "\\n</think>\\n" %}', "<think>\nT\n</think>\n"),
        ("<think>\r\n{{ r }}\r\n</think>\r\n  {% if c %}\r\n{{ c }}{% endif %}", "<think>\nT\n</think>\n"),
        ("<think>\n  {{- r -}}\n</think>\n  {{- c }}", "<think>T</think>"),
        (
            "{% set a = '<think>' %}{% set b = '</think>' %}"
            "{% if r %}{{ a ~ r ~ b }}{% else %}{{ '\\n\\n' ~ b }}{% endif %}{{ ' ' ~ c }}",
            "<think>T</think> ",
        ),
        ("{{ '<think>\\n\\n</think>\\n' }}", "<think>\nT\n</think>\n"),
        # Nothing shows what follows the closer.
        ("{% set parts = ['<think>' ~ r ~ '</think>'] %}", "<think>T</think>\n\n"),
        # The two turns disagree on what comes before the closer.
        ("<think>{{ a }} </think>{{ b }}<think>{{ a }}</think>{{ b }}", "<think>T\n</think>"),
    ],
)
def test_the_whitespace_is_the_one_that_the_source_writes(source, block):
    assert read_template(QWEN, source).block("T") == block


def test_a_wrapper_stays_in_the_closing():
    source = "{{ '<think>' + r + '</think>' + c }}"
    assert read_template(FORMATS["ernie45"], source).block("T") == "<think>T</think>\n<response>\n"


@pytest.mark.parametrize(
    ("name", "template", "block"),
    [
        ("hy_v4", "<｜hy_Assistant｜><think:6c>", "<think:6c>T</think:6c>"),
        ("hy_v3", "<｜hy_Assistant｜><think></think>", "<think>T</think>"),
        ("hy_v3", "{% set tail = ':6c' %}{{ '<think{}>'.format(tail) }}", "<think:6c>T</think:6c>"),
        ("k2_horizon", "assistant\n<ifm|think_fast>\n", "<ifm|think_fast>\nT</ifm|think_fast>"),
    ],
)
def test_the_markers_are_spelled_as_the_template_spells_them(name, template, block):
    assert read_template(FORMATS[name], template).block("T") == block


@pytest.mark.parametrize(
    "template",
    [
        None,
        "",
        "<|im_start|>assistant\n<think></think>",
        "{% for m in messages %}{{ m.content }}{% endfor %}",
        # Ollama's template for Qwen3 has this whitespace, which the model does not write.
        "{{ if .Thinking }}<think>{{ .Thinking }}</think>\n{{ end }}{{ .Content }}",
    ],
)
def test_a_template_that_cannot_tell_changes_nothing(template):
    assert read_template(QWEN, template) == QWEN


PIECES = [
    "{{",
    "}}",
    "{%",
    "%}",
    "{#",
    "#}",
    "-",
    "'",
    '"',
    "\\",
    "(",
    ")",
    "\n",
    " set a = ",
    " if ",
    " else ",
]


@given(st.lists(st.sampled_from([*PIECES, "<think>", "</think>", "thinking", "{}'.format(a)"])).map("".join))
def test_a_broken_template_is_read_without_an_error(source):
    assert read_template(QWEN, source).closers == QWEN.closers
    assert detect_format("Qwen3-8B", source) in FORMATS
