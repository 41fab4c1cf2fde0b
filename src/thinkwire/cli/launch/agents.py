"""The coding agents that `launch` runs, and how each is told of the gateway without a file."""

from msgspec import Struct

# In place of a value, it stands for the gateway's key, which never goes on a command line.
KEY = "$THINKWIRE_API_KEY"


class Agent(Struct, frozen=True, kw_only=True):
    """Arguments and values are templates of the fields of `Session`, as in `$model`."""

    title: str
    package: str
    # The tokens of its instructions and tools. See docs/measurements/models.md.
    first_request: int
    arguments: tuple[str, ...] = ()
    # More arguments, each for context windows below a size.
    arguments_below: dict[int, tuple[str, ...]] = {}
    environment: dict[str, str]
    # Patterns for the user's variables that would send it elsewhere, or send their keys to the gateway.
    unset: tuple[str, ...] = ()
    # For an agent whose threshold for compacting cannot be set. It compacts this far below the window that
    # it is given: the first number, and its output limit up to the second.
    margin: tuple[int, int] = (0, 0)


def _codex_settings(*settings: str) -> tuple[str, ...]:
    return tuple(word for setting in settings for word in ("-c", setting))


AGENTS = {
    "claude": Agent(
        title="Claude Code",
        package="@anthropic-ai/claude-code",
        first_request=13_000,
        margin=(13_000, 20_000),
        # Its default mode has the model review each command, with over 31,000 tokens of instructions and
        # then the history. If that overflows, it compacts and tries again until it gives up.
        arguments_below={64_000: ("--settings", '{"permissions":{"disableAutoMode":"disable"}}')},
        environment={
            "ANTHROPIC_BASE_URL": "$url",
            "ANTHROPIC_AUTH_TOKEN": KEY,
            # It then ignores any provider, address or key in the user's settings files.
            "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "1",
            "ANTHROPIC_MODEL": "$model",
            **{f"ANTHROPIC_DEFAULT_{tier}_MODEL": "$model" for tier in ("FABLE", "OPUS", "SONNET", "HAIKU")},
            "CLAUDE_CODE_SUBAGENT_MODEL": "$model",
            "CLAUDE_CODE_MAX_CONTEXT_TOKENS": "$window_for_margin",
            "CLAUDE_CODE_MAX_OUTPUT_TOKENS": "$output",
            "CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS": "$tool_tokens",
            "MAX_MCP_OUTPUT_TOKENS": "$tool_tokens",
            "BASH_MAX_OUTPUT_LENGTH": "$tool_bytes",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        },
        unset=(
            *("ANTHROPIC_*", "CLAUDE_CODE_OAUTH_*", "CLAUDE_CODE_API_KEY_*", "CLAUDE_CODE_USE_ANTHROPIC_*"),
            *(f"CLAUDE_CODE_USE_{name}" for name in ("BEDROCK", "VERTEX", "FOUNDRY", "MANTLE", "GATEWAY*")),
        ),
    ),
    "codex": Agent(
        title="Codex",
        package="@openai/codex",
        first_request=11_000,
        # It is not pointed at the gateway's catalogue, whose instructions would replace its own.
        arguments=_codex_settings(
            'model="$model"',
            'review_model="$model"',
            'model_provider="thinkwire_launch"',
            'model_providers.thinkwire_launch={name="thinkwire",base_url="$url/v1",env_key="THINKWIRE_API_KEY"}',
            "model_context_window=$window",
            "model_auto_compact_token_limit=$compact_at",
            "tool_output_token_limit=$tool_tokens",
        ),
        environment={"THINKWIRE_API_KEY": KEY},
    ),
    "opencode": Agent(
        title="OpenCode",
        package="opencode-ai",
        first_request=7_500,
        environment={
            "THINKWIRE_API_KEY": KEY,
            "OPENCODE_CONFIG_CONTENT": (
                '{"model":"thinkwire/$model","small_model":"thinkwire/$model",'
                '"enabled_providers":["thinkwire"],"disabled_providers":[],'
                '"compaction":{"reserved":$reserve},"tool_output":{"max_bytes":$tool_bytes},'
                '"provider":{"thinkwire":{"npm":"@ai-sdk/openai-compatible",'
                '"options":{"baseURL":"$url/v1","apiKey":"{env:THINKWIRE_API_KEY}"},'
                '"models":{"$model":{"reasoning":true,"modalities":{"input":["text","image"],"output":["text"]},'
                '"limit":{"context":$window,"input":$window,"output":$output}}}}}}'
            ),
        },
    ),
}
