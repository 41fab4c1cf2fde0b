import re
from pathlib import Path

import pytest

from tests.reasoning.tool_calls.parsing import parse
from thinkwire.config.load import load_settings
from thinkwire.core.errors import ConfigError
from thinkwire.profiles.formats import FORMATS
from thinkwire.profiles.tool_syntaxes import TOOL_SYNTAXES, detect_tool_syntax, syntax_of_model
from thinkwire.reasoning.tool_calls.events import ToolCall
from thinkwire.reasoning.tool_calls.render import render_calls

PAGE = (Path(__file__).parents[2] / "docs/reference/tool-calls.md").read_text("utf-8")


def loaded(text, folder):
    (folder / "c.toml").write_text(text, "utf-8")
    return load_settings(folder / "c.toml").tool_syntaxes


def test_every_syntax_is_in_the_manual():
    assert [name for name in TOOL_SYNTAXES if f"`{name}`" not in PAGE] == []


def test_the_manuals_own_syntax_reads_its_example(tmp_path):
    config, example = re.search(r"```toml\n(.*?)```\n\nIt reads `(.*?)`", PAGE, re.DOTALL).groups()
    assert parse(example, syntaxes=loaded(config, tmp_path)) == [("get_tide", {"port": "Brest"})]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("", "needs {name}"),
        ("openers = []", "at least one"),
        ('openers = ["{name}:"]', "set `bare`"),
        ('openers = ["<c {name} {name}>"]', "twice"),
        ('openers = ["<c {name} {key}>"]', "cannot have {key}"),
        ('openers = ["<c {name}{any}"]', "needs a text after it"),
        ('openers = ["<c {name}>"]\nclosers = [" "]', "must start with a marker"),
        ('openers = ["<c {name}>"]\narguments = "tags"', "needs `parameter_openers`"),
        ('openers = ["<c {name}>"]\nparameter_openers = ["<{key}>{value}:"]', "must end its template"),
        ('opener = "<c {name}>"', "Did you mean `openers`"),
    ],
)
def test_a_faulty_syntax_is_refused_with_its_cause(keys, cause, tmp_path):
    with pytest.raises(ConfigError, match=re.escape(cause)):
        loaded(f"[tool_syntaxes.mine]\n{keys}", tmp_path)


@pytest.mark.parametrize(
    ("template", "format", "name"),
    [
        (None, "smollm3", "hermes"),
        (None, "granite3_3", "granite"),
        ("<|start_of_role|>system<|end_of_role|>Start with <|tool_call|>.", None, "granite"),
        ("Write <tool_call>\n<function=f>\n<parameter=k>", "qwen3", "qwen_xml"),
        ("{# <arg_key> #}{{ '<tool_call>' }}", None, "hermes"),
        ("Hello", "think", None),
        (None, None, None),
    ],
)
def test_the_template_shows_the_syntax_or_else_the_format_does(template, format, name):
    assert detect_tool_syntax(template, format) == name


@pytest.mark.parametrize(
    ("model", "name"),
    [
        ("openbmb/MiniCPM5-1B", "minicpm5"),
        ("Qwen/Qwen3-8B", "hermes"),
        ("allenai/Olmo-3-7B-Think", "olmo3"),
        ("olmo-3:7b-instruct", "olmo3"),
        ("google/functiongemma-270m-it", "functiongemma"),
        ("stepfun-ai/step3", "step3"),
        ("stepfun-ai/Step-3.5-Flash", "qwen_xml"),
        ("meituan-longcat/LongCat-Flash-Chat", "longcat"),
        ("internlm/internlm2_5-7b-chat", "internlm"),
        ("ibm-granite/granite-20b-functioncalling", "granite_20b"),
        ("my-model", None),
    ],
)
def test_a_models_name_shows_its_syntax(model, name):
    assert syntax_of_model(model) == name


def test_a_formats_marker_starts_its_syntax():
    for name, format in FORMATS.items():
        # SGLang ends these formats' thinking at a marker that their models do not write.
        if format.tool_markers and name not in ("deepseek-v3", "minimax", "hunyuan"):
            syntax = TOOL_SYNTAXES.get(detect_tool_syntax(None, name))
            assert not syntax or render_calls(syntax, [ToolCall("f", "")]).startswith(format.tool_markers), (
                name
            )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("hermes", '<tool_call>\n{"name": "f", "arguments": {"k": "é"}}\n</tool_call>'),
        ("granite", '<|tool_call|>[{"name": "f", "arguments": {"k": "é"}}]'),
        ("qwen_xml", "<tool_call>\n<function=f>\n<parameter=k>\né\n</parameter>\n</function>\n</tool_call>"),
    ],
)
def test_a_call_is_written_as_its_model_writes_it(name, text):
    assert render_calls(TOOL_SYNTAXES[name], [ToolCall("f", '{"k":"\\u00e9"}')]) == text


@pytest.mark.parametrize("arguments", ["[1]", '{"k":'])
def test_arguments_that_are_no_object_cannot_be_written(arguments):
    with pytest.raises(ValueError, match=r"JSON object|truncated"):
        render_calls(TOOL_SYNTAXES["hermes"], [ToolCall("f", arguments)])
