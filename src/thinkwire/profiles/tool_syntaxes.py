"""The tool-call syntaxes of known models, and which one a model writes."""

import re
from collections.abc import Mapping
from functools import lru_cache
from types import MappingProxyType

from msgspec.structs import replace

from thinkwire.profiles.formats import FORMATS
from thinkwire.profiles.model_names import base_name, format_of_model
from thinkwire.profiles.template import Template
from thinkwire.profiles.tool_syntax import ToolSyntax


def _list(opener: str, *closers: str) -> ToolSyntax:
    return ToolSyntax(section_openers=(opener,), section_closers=closers, listed=True, arguments="object")


def _qwen_xml(tag: str, padding: str = "\n") -> ToolSyntax:
    return ToolSyntax(
        separator="\n",
        openers=(f"<{tag}>\n<function={{name}}>\n", "<function={name}>"),
        closers=(f"</function>\n</{tag}>", "</function>", f"</{tag}>"),
        arguments="tags",
        parameter_openers=(f"<parameter={{key}}>{padding}",),
        parameter_closer=f"{padding}</parameter>\n",
    )


def _glm(tag: str = "{}", newline: str = "") -> ToolSyntax:
    call, key, value = map(tag.format, ("tool_call", "arg_key", "arg_value"))
    return ToolSyntax(
        separator=newline,
        openers=(f"<{call}>{{name}}{newline}",),
        closers=(f"</{call}>",),
        arguments="tags",
        parameter_openers=(
            f"<{key}>{{key}}</{key}>{newline}<{value}>",
            f"<{key}>{{key}}</{key}>{{value}}",  # GLM sometimes leaves out the value's opening tag.
        ),
        parameter_closer=f"</{value}>{newline}",
    )


def _hunyuan(suffix: str) -> ToolSyntax:
    return replace(
        _glm("{}" + suffix, "\n"),
        section_openers=(f"<tool_calls{suffix}>\n",),
        section_closers=(f"\n</tool_calls{suffix}>",),
        openers=(f"<tool_call{suffix}>{{name}}<tool_sep{suffix}>\n",),
    )


def _invoke(prefix: str, sections: list[str], *attributes: str) -> ToolSyntax:
    return ToolSyntax(
        section_openers=tuple(f"<{section}>\n" for section in sections),
        section_closers=tuple(f"\n</{section}>" for section in sections),
        separator="\n",
        openers=(f'<{prefix}invoke name="{{name}}">\n', f'<{prefix}invoke name="{{name}}"'),
        closers=(f"</{prefix}invoke>", "/>"),
        arguments="tags",
        parameter_openers=tuple(f'<{prefix}parameter name="{{key}}"{more}>' for more in attributes),
        parameter_closer=f"</{prefix}parameter>\n",
    )


def _dsml(prefix: str, own: str) -> ToolSyntax:
    sections = [prefix + section for section in dict.fromkeys((own, "tool_calls", "function_calls", "calls"))]
    return _invoke(prefix, sections, _IS_STRING, "")


_IS_STRING = ' string="{is_string}"'
_M3 = "]<]minimax[>["
_K2_HORIZON = replace(
    _glm("ifm|{}", "\n"),
    section_openers=("<ifm|tool_calls>\n",),
    section_closers=("\n</ifm|tool_calls>",),
    parameter_openers=tuple(
        f"<ifm|arg_key>{{key}}</ifm|arg_key>\n{type}<ifm|arg_value>"
        for type in ("", "<ifm|arg_type>{type}</ifm|arg_type>", "<ifm|arg_type>{any}</ifm|arg_type>")
    ),
)
_DEEPSEEK = ToolSyntax(
    section_openers=("<｜tool▁calls▁begin｜>",),
    section_closers=("<｜tool▁calls▁end｜>",),
    openers=("<｜tool▁call▁begin｜>{name}<｜tool▁sep｜>",),
    closers=("<｜tool▁call▁end｜>",),
)
_HARMONY = ToolSyntax(
    openers=(
        "<|start|>assistant<|channel|>commentary to=functions.{name} <|constrain|>json<|message|>",
        "<|start|> assistant{any}to={name}{any}<|message|>",
        "<|channel|>{any}to={name}{any}<|message|>",
    ),
    closers=("<|call|>", "<|end|>", "<|return|>"),
)
_KIMI_ID = "functions.{name}:{index}"
_COHERE = replace(
    _list("<|START_ACTION|>", "<|END_ACTION|>"),
    name_key="tool_name",
    arguments_key="parameters",
    id_key="tool_call_id",
)
_LLAMA = ToolSyntax(
    # `</tool_call>` is what remains of a Hermes call after a reasoning parser has removed the opener.
    section_closers=("<|eom_id|>", "<|eot_id|>", "</tool_call>", ";"),
    separator="; ",
    arguments="object",
    arguments_key="parameters",
    bare=True,
)
_PYTHONIC = ToolSyntax(listed=True, openers=("{name}",), arguments="python", bare=True)

# Where two rows read the same text, the first is taken.
_ROWS = {
    "hermes": ToolSyntax(
        separator="\n",
        openers=("<tool_call>\n",),
        closers=("\n</tool_call>", "}\n</tool_call>"),  # Small models often add a closing brace.
        arguments="object",
    ),
    "qwen_xml": _qwen_xml("tool_call"),
    "seed_oss": replace(_qwen_xml("seed:tool_call", ""), openers=("<seed:tool_call>\n<function={name}>\n",)),
    "zaya": _qwen_xml("zyphra_tool_call"),
    "glm45": _glm(newline="\n"),
    "glm47": _glm(),
    "longcat": ToolSyntax(
        separator="\n",
        openers=("<longcat_tool_call>\n",),
        closers=("\n</longcat_tool_call>",),
        arguments="object",
    ),
    "longcat_tags": _glm("longcat_{}", "\n"),
    "deepseek_v3": replace(
        _DEEPSEEK,
        separator="\n",
        openers=("<｜tool▁call▁begin｜>function<｜tool▁sep｜>{name}\n```json\n",),
        closers=("\n```<｜tool▁call▁end｜>",),
    ),
    "deepseek_v31": _DEEPSEEK,
    "deepseek_v32": _dsml("｜DSML｜", "function_calls"),
    "deepseek_v4": _dsml("｜DSML｜", "tool_calls"),
    "deepseek_v41": _dsml("｜DSML｜ ", "calls"),
    # DeepSeek's own API, and some that pass it on, spell the token in these ways.
    "dsml_doubled": _dsml("｜｜DSML｜｜ ", "tool_calls"),
    "dsml_ascii": _dsml("|DSML| ", "tool_calls"),
    "minimax_m2": _invoke("", ["minimax:tool_call"], "", _IS_STRING),
    "invoke": _invoke("", ["function_calls", "tool_calls", "tool_call", "ernie:tool_call"], "", _IS_STRING),
    "step3": replace(
        _invoke("steptml:", [], ""),
        section_openers=("<｜tool_calls_begin｜>",),
        section_closers=("<｜tool_calls_end｜>",),
        separator="",
        openers=tuple(
            f'<｜tool_call_begin｜>{type}<steptml:invoke name="{{name}}">\n'
            for type in ("function<｜tool_sep｜>", "")
        ),
        closers=("</steptml:invoke><｜tool_call_end｜>",),
    ),
    "minicpm5": ToolSyntax(
        separator="\n",
        openers=('<function name="{name}">',),
        closers=("</function>",),
        arguments="tags",
        parameter_openers=('<param name="{key}">',),
        parameter_closer="</param>",
        cdata=True,
    ),
    "minimax_m1": ToolSyntax(
        section_openers=("<tool_calls>\n",),
        section_closers=("\n</tool_calls>",),
        separator="\n",
        arguments="object",
    ),
    "minimax_m3": ToolSyntax(
        section_openers=(f"{_M3}<tool_call>\n",),
        section_closers=(f"\n{_M3}</tool_call>",),
        separator="\n",
        openers=(f'{_M3}<invoke name="{{name}}">',),
        closers=(f"{_M3}</invoke>",),
        arguments="tags",
        parameter_openers=(f"{_M3}<{{key}}>",),
        parameter_closer=f"{_M3}</{{key}}>",
        item_key="item",
    ),
    "kimi_k2": ToolSyntax(
        section_openers=("<|tool_calls_section_begin|>",),
        section_closers=("<|tool_calls_section_end|>",),
        openers=tuple(
            f"<|tool_call_begin|>{id}<|tool_call_argument_begin|>" for id in (_KIMI_ID, "{name}:{index}")
        ),
        closers=("<|tool_call_end|>",),
        id=_KIMI_ID,
    ),
    "kimi_k3": ToolSyntax(
        section_openers=("<|open|>tools<|sep|>",),
        section_closers=("<|close|>tools<|sep|>", "<|close|>tools<|sep|><|close|>message<|sep|>"),
        openers=('<|open|>call tool="{name}" index="{number}"<|sep|>',),
        closers=("<|close|>call<|sep|>",),
        arguments="tags",
        parameter_openers=('<|open|>argument key="{key}" type="{type}"<|sep|>',),
        parameter_closer="<|close|>argument<|sep|>",
    ),
    "harmony": _HARMONY,
    "gemma4": ToolSyntax(
        openers=("<|tool_call>call:{name}", "<|tool_call>:{name}"),
        closers=("<tool_call|>", "<tool_call|><|tool_response>", "<turn|>"),
        arguments="unquoted",
        quote='<|"|>',
    ),
    "functiongemma": ToolSyntax(
        openers=("<start_function_call>call:{name}",),
        # The model ends its turn with the token that starts the tool's result.
        closers=("<end_function_call>", "<end_function_call><start_function_response>"),
        arguments="unquoted",
        quote="<escape>",
    ),
    "mistral": ToolSyntax(
        openers=("[TOOL_CALLS]{name}[ARGS]", "[TOOL_CALLS]{name}[CALL_ID]{id}[ARGS]", "[TOOL_CALLS]{name}")
    ),
    "mistral_v3": _list("[TOOL_CALLS]"),
    "llama3_tagged": replace(_LLAMA, section_openers=("<|python_tag|>",), bare=False),
    "llama3_function": ToolSyntax(openers=("<function={name}>",), closers=("</function>",)),
    "llama4": replace(
        _PYTHONIC, section_openers=("<|python_start|>",), section_closers=("<|python_end|>",), bare=False
    ),
    "lfm2": replace(
        _PYTHONIC,
        section_openers=("<|tool_call_start|>",),
        section_closers=("<|tool_call_end|>",),
        bare=False,
    ),
    "olmo3": ToolSyntax(
        section_openers=("<function_calls>",),
        section_closers=("</function_calls>",),
        separator="\n",
        openers=("{name}",),
        arguments="python",
    ),
    "internlm": ToolSyntax(
        openers=("<|action_start|><|plugin|>\n",),
        closers=("<|action_end|>",),
        arguments="object",
        arguments_key="parameters",
    ),
    # Granite 20B writes no closer. Other models that are prompted to use this tag add one.
    "granite_20b": ToolSyntax(
        section_closers=("</function_call>",),
        separator="\n",
        openers=("<function_call> ",),
        arguments="object",
    ),
    "granite": _list("<|tool_call|>"),
    "granite3_1": _list("<tool_call>", "</tool_call>"),
    "tool_calls_list": _list("<tool_calls>", "</tool_calls>"),
    "nemotron": _list("<TOOLCALL>", "</TOOLCALL>"),
    "cohere": _COHERE,
    "hunyuan": _hunyuan(":opensource"),
    "hunyuan_preview": _hunyuan(""),
    "k2_horizon": _K2_HORIZON,
    "k2_horizon_json": replace(_K2_HORIZON, openers=("<ifm|tool_call>",), arguments="object"),
    "muse": replace(
        _invoke("atem:", ["atem:function_calls"], ""),
        section_openers=(
            "<|start|>assistant to={name}<|message|><atem:function_calls>\n",
            "<atem:function_calls>",
        ),
        section_closers=tuple(f"\n</atem:function_calls>{end}" for end in ("<|eot|>", "<|eom|>", "")),
    ),
    "inkling": ToolSyntax(
        openers=(
            "<|message_model|>{name}<|content_invoke_tool_json|>",
            "<|message_model|><|content_invoke_tool_json|>",
            "<|content_invoke_tool_json|>",
        ),
        closers=(
            "<|end_message|>",
            "<|end_message|><|content_model_end_sampling|>",
            "<|content_model_end_sampling|>",
        ),
        arguments="object",
        arguments_key="args",
    ),
    "apertus": ToolSyntax(
        section_openers=("<|tools_prefix|>",),
        section_closers=("<|tools_suffix|>",),
        listed=True,
        openers=('{"{name}": ',),
        closers=("}",),
    ),
    "solar": ToolSyntax(
        section_openers=("<|tool_calls|>",),
        section_closers=("<|calls|>",),
        openers=("<|tool_call:begin|>{id}<|tool_call:name|>{name}<|tool_call:args|>",),
        closers=("<|tool_call:end|>",),
    ),
    "gigachat": ToolSyntax(openers=("<|function_call|>",), arguments="object"),
    "gigachat3_0": ToolSyntax(
        openers=("<|message_sep|>\n\nfunction call<|role_sep|>\n",), arguments="object"
    ),
    "plamo3": ToolSyntax(
        section_openers=("<|plamo:begin_tool_requests:plamo|>",),
        section_closers=("<|plamo:end_tool_requests:plamo|>",),
        openers=tuple(
            "<|plamo:begin_tool_request:plamo|><|plamo:begin_tool_name:plamo|>{name}"
            f"<|plamo:end_tool_name:plamo|><|plamo:begin_tool_arguments:plamo|>{constraint}<|plamo:msg|>"
            for constraint in ("<|plamo:constrain|>json", "")
        ),
        closers=("<|plamo:end_tool_arguments:plamo|><|plamo:end_tool_request:plamo|>",),
    ),
    # With no marker: as the model writes them, or as they are left by an engine that drops special tokens.
    "llama3": _LLAMA,
    "pythonic": _PYTHONIC,
    "json_list": ToolSyntax(listed=True, arguments="object", bare=True),
    "cohere_bare": replace(_COHERE, section_openers=(), section_closers=(), bare=True),
    # These two start with an ordinary word, which is no marker.
    "functools": replace(_list("functools"), bare=True),
    "command_r": replace(
        _list("Action:\n```json\n", "\n```"), name_key="tool_name", arguments_key="parameters", bare=True
    ),
    "harmony_bare": replace(
        _HARMONY,
        openers=(
            "to=functions.{name}{any}<|message|>",
            *_HARMONY.openers[1:],
            *(
                f"{role}{header}{constraint}"
                for role in ("assistant", "")
                for header in (
                    "commentary to=functions.{name}",
                    "analysis to=functions.{name}",
                    " to=functions.{name}commentary",
                )
                for constraint in (" json", "")
            ),
        ),
        bare=True,
    ),
    "gemma4_bare": ToolSyntax(openers=("call:{name}",), arguments="unquoted", bare=True),
    "kimi_k2_bare": ToolSyntax(openers=(_KIMI_ID,), id=_KIMI_ID, bare=True),
    "mistral_bare": ToolSyntax(openers=("{name}",), bare=True),
}

TOOL_SYNTAXES: Mapping[str, ToolSyntax] = MappingProxyType(_ROWS)

# Substrings that a template, or a prompt with tools, must all contain. The first match wins.
_FINGERPRINTS: tuple[tuple[tuple[str, ...], str], ...] = (
    (("<|start_of_role|>", "<|tool_call|>"), "granite"),
    (("<|channel|>", "functions"), "harmony"),
    (("<atem:invoke",), "muse"),
    (("<|tool_call>",), "gemma4"),
    (("<|tool>declaration:",), "gemma4"),
    (("｜DSML｜", " calls>"), "deepseek_v41"),
    (("｜DSML｜", "function_calls>"), "deepseek_v32"),
    (("｜DSML｜",), "deepseek_v4"),
    (("<｜tool▁sep｜>", "```json"), "deepseek_v3"),
    (("<｜tool▁sep｜>",), "deepseek_v31"),
    (("<|im_middle|>",), "kimi_k2"),
    (("<|open|>", "<|sep|>"), "kimi_k3"),
    ((_M3,), "minimax_m3"),
    (("<minimax:tool_call>",), "minimax_m2"),
    (("<beginning_of_sentence>", "<tool_calls>"), "minimax_m1"),
    (("<seed:bos>",), "seed_oss"),
    (("<zyphra_tool_call>",), "zaya"),
    (("<start_function_declaration>",), "functiongemma"),
    (("<steptml:invoke",), "step3"),
    (("<function name=", "<param name="), "minicpm5"),
    (("<longcat_arg_key>",), "longcat_tags"),
    (("<longcat_tool_call>",), "longcat"),
    (("<ifm|arg_key>",), "k2_horizon"),
    (("<ifm|tool_call>",), "k2_horizon_json"),
    (("<｜hy_", "<tool_sep>"), "hunyuan_preview"),
    (("<｜hy_", "<tool_sep"), "hunyuan"),
    (("</arg_key>\n<arg_value>",), "glm45"),
    (("<arg_key>",), "glm47"),
    (("<function=", "<parameter="), "qwen_xml"),
    (("<function=",), "llama3_function"),
    (("[ARGS]",), "mistral"),
    (("[TOOL_CALLS]",), "mistral_v3"),
    (("<|START_ACTION|>",), "cohere"),
    (("<TOOLCALL>",), "nemotron"),
    (("<|tools_prefix|>",), "apertus"),
    (("<|tool_call:begin|>",), "solar"),
    (("<|content_invoke_tool_json|>",), "inkling"),
    (("<|function_call|>",), "gigachat"),
    (("<|tool_call_start|>",), "lfm2"),
    (("<|tool_list_start|>",), "lfm2"),
    (("<|plamo:begin_tool",), "plamo3"),
    (("<tool_calls>[",), "tool_calls_list"),
    (("<tool_call>",), "hermes"),
    (("<|im_start|>", "Reasoning Mode: "), "hermes"),
    (("<function_calls>", "<functions>"), "olmo3"),
    (("<|action_start|>", "<|plugin|>"), "internlm"),
    (("<|role_sep|>", "`function call`"), "gigachat3_0"),
    (("<|function_call_library|>",), "granite_20b"),
    (("functools[",), "functools"),
    (("<|START_OF_TURN_TOKEN|>", "Action:", "tool_name"), "command_r"),
    (("<|header_start|>",), "pythonic"),
    (("<|start_header_id|>",), "llama3"),
)
# For each syntax, the formats whose models write it.
_FORMATS = {
    "hermes": "qwen3 qwen3-thinking smollm3 ernie45",
    "qwen_xml": "qwen3_5 qwen3_5_small nemotron_v3 nemotron_3 nemotron_ultra step3p5 mimo",
    "seed_oss": "seed_oss",
    "zaya": "zaya",
    "glm45": "glm45 glm45v ling3 poolside_v1 laguna_xs2_1",
    "glm47": "glm47 glm53 laguna_s2_1",
    "deepseek_v3": "deepseek_r1 deepseek-r1",
    "deepseek_v31": "deepseek_v3 deepseek-v3",
    "deepseek_v4": "deepseek_v4 deepseek-v4",
    "deepseek_v41": "deepseek_v41 deepseek-v41",
    "minimax_m2": "minimax_m2 minimax minimax_m2_append_think minimax-append-think",
    "minimax_m3": "minimax_m3 minimax-m3",
    "kimi_k2": "kimi_k2 kimi_k2_thinking kimi_k2_7",
    "kimi_k3": "kimi_k3",
    "harmony": "openai_gptoss gpt-oss",
    "gemma4": "gemma4",
    "mistral": "mistral magistral magistral_2506 mistral_medium3_5",
    "lfm2": "lfm2",
    "granite": "granite granite3_3",
    "tool_calls_list": "hunyuan_a13b",
    "cohere": "cohere_command3 cohere_command4",
    "hunyuan": "hy_v3 hunyuan",
    "hunyuan_preview": "hy_v3_preview",
    "k2_horizon": "k2_horizon",
    "muse": "muse musespark muse_glimmer",
    "inkling": "inkling inkling2",
    "apertus": "apertus2509",
    "plamo3": "plamo3",
    "olmo3": "olmo3",
    "step3": "step3",
}
# Parsers that engines use for many unrelated models, and the syntaxes that those models write.
_COMMON_FORMATS = ("qwen3", "qwen3-thinking", "deepseek_r1", "deepseek-r1")
_COMMON_SYNTAXES = ("hermes", "qwen_xml")
# Models that share a format with another family, but not its syntax.
_EXCEPTIONS = ((r"minicpm-?5(?![\db])", "minicpm5"),)
# Models that have no format, since they do not think. The patterns are searched in a name in lower case.
_NAMES = (
    (r"hermes|granite-?4", "hermes"),
    (r"qwen-?3.*coder", "qwen_xml"),
    (r"qwen-?[23]", "hermes"),
    (r"deepseek", "deepseek_v3"),
    (r"kimi-?k2", "kimi_k2"),
    (r"^(?:mis|mix|minis|devs|codes|pix)tral(?!.*nemotron)", "mistral"),
    (r"^(?:meta[.-])?llama-?[34](?!.*(?:nemotron|tool))", "llama3"),
    (r"granite-?3", "granite"),
    (r"granite-?20b-function", "granite_20b"),
    (r"^lfm-?2", "lfm2"),
    (r"functiongemma", "functiongemma"),
    (r"olmo-?3", "olmo3"),
    (r"longcat", "longcat"),
    (r"internlm-?[23]", "internlm"),
)
# Groups of syntaxes that one model mixes up, or that differ only between its versions.
_RELATED = (
    "deepseek_v3 deepseek_v31 deepseek_v32 deepseek_v4 deepseek_v41 dsml_doubled dsml_ascii invoke",
    "minimax_m2 invoke",
    "glm45 glm47",
    "longcat longcat_tags",
    "mistral mistral_v3",
    "llama3 llama3_tagged llama3_function llama4 pythonic",
    "granite granite3_1",
    "hunyuan hunyuan_preview",
    "k2_horizon k2_horizon_json",
    "harmony harmony_bare",
)
# Models that only their maker runs, with or without a provider's prefix, as in "us.anthropic.claude-…".
_CLOSED = re.compile(
    r"(?:[a-z]+[.:])*(?:(?:chat)?gpt-(?!oss|j\b|neo|2\b)|o[1-9](?:-|\Z)|codex-|claude|gemini|grok|sonar\b"
    r"|nova-(?:\d|micro|lite|pro|premier)|muse-?spark|qwen[\d.]*-(?:coder-|vl-)?(?:max|plus|turbo|flash)(?!-next))"
)

# The start of a tool result as templates write it. The lookbehinds skip a mention in a sentence.
TOOL_RESULT = re.compile(
    r"[<\[#O](?<![\w,] .)(?<![`'\"].)(?:"
    r"(?<=[<\[])(?i:[|｜]?(?:\w{1,16}[:|｜]|start_)?(?:(?:tool|function)[_▁](?:response|result|output)|observation))"
    r"|(?<=<)\|start\|>functions\.|(?<=<)\|start_header_id\|>ipython|(?<=#) Return of |(?<=O)bservation:)"
)
# Tokens that end a turn, which some engines leave in the text, and closers that models add of their own.
TURN_ENDS = (
    "<|im_end|>", "<|endoftext|>", "<|end_of_text|>", "<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|eom|>",
    "</s>", "<|end|>", "<|observation|>", "<|user|>", "<end_of_turn>", "<turn|>", "<｜end▁of▁sentence｜>",
    "[e~[", "<seed:eos>", "<|END_OF_TURN_TOKEN|>", "<|role_end|>", "</tool_call>", "[/TOOL_CALLS]",
    "<|message_sep|>", "<|end_of_msg|>", "<end_of_sentence>", "<SPECIAL_12>", "<｜hy_eos:opensource｜>",
)  # fmt: skip
# DeepSeek and MiniCPM sometimes put all the arguments, as one JSON object, in a parameter with such a name.
ARGUMENT_WRAPPERS = ("arguments", "input", "properties")


def all_tool_syntaxes(extra: Mapping[str, ToolSyntax]) -> tuple[ToolSyntax, ...]:
    """The user's own, which go first and replace any of the same name, and then the known ones."""
    return (*extra.values(), *(syntax for name, syntax in TOOL_SYNTAXES.items() if name not in extra))


def detect_tool_syntax(template: str | None, format: str | None = None) -> str | None:
    """The name of the syntax that a model writes, or None if nothing shows it.

    `template` is a chat template's source, or a prompt that it rendered with tools. It outranks `format`,
    the name of the model's format, or of the model.
    """
    text = Template(template or "").text
    if format and format not in FORMATS:
        format = format_of_model(format)
    shown = (name for texts, name in _FINGERPRINTS if all(map(text.__contains__, texts)))
    named = (name for name, formats in _FORMATS.items() if format in formats.split())
    return next(shown, None) or next(named, None)


def syntax_of_model(model: str) -> str | None:
    """The name of the syntax that a model writes, or None if its name does not show it."""
    format, name = format_of_model(model), base_name(model).lower()
    rows = _EXCEPTIONS if format else _NAMES
    named = (syntax for pattern, syntax in rows if re.search(pattern, name))
    return next(named, None) or detect_tool_syntax(None, format)


@lru_cache(256)
def foreign_syntaxes(model: str, format: str | None, shown: str | None = None) -> frozenset[ToolSyntax]:
    """The known syntaxes that a model does not write.

    It is empty if the model's syntax is unknown. `shown` is the syntax of its chat template, which overrides
    its name and its format.
    """
    named, format = (shown, None) if shown else (syntax_of_model(model), format)
    common = _COMMON_SYNTAXES if named is None and format in _COMMON_FORMATS else ()
    if not (own := {named, detect_tool_syntax(None, format), *common} - {None}):
        return frozenset()
    own |= {name for group in map(str.split, _RELATED) if own & {*group} for name in group}
    return frozenset(_ROWS.values()) - {_ROWS[name] for name in own if name}


def is_closed_model(model: str) -> bool:
    """Whether this is the name of a model whose weights are not published."""
    return _CLOSED.match(base_name(model).lower()) is not None
