import pytest

from thinkwire.profiles import detect
from thinkwire.profiles.detect import detect_format
from thinkwire.profiles.formats import FORMATS


@pytest.mark.parametrize(
    ("model", "name", "opened"),
    [
        ("deepseek-ai/DeepSeek-R1-Distill-Qwen-1.5B", "deepseek_r1", True),
        ("deepseek-r1-distill-llama-70b", "deepseek_r1", True),
        ("deepseek-ai/DeepSeek-R1-0528-Qwen3-8B", "deepseek_r1", True),
        ("deepseek-r1:1.5b", "deepseek_r1", True),
        ("us.deepseek.r1-v1:0", "deepseek_r1", True),
        ("deepseek/deepseek-chat-v3.1", "deepseek_v3", False),
        ("accounts/fireworks/models/deepseek-v3p2", "deepseek_v3", False),
        ("deepseek-ai/DeepSeek-V4.1-Flash", "deepseek_v41", True),
        ("Qwen/Qwen3-8B", "qwen3", False),
        ("Qwen3-0.6B-Q8_0.gguf", "qwen3", False),
        ("qwen3:4b", "qwen3", False),
        ("qwen-3-32b", "qwen3", False),
        ("/hub/models--Qwen--Qwen3-8B/snapshots/b968826d", "qwen3", False),
        ("Qwen/Qwen3-4B-Thinking-2507", "qwen3-thinking", True),
        ("Qwen/QwQ-32B", "qwen3-thinking", True),
        ("Qwen/Qwen3.5-9B", "qwen3_5", True),
        ("Qwen/Qwen3.8-27B", "qwen3_5", True),
        ("qwen3.5:0.8b", "qwen3_5_small", False),
        ("zai-org/GLM-4.5-Air", "glm45", False),
        ("zai-org/GLM-4.7", "glm47", True),
        ("zai-org/GLM-5.3", "glm53", True),
        ("gpt-oss:20b", "openai_gptoss", False),
        ("openai/gpt-oss-safeguard-20b", "openai_gptoss", False),
        ("MiniMaxAI/MiniMax-M2.5", "minimax_m2", True),
        ("moonshotai/Kimi-K2-Thinking", "kimi_k2_thinking", False),
        ("kimi-k2.6", "kimi_k2", True),
        ("magistral-medium-latest", "mistral", False),
        ("google/gemma-4-31B-it", "gemma4", False),
        ("allenai/Olmo-3-7B-Think", "olmo3", True),
        ("granite3.2:8b", "granite", False),
        ("granite3.3:8b", "granite3_3", False),
        ("ibm-granite/granite-3.3-2b-instruct", "granite3_3", False),
        ("HuggingFaceTB/SmolLM3-3B", "smollm3", False),
    ],
)
def test_a_name_picks_the_format_and_who_opens_the_block(model, name, opened):
    assert detect_format(model) == name
    assert FORMATS[name].default_opened() is opened


@pytest.mark.parametrize(
    "model",
    [
        "",
        "meta-llama/Llama-3.1-8B-Instruct",
        "Qwen/Qwen2.5-3B-Instruct",
        "Qwen/Qwen3-4B-Instruct-2507",
        "Qwen/Qwen3-Coder-Next",
        "Qwen/Qwen3-Embedding-0.6B",
        "Qwen/Qwen3.5-9B-Base",
        "Qwen/QwQ-32B-Preview",
        "qwen:4b",
        "gemma3:4b",
        "google/medgemma-4b-it",
        "moonshotai/Kimi-K2-Instruct-0905",
        "deepseek-ai/DeepSeek-V3-0324",
        "zai-org/glm-4-9b-chat",
        "allenai/Olmo-3-7B-Instruct",
        "nvidia/nemotron-3-8b-chat-4k-sft",
        "/models/deepseek-r1/llama-3.gguf",
    ],
)
def test_a_model_that_does_not_think_has_no_format(model):
    assert detect_format(model) is None


@pytest.mark.parametrize(
    ("template", "name"),
    [
        ("{{ '<|im_start|>assistant\\n<think>\\n' }}", "qwen3"),
        ("{{ content.split('</think>')[-1] }}", "qwen3"),
        ("{{ if .Thinking }}[THINK]{{ .Thinking }}[/THINK]{{ end }}", "mistral"),
        (
            "<|start|>system<|message|># Valid channels: analysis, final<|end|><|start|>assistant",
            "openai_gptoss",
        ),
        ("<|im_start|>assistant\n", None),
    ],
)
def test_an_unknown_name_is_judged_by_its_template(template, name):
    assert detect_format("my-model", template) == name


def test_a_known_name_outranks_its_template():
    assert detect_format("Qwen3-4B-Instruct-2507", "<think>") is None
    assert detect_format("DeepSeek-R1", "<think>") == "deepseek_r1"


def test_the_tables_name_only_formats_that_exist():
    assert {name for _, name in detect._NAMES + detect._FINGERPRINTS} - set(FORMATS) == {None}
