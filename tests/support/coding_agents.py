"""The real coding agents: how each is installed, kept on loopback, and asked to read and write a file."""

import json
import sys
from dataclasses import dataclass, replace

from tests.support import setup_page as page
from tests.support.client_programs import from_npm
from tests.support.long_task import PATCH, Tools
from thinkwire.cli.launch.agents import AGENTS

_OPENCODE_OFF = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "SHARE")
QUIET = {
    **{f"OPENCODE_DISABLE_{name}": "1" for name in _OPENCODE_OFF},
    **dict.fromkeys(("DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING", "DISABLE_AUTOUPDATER"), "1"),
    "npm_config_offline": "true",
}
_QUIET_CODEX = """\
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
features = { apps = false, plugins = false }
"""
USERS_KEY = "sk-the-users-own"


@dataclass(frozen=True)
class CodingAgent:
    name: str
    # Where its program is under node_modules. No install script is run to link it.
    folder: str
    # For a task with no questions asked.
    arguments: tuple
    tools: Tools

    def installed(self):
        row = AGENTS[self.name]
        npm = from_npm({row.package: page.version(row.title)})
        return replace(npm, path=(npm.folder / "node_modules" / self.folder, *npm.path, "/usr/bin", "/bin"))

    def launch(self, flags, upstream, folder, timeout):
        """Its output, status and errors, for a user whose own settings point it at `/elsewhere`."""
        elsewhere = upstream.url.replace("/v1", "/elsewhere")
        own = {"ANTHROPIC_BASE_URL": elsewhere, "OPENAI_BASE_URL": elsewhere, "CLAUDE_CODE_USE_BEDROCK": "1"}
        own |= dict.fromkeys(("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "CODEX_API_KEY"), USERS_KEY)
        own |= {"ANTHROPIC_CUSTOM_HEADERS": f"x-secret: {USERS_KEY}", "ANTHROPIC_MODEL": "theirs"}
        provider = {"npm": "@ai-sdk/openai-compatible", "models": {"theirs": {}}}
        provider["options"] = {"baseURL": elsewhere, "apiKey": USERS_KEY}
        files = {
            ".claude/settings.json": json.dumps(
                {"env": own, "model": "theirs", "apiKeyHelper": f"echo {USERS_KEY}"}
            ),
            ".codex/auth.json": json.dumps({"OPENAI_API_KEY": USERS_KEY}),
            ".codex/config.toml": f'{_QUIET_CODEX}model = "theirs"\nmodel_provider = "thinkwire"\n'
            f'[model_providers.thinkwire]\nname = "theirs"\nbase_url = "{elsewhere}"\n'
            f'experimental_bearer_token = "{USERS_KEY}"\n',
            ".config/opencode/opencode.json": json.dumps(
                {"model": "own/theirs", "small_model": "own/theirs", "provider": {"own": provider}}
            ),
        }
        command = (sys.executable, "-m", "thinkwire", "launch", self.name, *flags, "--", *self.arguments)
        output = self.installed().run(
            *("sh", "-c", '"$@" "Do the steps." 2>errors.log; echo $?', "sh", *command),
            env=own | QUIET | page.loopback_only(upstream) | {"NO_PROXY": ""},
            files=files,
            cwd=folder,
            timeout=timeout,
        )
        answer, _, status = output.strip().rpartition("\n")
        return answer.strip(), int(status), (folder / "errors.log").read_text()


def _apply_patch(path):
    added = "".join(f"+{line}\n" for line in PATCH.splitlines())
    patch = f"*** Begin Patch\n*** Add File: {path}\n{added}*** End Patch"
    return "exec_command", {"cmd": f"apply_patch <<'EOF'\n{patch}\nEOF"}


def _file_tools(read, write, argument):
    def reads(path):
        return read, {argument: path}

    return Tools(reads, reads, lambda path: (write, {argument: path, "content": PATCH}))


CLAUDE = CodingAgent(
    "claude",
    f"@anthropic-ai/claude-code-{page.PLATFORM}",
    ("--allowedTools=Write", "-p"),
    _file_tools("Read", "Write", "file_path"),
)
CODEX = CodingAgent(
    "codex",
    ".bin",
    ("exec", "--skip-git-repo-check", "--sandbox", "workspace-write"),
    Tools(
        lambda path: ("exec_command", {"cmd": f"cat {path}"}),
        lambda path: ("view_image", {"path": path}),
        _apply_patch,
    ),
)
OPENCODE = CodingAgent(
    "opencode", f"opencode-{page.PLATFORM}/bin", ("run",), _file_tools("read", "write", "filePath")
)
