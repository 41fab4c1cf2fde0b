import re
from pathlib import Path

import msgspec
import pytest

from thinkwire.core.errors import ThinkwireError
from thinkwire.profiles.format import Format
from thinkwire.profiles.formats import FORMATS, find_format

QWEN_TURN = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"


def load(table):
    return msgspec.toml.decode(table, type=Format)


def test_the_manual_lists_every_name():
    page = (Path(__file__).parents[2] / "docs/reference/formats.md").read_text()
    rows = page.partition("## Names")[2].partition("\n## ")[0]
    listed = {name for cell in re.findall(r"(?m)^\| (`.*?) \|", rows) for name in re.findall("`(.*?)`", cell)}
    assert listed == set(FORMATS)


def test_a_shared_name_means_vllms_format_except_on_sglang():
    assert find_format("step5").tool_markers == ()
    assert find_format("step5", sglang=True).tool_markers == ("<tool_call>",)
    assert find_format("qwen3", sglang=True) is FORMATS["qwen3"]


def test_the_users_formats_come_first_and_are_suggested():
    mine = load('openers = ["<plan>"]\nclosers = ["</plan>"]')
    assert find_format("mimo", sglang=True, extra={"mimo": mine}) is mine
    with pytest.raises(ThinkwireError, match="nearest is 'planner'"):
        find_format("planer", extra={"planner": mine})


@pytest.mark.parametrize("name", ["hf", "response_template"])
def test_self_described_formats_are_refused_with_a_reason(name):
    with pytest.raises(ThinkwireError, match="not supported yet"):
        find_format(name)


def test_every_format_can_be_written_as_data():
    for format in FORMATS.values():
        assert msgspec.json.decode(msgspec.json.encode(format), type=Format) == format


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        ('openers = []\nclosers = ["b"]', "`openers` needs"),
        ('openers = ["a"]\nclosers = [""]', "`closers` has a marker that is empty"),
        ('openers = ["a"]\nclosers = ["b"]\ntool_markers = [" "]', "`tool_markers`"),
        ('openers = ["a"]\nclosers = ["b", "c"]\npaired = true', "as many closers"),
        ('openers = ["a"]\nclosers = ["b"]\nopen = "model"', "unknown field `open`"),
        (
            'openers = ["a"]\nclosers = ["b"]\nheaders = {starts=["c"], ends=["d"], tool="(", thinking="e"}',
            "not a regular expression",
        ),
    ],
)
def test_a_wrong_table_is_refused(table, problem):
    with pytest.raises(msgspec.ValidationError, match=problem):
        load(table)


@pytest.mark.parametrize(
    ("name", "unset", "on", "off"),
    [
        ("deepseek_r1", True, True, True),
        ("deepseek_v3", False, True, False),
        ("deepseek_v4", True, True, False),
        ("qwen3", False, False, False),
        ("qwen3_5", True, True, False),
        ("minimax_m3", False, True, False),
        ("gemma4", False, False, False),
    ],
)
def test_the_switch_decides_the_default(name, unset, on, off):
    assert [FORMATS[name].default_opened(switch) for switch in (None, True, False)] == [unset, on, off]


@pytest.mark.parametrize(
    ("name", "prompt", "opened"),
    [
        ("qwen3", QWEN_TURN.format("Hi"), False),
        ("qwen3", QWEN_TURN.format("Hi") + "<think>\n", True),
        ("qwen3", QWEN_TURN.format("Hi") + "<think>\n\n</think>\n\n", False),
        ("qwen3", QWEN_TURN.format("<think> means what?"), False),
        ("qwen3", QWEN_TURN.format("</think>") + "<think>\nThey quote <think>, so", True),
        ("qwen3", "<think>a<tool_call>", False),
        ("qwen3", "The tag is <think>", False),
        ("deepseek_r1", "<｜User｜>Hi<｜Assistant｜><think>\n", True),
        ("mistral", "[INST][THINK] means what?[/INST]", False),
        ("hy_v4", "<｜hy_Assistant｜><think:6c>", True),
        ("gpt-oss", "<|start|>assistant", False),
        ("gpt-oss", "<|start|>assistant<|channel|>analysis<|message|>So", True),
        ("muse", "<|start|>assistant to=self<|message|>", True),
    ],
)
def test_a_prompt_tells_whether_it_opened_the_block(name, prompt, opened):
    assert FORMATS[name].opened_by(prompt) is opened


def test_a_block_is_written_as_the_model_writes_it():
    qwen = FORMATS["qwen3"]
    assert qwen.block("a") == qwen.block("\na\n") == "<think>\na\n</think>\n\n"
    assert qwen.block("") == "<think>\n\n</think>\n\n"
    assert qwen.block("a\n", closed=False) == "<think>\na\n"
    assert FORMATS["gpt-oss"].closing == "<|end|><|start|>assistant<|channel|>final<|message|>"
