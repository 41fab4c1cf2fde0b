"""What the prefix of a model's name means in LiteLLM."""

import re
from typing import NamedTuple


class Provider(NamedTuple):
    """An empty `url` or `key_variable` means the dialect's. With no `dialect`, it is detected."""

    dialect: str | None
    url: str = ""
    key_variable: str = ""
    # LiteLLM's variable for the URL, where there is no default.
    url_variable: str = ""


_SAME_NAME = (
    *("anthropic", "cerebras", "dashscope", "deepseek", "gemini", "groq", "minimax", "mistral", "moonshot"),
    *("ollama", "openai", "openrouter", "xai", "zai", "huggingface"),
)
PROVIDERS = {name: Provider(name) for name in _SAME_NAME} | {
    "azure": Provider("azure", key_variable="AZURE_API_KEY", url_variable="AZURE_API_BASE"),
    "bedrock_mantle": Provider("bedrock"),
    "cohere": Provider("generic", "https://api.cohere.ai/compatibility/v1", "COHERE_API_KEY"),
    "cohere_rerank": Provider("generic", "https://api.cohere.ai/v1", "COHERE_API_KEY"),
    "deepinfra": Provider("generic", "https://api.deepinfra.com/v1/openai", "DEEPINFRA_API_KEY"),
    "fireworks_ai": Provider("fireworks", key_variable="FIREWORKS_AI_API_KEY"),
    "hosted_vllm": Provider("vllm", url_variable="HOSTED_VLLM_API_BASE"),
    "hyperbolic": Provider("generic", "https://api.hyperbolic.xyz/v1", "HYPERBOLIC_API_KEY"),
    "jina_ai": Provider("generic", "https://api.jina.ai/v1", "JINA_AI_API_KEY"),
    "litellm_proxy": Provider("generic", "", "LITELLM_PROXY_API_KEY", "LITELLM_PROXY_API_BASE"),
    "llamafile": Provider("llamacpp"),
    "lm_studio": Provider("lmstudio", url_variable="LM_STUDIO_API_BASE"),
    "nebius": Provider("generic", "https://api.studio.nebius.ai/v1", "NEBIUS_API_KEY"),
    "novita": Provider("generic", "https://api.novita.ai/v3/openai", "NOVITA_API_KEY"),
    "nvidia_nim": Provider("nim", key_variable="NVIDIA_NIM_API_KEY"),
    "openai_like": Provider(None, url_variable="OPENAI_LIKE_API_BASE"),
    "sambanova": Provider("generic", "https://api.sambanova.ai/v1", "SAMBANOVA_API_KEY"),
    "together_ai": Provider("together", key_variable="TOGETHERAI_API_KEY"),
    "vercel_ai_gateway": Provider("generic", "https://ai-gateway.vercel.sh/v1", "VERCEL_AI_GATEWAY_API_KEY"),
    "vertex_ai": Provider("vertex"),
    "voyage": Provider("generic", "https://api.voyageai.com/v1", "VOYAGE_API_KEY"),
}
# The variables in which LiteLLM looks for an entry's URL, in order, where that is not only NAME_API_BASE.
_URL_VARIABLES = {
    "anthropic": ("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"),
    "cohere_rerank": ("COHERE_API_BASE",),
    "fireworks_ai": ("FIREWORKS_API_BASE", "FIREWORKS_AI_API_BASE"),
    "huggingface": ("HF_API_BASE", "HUGGINGFACE_API_BASE"),
    "mistral": ("MISTRAL_AZURE_API_BASE", "MISTRAL_API_BASE"),
    "openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "vertex_ai": ("VERTEXAI_API_BASE", "VERTEX_API_BASE"),
}
_SYNONYMS = {
    "cohere_chat": "cohere",
    "custom_openai": "openai_like",
    "ollama_chat": "ollama",
    "text-completion-openai": "openai",
    "vertex_ai_beta": "vertex_ai",
}
# The names that LiteLLM knows without a prefix.
_BARE = (
    (r"(?:ft:)?(?:gpt-|chatgpt-|o\d|text-embedding-|omni-moderation)", "openai"),
    (r"claude-", "anthropic"),
    (r"gemini-", "vertex_ai"),
)
# These prefixes choose the API that LiteLLM calls, and are not part of the model's name.
_API_PREFIX = re.compile(r"(?:responses|o_series|gpt5_series|chat_completions)/")


def url_variables(provider: str) -> tuple[str, ...]:
    return _URL_VARIABLES.get(provider, (f"{provider.upper()}_API_BASE",))


def split_model(model: str, given: str | None) -> tuple[str, str]:
    """LiteLLM's name for the provider, or "" if there is none, and the provider's name for the model."""
    prefix, slash, rest = model.partition("/")
    if given or not slash:
        prefix = given or next((name for pattern, name in _BARE if re.match(pattern, model)), "")
        rest = model.removeprefix(f"{prefix}/")
    prefix = _SYNONYMS.get(prefix, prefix)
    if prefix in ("openai", "azure") and (api_prefix := _API_PREFIX.match(rest)):
        rest = rest[api_prefix.end() :]
    if prefix == "cohere" and rest.startswith("rerank"):
        prefix = "cohere_rerank"
    if prefix == "fireworks_ai" and not rest.startswith(("accounts/", "*")):
        rest = f"accounts/fireworks/models/{rest}"
    if prefix == "vertex_ai" and rest.startswith(("gemini", "gemma")):
        rest = f"google/{rest}"
    if prefix == "huggingface" and rest.count("/") == 2:
        rest = "{2}:{0}".format(*rest.partition("/"))
    return prefix, rest
