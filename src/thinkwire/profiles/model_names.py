"""Tell a model's format from its name alone."""

import re

_MAX_NAME = 256

# Patterns are searched in the lowercased name, with "_", ":" and " " replaced by "-". The first match wins,
# so a derived model comes before its base. None marks a variant that does not think.
_NAMES: tuple[tuple[str, str | None], ...] = (
    (r"embed|rerank|guard(?<!safeguard)|\bbase\b", None),
    (r"deepseek[.-]?r1|\br1-1776", "deepseek_r1"),
    (r"deepseek[.-]?(chat-)?v4[.p-]?1\b", "deepseek_v41"),
    (r"deepseek[.-]?(chat-)?v4", "deepseek_v4"),
    (r"deepseek[.-]?(chat-)?v3[.p-][12]-speciale", "deepseek_r1"),
    (r"deepseek[.-]?(chat-)?v3[.p-][12]\b", "deepseek_v3"),
    (r"gpt-?oss", "openai_gptoss"),
    (r"nemotron-3(-ultra|[.p-]5)\b", "nemotron_ultra"),
    (r"nemotron-(3-(nano|super)|nano-3)\b", "nemotron_v3"),
    (r"\bholo-?2", "holo2"),
    (r"qwq.*preview", None),
    (r"\bqwq", "qwen3-thinking"),
    (r"qwen-?3-omni.*thinking", "qwen3"),
    (r"qwen-?3.*thinking", "qwen3-thinking"),
    (r"qwen-?3.*(coder|asr|tts)", None),
    (r"qwen-?3[.p-]5-(0[.p]8|2)b", "qwen3_5_small"),
    (r"qwen-?3([.p][5-9]|-[5-9]-)", "qwen3_5"),
    (r"qwen-?3.*instruct", None),
    (r"qwen-?3(?!\d|b\b)", "qwen3"),
    (r"qwen-?4(?![\db])", "qwen4"),
    (r"glm-?5[.p-]3\b", "glm53"),
    (r"glm-?(4[.p-]7|5)\b", "glm47"),
    (r"glm-?4[.p-]5v\b", "glm45v"),
    (r"glm-?4[.p-][56]v?\b", "glm45"),
    (r"minimax-?m2", "minimax_m2"),
    (r"minimax-?m3", "minimax_m3"),
    (r"kimi-?k3", "kimi_k3"),
    (r"kimi-?k2-thinking", "kimi_k2_thinking"),
    (r"kimi-?k2[.p-]7\b", "kimi_k2_7"),
    (r"kimi-?k2[.p-][5-9]\b", "kimi_k2"),
    (r"kimi-(vl.*thinking|dev)", "kimi"),
    (r"k2-horizon", "k2_horizon"),
    (r"hunyuan-a13b", "hunyuan_a13b"),
    (r"\b(hy|hunyuan)-?v?3-preview", "hy_v3_preview"),
    (r"\b(hy|hunyuan)-?v?3(?![\db])", "hy_v3"),
    (r"\b(hy|hunyuan)-?v?4(?![\db])", "hy_v4"),
    (r"ernie-?4[.p-]5.*thinking", "ernie45"),
    (r"ernie-?5[.p-]5", "ernie55"),
    (r"seed-oss", "seed_oss"),
    (r"olmo-?3.*think", "olmo3"),
    (r"magistral.*2506", "magistral_2506"),
    (r"magistral|ministral.*reasoning|mistral-large-4\b", "magistral"),
    (r"mistral-(small-4|medium-3[.p-]5)\b", "mistral_medium3_5"),
    (r"granite-?3[.p-]2\b", "granite"),
    (r"granite-?3[.p-]3\b", "granite3_3"),
    (r"granite-?4[.p-]2\b", "granite_thinking_parser"),
    (r"gemma-?4(?![\db])", "gemma4"),
    (r"\bstep-?3[.p-][57]\b", "step3p5"),
    (r"\bstep-?3\b", "step3"),
    (r"\bstep-?5\b", "step5"),
    (r"\bling-?3", "ling3"),
    (r"\bmimo-?v2", "mimo"),
    (r"\bmimo\b", "qwen3"),
    (r"minicpm-?5(?![\db])", "qwen3"),
    (r"minicpm-?v-?4[.p-]5", "minicpmv"),
    (r"\bnanbeige-?4[.p-]2\b", "nanbeige"),
    (r"\bxing-?4", "xing4_0"),
    (r"\bdots-?3", "dots"),
    (r"iquest-?q1", "iquest_q1"),
    (r"gigachat-?3[.p-]5.*reasoning", "gigachat35"),
    (r"gigachat-?4(?![\db])", "gigachat4"),
    (r"laguna-s-2[.p-]1\b", "laguna_s2_1"),
    (r"laguna-xs-2[.p-]1\b", "laguna_xs2_1"),
    (r"laguna-(xs|m)\b", "poolside_v1"),
    (r"\blfm-?2.*thinking", "lfm2"),
    (r"\blfm-?2.*(instruct|\d\d\dm\b)", None),
    (r"\bintern-?s1", "interns1"),
    (r"\bmuse-?glimmer", "muse_glimmer"),
    (r"\bmuse-?spark", "musespark"),
    (r"\binkling-?2(?![\db])", "inkling2"),
    (r"\binkling", "inkling"),
    (r"command-a-reasoning", "cohere_command3"),
    (r"command-a-plus|north-mini-code", "cohere_command4"),
    (r"\bapertus", "apertus2509"),
    (r"smollm-?3(?![\db])", "smollm3"),
    (r"phi-?4.*reasoning", "think"),
)


def formats_named(model: str) -> list[str | None]:
    """The format of each row that the name matches."""
    spelling = re.sub(r"[_: ]", "-", base_name(model).lower())
    return [name for pattern, name in _NAMES if re.search(pattern, spelling)]


def format_of_model(model: str) -> str | None:
    """The name of its format, or None if it is not known to think."""
    return next(iter(formats_named(model)), None)


def base_name(model: str) -> str:
    """The part of a hub id or a path that names the model, and not its owner or a folder above it."""
    parts = re.split(r"[/\\]+", model.rstrip("/\\"))
    # In the hub's cache, the last parts are a revision and perhaps a file with a generic name.
    cached = [part.rpartition("--")[2] for part in parts[:-1] if part.startswith("models--")]
    return "-".join([*cached, parts[-1]])[:_MAX_NAME]
