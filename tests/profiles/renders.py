"""What models' published chat templates render, for the thinking "T" and the answer "A"."""

from typing import NamedTuple


class Render(NamedTuple):
    model: str
    format: str
    # How the generation prompt ends, before any marker.
    header: str
    # What follows the header with the switch on, or always if there is none.
    on: str = ""
    # What follows it in a turn with thinking, if the template renders thinking.
    turn: str | None = None
    # The switch's name and values, what follows the header with it off, and whether unset means on.
    switch: tuple = ()
    off: str = ""
    default: bool = True
    # The template's file in trl or in llama.cpp. The other rows were read from public copies.
    file: str | None = None


ENABLE = ("enable_thinking", True, False)
THINKING = ("thinking", True, False)
REASONING = ("reasoning", True, False)
EFFORT = ("reasoning_effort", "high", "none")
HY_EFFORT = ("reasoning_effort", "high", "no_think")

CHATML = "<|im_start|>assistant\n"
DEEPSEEK = "<｜Assistant｜>"
GLM = "<|assistant|>"
KIMI = "<|im_assistant|>assistant<|im_middle|>"
GRANITE = "<|start_of_role|>assistant<|end_of_role|>"
GIGACHAT = "assistant<|role_sep|>\n"

OPEN, OPEN_LINE, CLOSE = "<think>", "<think>\n", "</think>"
EMPTY, EMPTY_LINES = "<think></think>", "<think>\n\n</think>\n\n"
BARE, LINES, PARAGRAPH = "<think>T</think>A", "<think>\nT\n</think>\nA", "<think>\nT\n</think>\n\nA"
MISTRAL = "[THINK]T[/THINK]A"
MUSE = " to=self<|message|>T<|eom|><|start|>assistant to=user<|message|>A"
INKLING = "<|content_thinking|>T<|end_message|><|message_model|><|content_text|>A"
HY_OPEN, HY_CLOSE = "<think:opensource>", "</think:opensource>"

# fmt: off
RENDERS = [
    Render("Qwen3-8B", "qwen3", CHATML, "", PARAGRAPH, ENABLE, EMPTY_LINES, file="qwen3"),
    Render("Qwen3-4B-Thinking-2507", "qwen3-thinking", CHATML, OPEN_LINE, PARAGRAPH,
           file="qwen3_thinking_2507"),
    Render("Qwen3.5-4B", "qwen3_5", CHATML, OPEN_LINE, PARAGRAPH, ENABLE, EMPTY_LINES, file="qwen3_5_think"),
    Render("Qwen3.5-2B", "qwen3_5_small", CHATML, OPEN_LINE, PARAGRAPH, ENABLE, EMPTY_LINES, False,
           "qwen3_5_nothink"),
    Render("SmolLM3-3B", "smollm3", CHATML, "", None, ENABLE, "<think>\n\n</think>\n",
           file="HuggingFaceTB-SmolLM3-3B"),
    Render("granite-3.2-8b-instruct", "granite", GRANITE, "", None, THINKING, "", False),
    Render("granite-3.3-2b-instruct", "granite3_3", GRANITE, "", None, THINKING, "", False,
           "ibm-granite-granite-3.3-2B-Instruct"),
    Render("granite-4.2-8b", "granite_thinking_parser", CHATML, OPEN_LINE, LINES, ENABLE, EMPTY),
    Render("DeepSeek-R1", "deepseek_r1", DEEPSEEK, OPEN_LINE, file="deepseekv3"),
    Render("DeepSeek-V3.1", "deepseek_v3", DEEPSEEK, OPEN, None, THINKING, CLOSE, False, "deepseekv3_v5"),
    Render("DeepSeek-V3.2", "deepseek_v3", DEEPSEEK, OPEN, BARE, THINKING, EMPTY, False,
           "deepseek-ai-DeepSeek-V3.2"),
    # As vLLM's encoder for this model renders it.
    Render("DeepSeek-V4", "deepseek_v4", DEEPSEEK, OPEN, BARE, THINKING, CLOSE),
    Render("DeepSeek-V4.1-Flash-1017", "deepseek_v41", DEEPSEEK, OPEN, BARE, THINKING, CLOSE,
           file="deepseekv4_1_flash_1017"),
    Render("GLM-4.5", "glm45", GLM, "", "\n<think>T</think>\nA", ENABLE, "\n" + EMPTY, file="glm4moe"),
    Render("GLM-4.5V", "glm45v", GLM + "\n", "", "<think>T</think>\nA", ENABLE, EMPTY + "\n"),
    Render("GLM-4.7", "glm47", GLM, OPEN, BARE, ENABLE, CLOSE, file="glm4_7"),
    Render("GLM-5.3", "glm53", GLM, OPEN, BARE, file="glm5_3"),
    Render("Kimi-K2-Thinking", "kimi_k2_thinking", KIMI, "", BARE),
    Render("Kimi-K2.5", "kimi_k2", KIMI, OPEN, BARE, THINKING, EMPTY),
    Render("Kimi-K2.7-Code", "kimi_k2_7", KIMI, OPEN, BARE),
    Render("Kimi-K3", "kimi_k3", 'role="assistant"<|sep|>', "<|open|>think<|sep|>",
           "<|open|>think<|sep|>T<|close|>think<|sep|><|open|>response<|sep|>A", THINKING,
           "<|open|>response<|sep|>", file="Kimi-K3"),
    Render("MiniMax-M2", "minimax_m2", "]~b]ai\n", OPEN_LINE, PARAGRAPH, file="MiniMax-M2"),
    Render("MiniMax-M3", "minimax_m3", "]~b]ai\n", "<mm:think>", "<mm:think>T</mm:think>A",
           ("thinking_mode", "enabled", "disabled"), "</mm:think>", False, "MiniMax-M3"),
    Render("NVIDIA-Nemotron-3-Nano-30B-A3B", "nemotron_v3", CHATML, OPEN_LINE, LINES, ENABLE, EMPTY,
           file="nemotron_3_nano"),
    Render("NVIDIA-Nemotron-3.5-Lightning", "nemotron_ultra", CHATML, OPEN_LINE, "<think>\nT</think>A",
           ENABLE, EMPTY, file="nemotron_3_5_lightning"),
    Render("gpt-oss-20b", "openai_gptoss", "<|start|>assistant", "",
           "<|channel|>analysis<|message|>T<|end|><|start|>assistant<|channel|>final<|message|>A",
           file="gptoss"),
    Render("gemma-4-31B-it", "gemma4", "<|turn>model\n", "", "<|channel>thought\nT\n<channel|>A", ENABLE,
           "<|channel>thought\n<channel|>", False, "gemma4_v10"),
    Render("Ministral-3-14B-Reasoning-2512", "magistral", "[/INST]", "", MISTRAL,
           file="mistralai-Ministral-3-14B-Reasoning-2512"),
    Render("Mistral-Large-4-1T-A52B", "magistral", "[/INST]", "", MISTRAL, file="mistral_large_4_v2"),
    Render("Mistral-Medium-3.5-128B", "mistral_medium3_5", "[/INST]", "", MISTRAL, EFFORT, "", False,
           "mistral_medium_3_5_v2"),
    # Ollama's template for this model.
    Render("Magistral-Small-2506", "magistral_2506", "[/INST]", "", LINES),
    Render("Muse-Glimmer-30B", "muse_glimmer", "<|start|>assistant", "", MUSE, file="muse_glimmer_v2"),
    Render("Muse-Spark-Open-816B-A42B", "musespark", "<|start|>assistant", "", MUSE, file="muse_spark_v3"),
    Render("Inkling", "inkling", "<|message_model|>", "", INKLING, EFFORT, file="inkling"),
    Render("Inkling-2-Small", "inkling2", "<|end_message|>", "", "<|message_model|>" + INKLING, EFFORT,
           file="thinkingmachines-Inkling-2-Small"),
    Render("Laguna-XS.2", "poolside_v1", "<assistant>\n", OPEN, LINES, ENABLE, CLOSE, False, "laguna"),
    Render("Laguna-XS-2.1", "laguna_xs2_1", "</user>\n<assistant>", OPEN, BARE, ENABLE, CLOSE, False,
           "laguna_v3"),
    Render("Laguna-S-2.1", "laguna_s2_1", "</user>\n<assistant>", OPEN, BARE, ENABLE, CLOSE,
           file="laguna_v4"),
    Render("Hunyuan-A13B-Instruct", "hunyuan_a13b", "<|extra_0|>", "", None, ENABLE, "<think>\n\n</think>\n"),
    Render("Hy3", "hy_v3", "<｜hy_Assistant:opensource｜>", HY_OPEN, f"{HY_OPEN}T{HY_CLOSE}A", HY_EFFORT,
           HY_OPEN + HY_CLOSE, False, "tencent-Hy3"),
    Render("Hy4-preview", "hy_v4", "<｜hy_start:opensource｜>assistant<｜hy_middle:opensource｜>", HY_OPEN,
           f"{HY_OPEN}T{HY_CLOSE}A", HY_EFFORT, HY_OPEN + HY_CLOSE),
    Render("Seed-OSS-36B-Instruct", "seed_oss", "<seed:bos>assistant\n", "", "<seed:think>T</seed:think>\nA",
           ("thinking_budget", -1, 0), "<seed:think>…</seed:think>", file="ByteDance-Seed-OSS"),
    Render("North-Mini-Code", "cohere_command4", "<|END_TEXT|><|END_OF_TURN_TOKEN|><|START_OF_TURN_TOKEN|>"
           "<|CHATBOT_TOKEN|>", "<|START_THINKING|>", "<|START_THINKING|>T<|END_THINKING|><|START_TEXT|>A",
           REASONING, "<|START_THINKING|><|END_THINKING|>", file="Cohere2MoE"),
    Render("Apertus-8B-Instruct-2509", "apertus2509", "<|assistant_start|>", "",
           "<|inner_prefix|>T<|inner_suffix|>A", ENABLE, "", False, "Apertus-8B-Instruct"),
    Render("K2-Horizon", "k2_horizon", "assistant\n", "<ifm|think>\n", "<ifm|think>\nT</ifm|think>A",
           file="IFM-K2-Horizon"),
    Render("Ling-3.0-flash", "ling3", "<role>ASSISTANT</role>\n", OPEN, BARE, ENABLE, EMPTY,
           file="inclusionai-ling-3.0-flash"),
    Render("Step-3.5-Flash", "step3p5", CHATML, OPEN_LINE, LINES, file="StepFun3.5-Flash"),
    Render("step3", "step3", "<|BOT|>assistant\n", OPEN_LINE),
    Render("Olmo-3-7B-Think", "olmo3", CHATML, OPEN, file="olmo3_think"),
    Render("LFM2.5-1.2B-Thinking", "lfm2", CHATML, "", BARE, file="lfm2_2_5_v4"),
    Render("Phi-4-reasoning", "think", "<|im_start|>assistant<|im_sep|>"),
    Render("ERNIE-4.5-21B-A3B-Thinking", "ernie45", CHATML, OPEN_LINE, "<think>\nT\n</think>\n<response>\nA"),
    Render("GigaChat3.5-Reasoning", "gigachat35", GIGACHAT, OPEN, "<think>T</think>\n\nA"),
    Render("GigaChat4", "gigachat4", GIGACHAT, OPEN, "<think>T</think>\n\nA", REASONING, EMPTY + "\n\n"),
    Render("MiMo-V2.5", "mimo", CHATML, "", BARE, ENABLE, EMPTY),
    Render("MiniCPM-V-4_5", "minicpmv", CHATML, OPEN_LINE, PARAGRAPH, ENABLE, EMPTY_LINES, False),
    Render("Nanbeige4.2-3B", "nanbeige", CHATML, OPEN_LINE, PARAGRAPH, ENABLE, EMPTY_LINES),
    Render("Intern-S1", "interns1", CHATML, OPEN, LINES, ENABLE),
    Render("IQuest-Q1", "iquest_q1", "<|iquest_assistant|>", OPEN, BARE, ENABLE, EMPTY),
    Render("Xing4.0-29B-Intent", "xing4_0", "<_bot>", OPEN_LINE, "<think>\nT\n</think>A", ENABLE, CLOSE),
    Render("dots3-note-prev", "dots", "<|assistant|>", "", PARAGRAPH, ENABLE, EMPTY_LINES),
    Render("RecursiveSI-flint", "flint", "<|assistant|>", "", BARE),
]
# fmt: on
