"""Pick a model's format from its name and its chat template."""

from msgspec.structs import astuple

from thinkwire.profiles.formats import FORMATS
from thinkwire.profiles.model_names import formats_named
from thinkwire.profiles.template import Template

# Each row has substrings that a template must all contain, and the formats that it may then have. The first
# match wins. A rendered prompt has only some of the source's substrings, so most families have a row for
# each.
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

    `template` is a chat template's source, or a prompt rendered by it. The template decides the family. The
    name chooses within that family, and decides alone if the template has no markers.
    """
    matches = formats_named(model)
    named = matches[0] if matches else None
    source = Template(template or "")
    family = next((names for texts, names in _FINGERPRINTS if all(map(source.text.__contains__, texts))), "")
    if not family and "<think>" not in source.text and "</think>" not in source.text:
        return named

    names = family.split() or _THINK_TAGS
    if not family and named and FORMATS[named].openers[0] == "<think>":
        # Only Jinja source shows enough to tell apart the families that share these tags.
        if not source.jinja:
            return named
        names = [named, *names]

    def mismatch(name: str) -> tuple[int, ...]:
        format = FORMATS[name]
        changes = sum(a != b for a, b in zip(astuple(format), astuple(source.adjust(format)), strict=True))
        return source.contradicts(format), changes, name != named, not source.is_default_for(format)

    best = min(names, key=mismatch)
    format = source.adjust(FORMATS[best])
    if source.opens(format):
        return best
    # A model that never thinks may inherit a template with markers, but it will not open a block.
    non_thinking_variant = bool(matches) and named is None and format.openers[0] == "<think>"
    history_only = not family and source.jinja is not None and format.switch is None
    return named if non_thinking_variant or history_only or best in _ALSO_FOR_PLANS else best
