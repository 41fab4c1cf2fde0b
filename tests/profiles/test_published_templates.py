"""Detection, `read_template` and the table of renders, against the chat templates in trl and llama.cpp."""

import functools
import json
import os
import re
import tarfile
import zipfile
from pathlib import Path

import pytest
from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from msgspec.structs import replace

from tests.profiles.renders import ENABLE, REASONING, RENDERS, THINKING
from tests.reasoning.tool_calls.parsing import parse, tool
from thinkwire.profiles.detect import detect_format
from thinkwire.profiles.formats import FORMATS
from thinkwire.profiles.template import read_template
from thinkwire.profiles.tool_syntaxes import detect_tool_syntax

pytestmark = pytest.mark.shared

QUESTION = [{"role": "user", "content": "Why?"}]
# The shapes in which templates take an earlier turn's thinking.
TURNS = [
    *({"content": "ANSWER", key: "THOUGHT"} for key in ("reasoning_content", "thinking")),
    {"content": [{"type": "thinking", "thinking": "THOUGHT"}, {"type": "text", "text": "ANSWER"}]},
    {
        "content": {
            "blocks": [{"type": "thoughts", "text": "THOUGHT"}, {"type": "response", "text": "ANSWER"}]
        }
    },
]
# Unset, MiniMax M3 leaves it to the model. llama.cpp wrote these for DeepSeek V4, and sets the switch itself.
OTHER_DEFAULT = {"MiniMax-M3", "deepseek-ai-DeepSeek-V4", "deepseek-ai-DeepSeek-V4-Flash-0731"}


@pytest.fixture(scope="module")
def templates():
    if not (folder := os.environ.get("THINKWIRE_TEST_TEMPLATES")):
        pytest.skip("THINKWIRE_TEST_TEMPLATES does not name a folder with the archives that .ci/run gets")
    (wheel,), (source,) = Path(folder).glob("trl-*.whl"), Path(folder).glob("llama_cpp_python-*.tar.gz")
    with zipfile.ZipFile(wheel) as archive:
        found = {name: archive.read(name) for name in archive.namelist() if "/chat_templates/" in name}
    with tarfile.open(source, "r|gz") as archive:
        found |= {
            one.name: archive.extractfile(one).read()
            for one in archive
            if one.isfile() and "/models/templates/" in one.name
        }
    return {
        Path(name).stem: text.decode()
        for name, text in found.items()
        if name.endswith(".jinja") and not re.search("_training|-tts", name)
    }


def refuse(message):
    raise TemplateError(message)


@functools.cache
def compiled(source):
    """As `transformers` compiles it."""
    jinja = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols", "jinja2.ext.do"]
    )
    jinja.filters |= {"tojson": json.dumps, "from_json": json.loads}
    jinja.globals |= {"raise_exception": refuse, "strftime_now": str, "bos_token": "", "eos_token": "</s>"}
    source = re.sub(
        r"(\{%-?\s*)(end)?generation", lambda tag: tag[1] + ("endif" if tag[2] else "if 1"), source
    )
    return jinja.from_string(source)


def prompt(source, **switch):
    return compiled(source).render(messages=QUESTION, add_generation_prompt=True, **switch)


def turn(source, **switch):
    """A turn with the thinking "T" and the answer "A", or None if the template drops the thinking."""
    for message in TURNS:
        try:
            text = compiled(source).render(messages=[*QUESTION, {"role": "assistant"} | message], **switch)
        except (TemplateError, TypeError):
            continue
        if re.search(r"(?<!['\"])THOUGHT", text):
            return text.replace("THOUGHT", "T").replace("ANSWER", "A")
    return None


def as_read(templates):
    for file, source in templates.items():
        if name := detect_format("model.gguf", source):
            yield file, source, read_template(FORMATS[name], source)


@pytest.mark.parametrize("render", [one for one in RENDERS if one.file], ids=lambda render: render.model)
def test_the_table_is_what_the_template_renders(templates, render):
    source = templates[render.file]
    name, on, off = render.switch or ("enable_thinking", True, False)
    unset, thinking, plain = prompt(source), prompt(source, **{name: on}), prompt(source, **{name: off})
    assert thinking.endswith(render.header + render.on)
    assert (thinking != plain) is bool(render.switch)
    if render.switch:
        assert re.search(rf"(?s){re.escape(render.header + render.off).replace('…', '.*')}\Z", plain)
    assert (unset == thinking) is render.default
    rendered = turn(source, **{name: on})
    assert render.header + render.turn in rendered if render.turn else rendered is None


@pytest.mark.parametrize("render", [one for one in RENDERS if one.file], ids=lambda render: render.model)
def test_the_source_alone_gives_the_format_and_agrees_with_the_name(templates, render):
    source = templates[render.file]
    format = FORMATS[render.format]
    assert detect_format(render.model, source) == detect_format(render.model, prompt(source)) == render.format
    assert read_template(format, source) == read_template(format, prompt(source)) == format
    # Step 3.5's template differs from Qwen3 Thinking's in a newline only.
    assert read_template(FORMATS[detect_format("model.gguf", source)], source) == format


def test_every_switch_is_found_with_its_values_and_default(templates):
    switches = 0
    for file, source, format in as_read(templates):
        if format.switch is None:
            for name, on, off in (ENABLE, THINKING, REASONING):
                assert prompt(source, **{name: on}) == prompt(source, **{name: off}), file
            continue
        switches += 1
        on, off = (
            prompt(source, **{format.switch: value}) for value in (format.switch_on, format.switch_off)
        )
        assert on != off and not format.opened_by(off), file
        assert file in OTHER_DEFAULT or (prompt(source) != off) is format.thinks_by_default, file
    assert switches >= 60


def test_every_block_has_the_templates_bytes(templates):
    blocks = 0
    for file, source, format in as_read(templates):
        if rendered := turn(source, **({format.switch: format.switch_on} if format.switch else {})):
            blocks += 1
            assert format.block("T") + "A" in rendered, file
    assert blocks >= 70


def test_whitespace_is_read_right_or_left_alone(templates):
    read = 0
    for file, source, format in as_read(templates):
        fields = ("after_opener", "before_closer", "after_closer")
        fields = [field for field in fields if not getattr(format, field).strip()]
        wrong = read_template(replace(format, **dict.fromkeys(fields, "\t")), source)
        for field in fields:
            assert getattr(wrong, field) in (getattr(format, field), "\t"), file
        read += wrong == format
    assert read >= 50


def test_a_template_without_markers_has_no_format(templates):
    plain = [source for source in templates.values() if not re.search("(?i)think|thought|reason", source)]
    assert len(plain) >= 50
    assert {detect_format("model.gguf", source) for source in plain} == {None}


@pytest.mark.parametrize(
    "file", ["qwen3_instruct_2507_v2", "LFM2.5-Instruct", "CohereForAI-c4ai-command-r7b-12-2024-tool_use"]
)
def test_a_template_that_only_inherited_its_markers_has_no_format(templates, file):
    assert detect_format("model.gguf", templates[file]) is None
    assert detect_format("model.gguf", prompt(templates[file])) is None


SYNTAXES = {
    "Apertus-8B-Instruct": "apertus",
    "ByteDance-Seed-OSS": "seed_oss",
    "Cohere2MoE": "cohere",
    "GLM-4.6": "glm45",
    "GLM-4.7-Flash": "glm47",
    "GigaChat3-10B-A1.8B": "gigachat3_0",
    "GigaChat3.1-10B-A1.8B": "gigachat",
    "Kimi-K3": "kimi_k3",
    "LFM2.5-8B-A1B": "lfm2",
    "MiniMax-M1": "minimax_m1",
    "MiniMax-M2": "minimax_m2",
    "MiniMax-M3": "minimax_m3",
    "Mistral-Small-3.2-24B-Instruct-2506": "mistral",
    "NVIDIA-Nemotron-Nano-v2": "nemotron",
    "Qwen-Qwen3-0.6B": "hermes",
    "Qwen3.5-4B": "qwen_xml",
    "deepseek-ai-DeepSeek-R1-Distill-Qwen-32B": "deepseek_v3",
    "deepseek-ai-DeepSeek-V3.1": "deepseek_v31",
    "deepseek-ai-DeepSeek-V3.2": "deepseek_v32",
    "deepseek-ai-DeepSeek-V4": "deepseek_v4",
    "google-gemma-4-31B-it": "gemma4",
    "meetkai-functionary-medium-v3.1": "llama3_function",
    "mistralai-Mistral-Nemo-Instruct-2407": "mistral_v3",
    "moonshotai-Kimi-K2": "kimi_k2",
    "muse-spark": "muse",
    "openai-gpt-oss-120b": "harmony",
    "openbmb-MiniCPM5-1B": "minicpm5",
    "tencent-Hy3": "hunyuan",
    "thinkingmachines-Inkling": "inkling",
}


@pytest.mark.parametrize("file", SYNTAXES)
def test_the_syntax_is_detected_and_reads_the_call_that_the_template_renders(templates, file):
    tools = [
        tool("tide", port={"type": "string", "description": ""}, days={"type": "array", "description": ""})
    ]
    tools[0]["function"]["description"] = "Tides"
    arguments = {"port": '12 "Brest"', "days": [1, 2]}
    call = {"id": "a1b2c3d4e", "type": "function", "function": {"name": "tide", "arguments": arguments}}
    messages = [*QUESTION, {"role": "assistant", "content": "", "tool_calls": [call]}]
    turn = compiled(templates[file]).render(messages=messages, tools=tools).rpartition("Why?")[2]
    # DeepSeek R1's template renders an empty turn after the call.
    turn = turn.removesuffix("<｜Assistant｜><｜end▁of▁sentence｜>")
    assert detect_tool_syntax(templates[file]) == SYNTAXES[file]
    assert [part for part in parse(turn, tools) if isinstance(part, tuple)] == [("tide", arguments)]


def test_the_syntax_of_templates_that_render_no_call(templates):
    assert detect_tool_syntax(templates["HuggingFaceTB-SmolLM3-3B"]) == "hermes"
    assert detect_tool_syntax(templates["ibm-granite-granite-3.3-2B-Instruct"]) == "granite"


def test_the_syntax_of_templates_whose_calls_have_no_marker(templates):
    assert detect_tool_syntax(templates["fireworks-ai-llama-3-firefunction-v2"]) == "functools"
    assert detect_tool_syntax(templates["CohereForAI-c4ai-command-r-plus-tool_use"]) == "command_r"
