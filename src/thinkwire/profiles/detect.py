"""Pick a model's format from its name and its chat template."""

import re

from msgspec.structs import astuple

from thinkwire.profiles.formats import FORMATS
from thinkwire.profiles.template import Template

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

# Texts that a template has all of, and the formats that it may then have. The first row that matches wins.
# A rendered prompt has only some of the source's texts, so most families have a row for each.
_FINGERPRINTS: tuple[tuple[tuple[str, ...], str], ...] = (
    (("<|channel|>", "<rfl:parameter"), "beam"),
    (("<|channel|>", "<|start|>assistant"), "openai_gptoss beam"),
    (("Valid channels: analysis", "<|start|>assistant"), "openai_gptoss beam"),
    (("<|start|>assistant", '"self": private reasoning'), "musespark muse_glimmer"),
    (("<|start|>assistant", "<|eom|>"), "muse_glimmer musespark"),
    (("<|start|>assistant", 'Valid recipients: "self"'), "muse_glimmer musespark"),
    (("<|channel>thought",), "gemma4"),
    (("<|turn>model",), "gemma4"),
    (("<|content_thinking|>",), "inkling2 inkling"),
    (("<|content_text|>Thinking effort level",), "inkling2 inkling"),
    (("<|open|>", "<|sep|>", "think"), "kimi_k3"),
    (("<|START_THINKING|>", "<|START_TEXT|>"), "cohere_command4"),
    (("<|START_THINKING|>",), "cohere_command3 cohere_command4"),
    (("<|plamo:begin_think:plamo|>",), "plamo3"),
    (("<|inner_prefix|>",), "apertus2509"),
    (("<|developer_start|>Deliberation: ",), "apertus2509"),
    (("<seed:think>",), "seed_oss"),
    (("<seed:bos>assistant",), "seed_oss"),
    (("<ernie:think>",), "ernie55"),
    (("<mm:think>",), "minimax_m3"),
    (("<ifm|think",), "k2_horizon"),
    (("<｜hy_start", "<think"), "hy_v4"),
    (("<｜hy_", "<think", "reasoning_effort"), "hy_v3 hy_v3_preview hy_v4"),
    (("<think:",), "hy_v4 hy_v3"),
    (("[THINK]",), "magistral mistral_medium3_5"),
    (('[MODEL_SETTINGS]{"reasoning_effort": "none"',), "mistral_medium3_5"),
    (('[MODEL_SETTINGS]{"reasoning_effort"',), "magistral mistral_medium3_5"),
    (("◁think▷",), "kimi"),
    (("Here is my thought process:",), "granite"),
    # From here on, families that share the think tags.
    (("<think>", "[INST]"), "magistral_2506"),
    (("<think>", "<|start_of_role|>", "<response>"), "granite3_3"),
    (("<think>", "think_mode=True"), "ernie45"),
    (("<think>", "<|extra_0|>"), "hunyuan_a13b"),
    (("<think>", "]~b]ai"), "minimax_m2"),
    (("<think>", "<minimax:tool_call>"), "minimax_m2"),
    (("<think>", "<|im_middle|>"), "kimi_k2 kimi_k2_7 kimi_k2_thinking"),
    (("<think>", "[gMASK]", "<|begin_of_image|>", "/nothink"), "glm45v glm45"),
    (("<think>", "[gMASK]"), "glm45 glm45v glm47 glm53"),
    (("<think>", "<|observation|>", "<|begin_of_text|>"), "flint"),
    (("<think>", "<|role_sep|>"), "gigachat4 gigachat35"),
    (("<think>", "<role>ASSISTANT</role>"), "ling3"),
    (("<think>", "<|iquest_assistant|>"), "iquest_q1"),
    (("<think>", "<_bot>"), "xing4_0"),
    (("<think>", "<|BOT|>"), "step3 step5"),
    (("<think>", "<zyphra_tool_call>"), "zaya"),
    (("<think>", "<|tool_call_start|>"), "lfm2"),
    (("<think>", "<|im_sep|>"), "think"),
    (("<think>", "built by Ai2"), "olmo3"),
    (("<think>", "<function name=", "<param name="), "qwen3"),
    (("<think>", "You are MiMo"), "mimo qwen3"),
    (("<think>", "You are an expert reasoner with extensive"), "interns1"),
    (("<think>", "truncate_history_thinking"), "nemotron_v3 nemotron_ultra granite_thinking_parser"),
    (("<think>", "Disabling thinking is not supported"), "qwen3-thinking"),
    (("think>", "<assistant>\n"), "poolside_v1"),
    (("think>", "</user>\n", "<assistant>"), "laguna_xs2_1 laguna_s2_1"),
    (("think>", "<｜DSML｜ calls>"), "deepseek_v41"),
    (("think>", "<｜Assistant｜>", "(range 1-100"), "deepseek_v41"),
    (("think>", "｜DSML｜", "Reasoning Effort"), "deepseek_v4"),
    (("think>", "<｜Assistant｜>"), "deepseek_r1 deepseek_v3 deepseek_v4 deepseek_v41"),
    (("<|im_start|>", "Reasoning Mode: ", "## Custom Instructions"), "smollm3"),
)
# For think tags in a template of no known family.
_THINK_TAGS = ["qwen3", "qwen3_5", "qwen3_5_small", "qwen3-thinking"]
# Command R7B and Command A do not think, but plan their tool calls between the same markers.
_ALSO_FOR_PLANS = ("cohere_command3",)


def detect_format(model: str, template: str | None = None) -> str | None:
    """The name of the model's format, or None if it is not known to think.

    `template` is a chat template's source, or a prompt rendered by it. It outranks the name, which
    chooses among the formats that the template allows, and decides alone where that has no markers.
    """
    spelling = re.sub(r"[_: ]", "-", _own_name(model).lower())
    matches = [name for pattern, name in _NAMES if re.search(pattern, spelling)]
    named = matches[0] if matches else None
    source = Template(template or "")
    family = next((names for texts, names in _FINGERPRINTS if all(map(source.text.__contains__, texts))), "")
    if not family and "<think>" not in source.text and "</think>" not in source.text:
        return named

    names = family.split() or _THINK_TAGS
    if not family and named and FORMATS[named].openers[0] == "<think>":
        # Only Jinja source shows enough to tell one user of these tags from another.
        if not source.jinja:
            return named
        names = [named, *names]

    def misfit(name: str) -> tuple[int, ...]:
        format = FORMATS[name]
        changes = sum(a != b for a, b in zip(astuple(format), astuple(source.adjust(format)), strict=True))
        return source.contradicts(format), changes, name != named, not source.is_usual_for(format)

    best = min(names, key=misfit)
    format = source.adjust(FORMATS[best])
    if source.opens(format):
        return best
    # Models that never think inherit templates with markers, but none that opens a block.
    is_relative = bool(matches) and named is None and format.openers[0] == "<think>"
    history_only = not family and source.jinja is not None and format.switch is None
    return named if is_relative or history_only or best in _ALSO_FOR_PLANS else best


def _own_name(model: str) -> str:
    """The part of a hub id or a path that names the model, and not its owner or a folder above it."""
    parts = re.split(r"[/\\]+", model.rstrip("/\\"))
    # In the hub's cache, the last parts are a revision and perhaps a file with a generic name.
    cached = [part.rpartition("--")[2] for part in parts[:-1] if part.startswith("models--")]
    return "-".join([*cached, parts[-1]])[:_MAX_NAME]
