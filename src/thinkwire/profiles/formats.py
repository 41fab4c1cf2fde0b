"""The formats of known models, under the names that vLLM and SGLang give their reasoning parsers."""

from collections.abc import Mapping
from difflib import get_close_matches
from types import MappingProxyType

from msgspec.structs import replace

from thinkwire.core.errors import ConfigError
from thinkwire.profiles.format import Format, Headers
from thinkwire.profiles.model_names import format_of_model


class UnknownFormatError(ConfigError, ValueError):
    """No format has the name that was asked for."""


_TOOL_CALL = ("<tool_call>",)

_THINK = Format(openers=("<think>",), closers=("</think>",), opens="prompt")
_THINK_LINES = replace(_THINK, after_opener="\n", before_closer="\n", after_closer="\n\n")
_SWITCHED = replace(_THINK, switch="enable_thinking")

_R1 = replace(_THINK_LINES, opens="either", usually_opened=True)
_DEEPSEEK_V3 = replace(_THINK, switch="thinking", thinks_by_default=False)
_DEEPSEEK_V4 = replace(_THINK, switch="thinking", tool_markers=("<｜DSML｜tool_calls>",))
_LAGUNA = replace(_SWITCHED, thinks_by_default=False)
_POOLSIDE = replace(_LAGUNA, after_opener="\n", before_closer="\n", after_closer="\n")
_QWEN3_THINKING = replace(_THINK_LINES, tool_markers=_TOOL_CALL)
_QWEN3_5 = replace(_QWEN3_THINKING, switch="enable_thinking")
_QWEN3 = replace(_QWEN3_5, opens="either")
_NEMOTRON = replace(_QWEN3_5, after_closer="\n")
_GLM = replace(_SWITCHED, opens="either", tool_markers=_TOOL_CALL)
_GLM45V = replace(_GLM, after_closer="\n")
_KIMI_K2 = replace(_THINK, tool_markers=("<|tool_calls_section_begin|>",))
_MINIMAX = replace(_THINK_LINES, tool_markers=("<minimax:tool_call>",))
_HUNYUAN_PREVIEW = replace(
    _THINK,
    suffixed=True,
    special_tokens=True,
    switch="reasoning_effort",
    switch_on="high",
    switch_off="no_think",
)
_HUNYUAN = replace(
    _HUNYUAN_PREVIEW, openers=("<think:opensource>", "<think>"), closers=("</think:opensource>", "</think>")
)
_MAGISTRAL = Format(
    openers=("[THINK]", "<think>"), closers=("[/THINK]", "</think>"), paired=True, special_tokens=True
)
_MISTRAL = replace(_MAGISTRAL, switch="reasoning_effort", switch_on="high", switch_off="none")
_GEMMA = Format(
    openers=("<|channel>thought\n",),
    closers=("<channel|>",),
    switch="enable_thinking",
    thinks_by_default=False,
    special_tokens=True,
    opened_after_tool=True,
    before_closer="\n",
)
_GPT_OSS = Format(
    openers=("<|channel|>analysis<|message|>",),
    closers=("<|end|>",),
    answer_closers=("<|return|>", "<|end|>", "<|call|>"),
    headers=Headers(
        starts=("<|start|>", "<|channel|>", "to="),
        ends=("<|message|>",),
        tool=r"to=(?!assistant\b)",
        thinking=r"<\|channel\|>\s*analysis",
    ),
    special_tokens=True,
    when_stripped="gpt-oss-stripped",
    after_closer="<|start|>assistant<|channel|>final<|message|>",
)
_MUSE_HEADERS = Headers(
    starts=("<|start|>", "to="), ends=("<|message|>",), tool=r"to=(?!self\b|user\b)", thinking=r"to=self\b"
)
_MUSE = Format(
    openers=(" to=self<|message|>",),
    closers=("<|eom|>", "<|eot|>"),
    answer_closers=("<|eot|>", "<|eom|>"),
    headers=_MUSE_HEADERS,
    special_tokens=True,
    after_closer="<|start|>assistant to=user<|message|>",
)
# These models may start their next message without closing the thinking message.
_MUSE_GLIMMER = replace(
    _MUSE,
    tool_markers=("<|start|>assistant",),
    enders=("<|start|>assistant<|message|>", "<|start|>assistant to=user<|message|>"),
)
_INKLING = Format(
    openers=("<|content_thinking|>",),
    closers=("<|end_message|>", "<|content_model_end_sampling|>"),
    answer_closers=("<|end_message|>", "<|content_model_end_sampling|>"),
    headers=Headers(
        starts=("<|message_model|>",),
        ends=(
            "<|content_thinking|>",
            "<|content_text|>",
            "<|content_invoke_tool_json|>",
            "<|content_invoke_tool_text|>",
        ),
        tool="content_invoke_tool",
        thinking="content_thinking",
    ),
    switch="reasoning_effort",
    switch_on="high",
    switch_off="none",
    special_tokens=True,
    after_closer="<|message_model|><|content_text|>",
)


def _cohere(wrapper: str) -> Format:
    return Format(
        openers=("<|START_THINKING|>",),
        closers=("<|END_THINKING|>",),
        tool_markers=("<|START_ACTION|>",),
        enders=(f"<|START_{wrapper}|>",),
        answer_openers=(f"<|START_{wrapper}|>",),
        answer_closers=(f"<|END_{wrapper}|>",),
        opens="prompt",
        switch="reasoning",
        special_tokens=True,
        after_closer=f"<|START_{wrapper}|>",
    )


# Each key lists the names of one format.
_ROWS = {
    "deepseek_r1 deepseek-r1 step5": _R1,
    "gigachat35": replace(_THINK, after_closer="\n\n"),
    "deepseek_v3": _DEEPSEEK_V3,
    "deepseek-v3": replace(_DEEPSEEK_V3, tool_markers=_TOOL_CALL),
    "holo2": replace(_DEEPSEEK_V3, thinks_by_default=True),
    "poolside_v1": _POOLSIDE,
    "deepseek_v4": _DEEPSEEK_V4,
    "deepseek_v41": replace(_DEEPSEEK_V4, tool_markers=("<｜DSML｜ calls>",)),
    "deepseek-v4 deepseek-v41": _DEEPSEEK_V3,
    "qwen3 dots": _QWEN3,
    "nanbeige": replace(_QWEN3, usually_opened=True),
    "minicpmv": replace(_QWEN3, usually_opened=True, thinks_by_default=False),
    "mimo": _GLM,
    "nemotron_v3 nemotron_3 granite_thinking_parser interns1": _NEMOTRON,
    "xing4_0": replace(_QWEN3_5, special_tokens=True, after_closer=""),
    "qwen3-thinking": _QWEN3_THINKING,
    "step3p5": replace(_QWEN3_THINKING, after_closer="\n"),
    "step3": _THINK_LINES,
    "qwen4": replace(_SWITCHED, special_tokens=True),
    "iquest_q1": _SWITCHED,
    "gigachat4": replace(_THINK, switch="reasoning", special_tokens=True, after_closer="\n\n"),
    "zaya": replace(_QWEN3_5, tool_markers=("<zyphra_tool_call>",)),
    "ripple flint": replace(_THINK, opens="model", tool_markers=_TOOL_CALL),
    "glm45": replace(_GLM45V, before_opener="\n"),
    "glm47 ling3": replace(_GLM, usually_opened=True),
    "minimax_m2": _MINIMAX,
    "minimax": replace(_MINIMAX, tool_markers=_TOOL_CALL),
    "minimax_m2_append_think minimax-append-think": replace(_THINK_LINES, inline=True),
    "minimax_m3 minimax-m3": Format(
        openers=("<mm:think>",),
        closers=("</mm:think>",),
        opens="either",
        usually_opened=True,
        switch="thinking_mode",
        switch_on="enabled",
        switch_off="disabled",
        thinks_by_default=False,
        drops_stray_closer=True,
    ),
    "kimi": Format(openers=("◁think▷",), closers=("◁/think▷",), plain_markers=True),
    "kimi_k2": replace(_KIMI_K2, switch="thinking"),
    "kimi_k3": Format(
        openers=("<|open|>think<|sep|>",),
        closers=("<|close|>think<|sep|>",),
        tool_markers=("<|open|>tools<|sep|>",),
        enders=("<|open|>response<|sep|>",),
        answer_openers=("<|open|>response<|sep|>",),
        answer_closers=("<|close|>response<|sep|>", "<|close|>message<|sep|>"),
        opens="prompt",
        switch="thinking",
        special_tokens=True,
        plain_markers=True,
        after_closer="<|open|>response<|sep|>",
    ),
    "k2_horizon": Format(
        openers=("<ifm|think>", "<ifm|think_fast>", "<ifm|think_faster>"),
        closers=("</ifm|think>", "</ifm|think_fast>", "</ifm|think_faster>"),
        tool_markers=("<ifm|tool_calls>",),
        opens="prompt",
        paired=True,
        after_opener="\n",
    ),
    "hunyuan_a13b": replace(
        _THINK_LINES,
        opens="model",
        answer_openers=("<answer>",),
        answer_closers=("</answer>",),
        switch="enable_thinking",
        plain_markers=True,
        after_closer="\n<answer>\n",
    ),
    "hy_v3": replace(_HUNYUAN, thinks_by_default=False),
    "hy_v4": _HUNYUAN,
    "hunyuan": replace(_HUNYUAN, tool_markers=("<tool_calls>",)),
    "ernie45": replace(
        _THINK_LINES,
        answer_openers=("<response>",),
        answer_closers=("</response>",),
        after_closer="\n<response>\n",
    ),
    "ernie55": replace(
        _SWITCHED,
        openers=("<ernie:think>",),
        closers=("</ernie:think>",),
        tool_markers=("<ernie:tool_call>",),
    ),
    "seed_oss": replace(
        _GLM45V,
        openers=("<seed:think>",),
        closers=("</seed:think>",),
        tool_markers=("<seed:tool_call>",),
        switch="thinking_budget",
        switch_on=-1,
        switch_off=0,
    ),
    "olmo3": replace(_THINK, opens="either", usually_opened=True, plain_markers=True),
    "mistral": _MISTRAL,
    "granite": Format(
        openers=("Here is my thought process:", "Here's my thought process:"),
        closers=("Here is my response:", "Here's my response:"),
        switch="thinking",
        thinks_by_default=False,
        needs_opener=True,
        thinks_with_tools=False,
        plain_markers=True,
        after_opener="\n",
        before_closer="\n",
        after_closer="\n",
    ),
    "gemma4": replace(_GEMMA, tool_markers=("<|tool_call>",)),
    "openai_gptoss gpt-oss": _GPT_OSS,
    "beam": replace(_GPT_OSS, switch="enable_thinking"),
    "muse musespark": replace(
        _MUSE_GLIMMER, headers=replace(_MUSE_HEADERS, thinking=r"(?s)to=self\b|\A(?!.*to=)")
    ),
    "muse_glimmer": _MUSE_GLIMMER,
    "inkling": _INKLING,
    "cohere_command3": _cohere("RESPONSE"),
    "cohere_command4": _cohere("TEXT"),
    "plamo3": replace(
        _SWITCHED,
        openers=("<|plamo:begin_think:plamo|>",),
        closers=("<|plamo:end_think:plamo|>", "<|plamo:tag|>"),
        tool_markers=("<|plamo:begin_tool_requests:plamo|>",),
        answer_closers=("<|plamo:tag|>",),
        special_tokens=True,
    ),
    "apertus2509": Format(
        openers=("<|inner_prefix|>",),
        closers=("<|inner_suffix|>",),
        pause=("<|tools_prefix|>[", "<|tools_suffix|>"),
        switch="enable_thinking",
        thinks_by_default=False,
        special_tokens=True,
        reopens=True,
    ),
    "ergo": replace(_DEEPSEEK_V3, openers=("<ctrl1>",), closers=("<ctrl2>",), special_tokens=True),
    # Names of our own, for checkpoints whose prompt differs from the rest of their parser's family.
    "qwen3_5": _QWEN3_5,
    "qwen3_5_small": replace(_QWEN3_5, thinks_by_default=False),
    "smollm3": replace(_QWEN3, opens="model", after_closer="\n", needs_opener=True),
    "granite3_3": replace(
        _DEEPSEEK_V3,
        opens="model",
        tool_markers=("<|tool_call|>",),
        answer_openers=("<response>",),
        answer_closers=("</response>",),
        plain_markers=True,
        after_closer="<response>",
        needs_opener=True,
        thinks_with_tools=False,
    ),
    "glm53": replace(_THINK, tool_markers=_TOOL_CALL),
    "glm45v": _GLM45V,
    "kimi_k2_thinking": replace(_KIMI_K2, opens="either"),
    "kimi_k2_7": _KIMI_K2,
    "nemotron_ultra": replace(_NEMOTRON, before_closer="", after_closer=""),
    "laguna_xs2_1": _LAGUNA,
    "laguna_s2_1": _SWITCHED,
    "hy_v3_preview": replace(_HUNYUAN_PREVIEW, thinks_by_default=False),
    "magistral": replace(_MAGISTRAL, needs_opener=True),
    "magistral_2506": replace(
        _MAGISTRAL,
        openers=("<think>", "[THINK]"),
        closers=("</think>", "[/THINK]"),
        needs_opener=True,
        plain_markers=True,
        after_opener="\n",
        before_closer="\n",
        after_closer="\n",
    ),
    "mistral_medium3_5": replace(_MISTRAL, thinks_by_default=False),
    "inkling2": replace(_INKLING, before_opener="<|message_model|>"),
    "lfm2": replace(_THINK, opens="either", tool_markers=("<|tool_call_start|>",)),
    "gemini": Format(openers=("<thought>",), closers=("</thought>",), plain_markers=True),
    "gpt-oss-stripped": Format(
        openers=("analysis",),
        closers=("assistantfinal",),
        tool_markers=("assistantcommentary",),
        plain_markers=True,
    ),
    "think": replace(_THINK_LINES, opens="model", plain_markers=True),
}

FORMATS: Mapping[str, Format] = MappingProxyType(
    {name: format for names, format in _ROWS.items() for name in names.split()}
)

# The parser names whose format differs in SGLang.
_SGLANG = {
    "beam": _GPT_OSS,
    "gemma4": _GEMMA,
    "mimo": replace(_GLM, thinks_by_default=False),
    "mistral": replace(_MISTRAL, openers=("[THINK]",), closers=("[/THINK]",), paired=False),
    "muse": _MUSE,
    "poolside_v1": replace(_POOLSIDE, tool_markers=_TOOL_CALL),
    "step3p5": replace(_THINK_LINES, after_closer="\n"),
    "step5": _QWEN3_THINKING,
}

_SELF_DESCRIBED = ("hf", "response_template")


def find_format(
    name: str, *, sglang: bool = False, extra: Mapping[str, Format] = MappingProxyType({})
) -> Format:
    """The format of that name: the user's from `extra`, else SGLang's if asked for, else vLLM's.

    A model's name is accepted too.
    """
    for table in (extra, _SGLANG if sglang else {}, FORMATS):
        if name in table:
            return table[name]
    if name in _SELF_DESCRIBED:
        raise UnknownFormatError(
            f"The reasoning parser {name!r}, which reads a checkpoint's response_template, is not supported "
            "yet. Name the model's family, or describe its markers as a format in the config."
        )
    if own := format_of_model(name):
        return find_format(own, sglang=sglang, extra=extra)
    (nearest,) = get_close_matches(name.lower(), [*extra, *FORMATS], n=1, cutoff=0)
    raise UnknownFormatError(
        f"Unknown reasoning parser {name!r}. The nearest is {nearest!r}. For a model that is not known by "
        "its name, 'think' reads an output that may start with <think>."
    )
