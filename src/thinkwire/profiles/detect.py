"""Pick a model's format from its name and its chat template."""

import re

_MAX_NAME = 256

# Patterns are searched in the name in lower case, with "-" for each of "_", ":" and " ". The first that
# matches wins, so a derived model comes before its base. None is a relative that does not think.
_NAMES: tuple[tuple[str, str | None], ...] = (
    (r"embed|rerank|guard(?<!safeguard)|\bbase\b", None),
    (r"deepseek[.-]?r1|\br1-1776", "deepseek_r1"),
    (r"deepseek[.-]?(chat-)?v4[.p-]?1\b", "deepseek_v41"),
    (r"deepseek[.-]?(chat-)?v4", "deepseek_v4"),
    (r"deepseek[.-]?(chat-)?v3[.p-][12]-speciale", "deepseek_r1"),
    (r"deepseek[.-]?(chat-)?v3[.p-][12]\b", "deepseek_v3"),
    (r"gpt-?oss", "openai_gptoss"),
    (r"nemotron-(3-(nano|super|ultra)|nano-3)\b", "qwen3_5"),
    (r"\bholo-?2", "holo2"),
    (r"qwq.*preview", None),
    (r"\bqwq", "qwen3-thinking"),
    (r"qwen-?3.*thinking", "qwen3-thinking"),
    (r"qwen-?3.*(coder|asr|tts)", None),
    (r"qwen-?3[.p-]5-(0[.p]8|2)b", "qwen3_5_small"),
    (r"qwen-?3([.p][5-9]|-[5-9]-)", "qwen3_5"),
    (r"qwen-?3.*instruct", None),
    (r"qwen-?3(?!\d|b\b)", "qwen3"),
    (r"qwen-?4(?![\db])", "qwen4"),
    (r"glm-?5[.p-]3\b", "glm53"),
    (r"glm-?(4[.p-]7|5)\b", "glm47"),
    (r"glm-?4[.p-][56]v?\b", "glm45"),
    (r"minimax-?m2", "minimax_m2"),
    (r"minimax-?m3", "minimax_m3"),
    (r"kimi-?k3", "kimi_k3"),
    (r"kimi-?k2-thinking", "kimi_k2_thinking"),
    (r"kimi-?k2[.p-][5-9]\b", "kimi_k2"),
    (r"kimi-(vl.*thinking|dev)", "kimi"),
    (r"k2-horizon", "k2_horizon"),
    (r"hunyuan-a13b", "hunyuan_a13b"),
    (r"\b(hy|hunyuan)-?v?3(?![\db])", "hy_v3"),
    (r"\b(hy|hunyuan)-?v?4(?![\db])", "hy_v4"),
    (r"ernie-?4[.p-]5.*thinking", "ernie45"),
    (r"ernie-?5[.p-]5", "ernie55"),
    (r"seed-oss", "seed_oss"),
    (r"olmo-?3.*think", "olmo3"),
    (r"magistral|ministral.*reasoning|mistral-(small-4|medium-3[.p-]5)\b", "mistral"),
    (r"granite-?3[.p-]2\b", "granite"),
    (r"granite-?3[.p-]3\b", "granite3_3"),
    (r"gemma-?4(?![\db])", "gemma4"),
    (r"\bstep-?3[.p-]5\b", "step3p5"),
    (r"\bstep-?3\b", "step3"),
    (r"\bstep-?5\b", "step5"),
    (r"\bling-?3", "ling3"),
    (r"\bmimo\b", "mimo"),
    (r"\bintern-?s1", "interns1"),
    (r"\bmuse-?glimmer", "muse_glimmer"),
    (r"\bmuse-?spark", "musespark"),
    (r"\binkling", "inkling"),
    (r"command-a-reasoning", "cohere_command3"),
    (r"\bapertus", "apertus2509"),
    (r"smollm-?3(?![\db])", "smollm3"),
    (r"phi-?4.*reasoning", "think"),
)

# Texts that a template has all of. Markers of one family come first, and plain think tags last.
_FINGERPRINTS: tuple[tuple[tuple[str, ...], str], ...] = (
    (("<|channel|>", "<|start|>assistant"), "openai_gptoss"),
    (("Valid channels: analysis", "<|start|>assistant"), "openai_gptoss"),
    (("<|start|>assistant", "<|eom|>"), "muse_glimmer"),
    (("<|channel>thought",), "gemma4"),
    (("<|content_thinking|>",), "inkling"),
    (("<|open|>think",), "kimi_k3"),
    (("<|START_THINKING|>", "<|START_RESPONSE|>"), "cohere_command3"),
    (("<|START_THINKING|>",), "cohere_command4"),
    (("<|plamo:begin_think:plamo|>",), "plamo3"),
    (("<|inner_prefix|>",), "apertus2509"),
    (("<seed:think>",), "seed_oss"),
    (("<ernie:think>",), "ernie55"),
    (("<mm:think>",), "minimax_m3"),
    (("<ifm|think",), "k2_horizon"),
    (("<think:",), "hy_v4"),
    (("[THINK]",), "mistral"),
    (("◁think▷",), "kimi"),
    (("Here is my thought process:",), "granite"),
    (("<|start_of_role|>", "<think></think>", "<response></response>"), "granite3_3"),
    (("<|im_start|>", "Reasoning Mode: ", "## Custom Instructions"), "smollm3"),
    (("<minimax:tool_call>", "<think>"), "minimax_m2"),
    (("<think>",), "qwen3"),
    (("</think>",), "qwen3"),
)


def detect_format(model: str, template: str | None = None) -> str | None:
    """The name of the model's format, or None if it is not known to think.

    `template` is the source of a chat template, or a prompt rendered by it. A known name outranks it,
    because templates are shared: Qwen3's Instruct models have think tags in theirs, and never think.
    """
    spelling = re.sub(r"[_: ]", "-", _own_name(model).lower())
    for pattern, name in _NAMES:
        if re.search(pattern, spelling):
            return name
    if template:
        for texts, name in _FINGERPRINTS:
            if all(text in template for text in texts):
                return name
    return None


def _own_name(model: str) -> str:
    """The part of a hub id or a path that names the model, and not its owner or a folder above it."""
    parts = re.split(r"[/\\]+", model.rstrip("/\\"))
    # In the hub's cache, the last parts are a revision and perhaps a file with a generic name.
    cached = [part.rpartition("--")[2] for part in parts[:-1] if part.startswith("models--")]
    return "-".join([*cached, parts[-1]])[:_MAX_NAME]
