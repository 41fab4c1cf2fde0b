"""Work out an agent's command line and environment from the model's context window."""

import os
import shlex
from fnmatch import fnmatchcase
from string import Template
from typing import NamedTuple
from urllib.request import getproxies_environment

from thinkwire.cli.launch.agents import AGENTS, KEY
from thinkwire.upstreams.http.environment import LOOPBACK

_MAX_OUTPUT = 32_000
_MAX_TOOL_TOKENS = 10_000
_BYTES_PER_TOKEN = 3


class Session(NamedTuple):
    """What an agent is told. Sizes are in tokens, except `tool_bytes`."""

    url: str
    model: str
    window: int
    output: int
    # The size of history at which to compact, and what is then left of the window for the summary.
    compact_at: int
    reserve: int
    # The window at which an agent that keeps its own `margin` compacts at `compact_at`.
    window_for_margin: int
    # The most of one tool result that goes into the history.
    tool_tokens: int
    tool_bytes: int


class Command(NamedTuple):
    """How to run an agent, and the variables to set and remove for it."""

    arguments: list[str]
    # A value may be `KEY`.
    variables: dict[str, str]
    unset: list[str]

    def environment(self, key: str) -> dict[str, str]:
        kept = {name: value for name, value in os.environ.items() if name not in self.unset}
        return kept | {name: key if value == KEY else value for name, value in self.variables.items()}

    def for_shell(self, default_key: str) -> str:
        """The same for a POSIX shell, which reads the key from its own environment."""
        key = f'"${{THINKWIRE_API_KEY:-{default_key}}}"'
        lines = [
            shlex.join(["env", *(word for name in self.unset for word in ("-u", name))]),
            *(f"{name}={key if one == KEY else shlex.quote(one)}" for name, one in self.variables.items()),
            shlex.join(self.arguments),
        ]
        return " \\\n  ".join(lines)


def command_for(name: str, url: str, model: str, window: int, arguments: list[str]) -> Command:
    agent = AGENTS[name]
    # A reply may find less room than `output`. The gateway lowers the limit if the upstream minds.
    output, reserve = min(window // 4, _MAX_OUTPUT), min(window // 8, _MAX_OUTPUT)
    fixed_margin, output_margin = agent.margin
    tool_tokens = min(window // 12, _MAX_TOOL_TOKENS)
    session = Session(
        url=url,
        model=model,
        window=window,
        output=output,
        compact_at=window - reserve,
        reserve=reserve,
        window_for_margin=window - reserve + fixed_margin + min(output, output_margin),
        tool_tokens=tool_tokens,
        tool_bytes=tool_tokens * _BYTES_PER_TOKEN,
    )._asdict()
    variables = {
        variable: one if one == KEY else Template(one).substitute(session)
        for variable, one in agent.environment.items()
    }
    # The agents would send even a request for this machine to the user's proxy.
    if (proxies := getproxies_environment()) and proxies.get("no") != "*":
        direct = ",".join(filter(None, (proxies.get("no"), *LOOPBACK)))
        variables |= {"NO_PROXY": direct, "no_proxy": direct}
    unset = [one for one in os.environ if any(fnmatchcase(one, pattern) for pattern in agent.unset)]
    own = [Template(one).substitute(session) for one in agent.arguments]
    own += [one for size, more in agent.arguments_below.items() if window < size for one in more]
    return Command([name, *own, *arguments], variables, sorted(set(unset) - set(variables)))
