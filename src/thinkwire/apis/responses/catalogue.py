"""The list of models in the shape that Codex reads: `ModelInfo` in codex-rs/protocol/src/openai_models.rs."""

from thinkwire.core.events import Json

# Codex asks for its catalogue with this query parameter.
CATALOGUE_PARAMETER = "client_version"
# Codex refuses an entry that has no instructions, and sends those of the entry in place of its own.
_INSTRUCTIONS = """\
You are Codex, a coding agent that works in the user's terminal and project.

- Keep going until the task is done. Look things up with the tools, and do not guess.
- Follow any AGENTS.md file that covers the files that you change.
- Read code before you change it. Keep changes small and in the project's style, and run the tests for them.
- Never undo or delete the user's work, or commit, unless you are asked to.
- End with a short report of what you changed, what you checked, and what is left.

Edit files with `apply_patch`. A patch looks like this, with a few unchanged lines around each change:

*** Begin Patch
*** Add File: path/new.txt
+a line of the new file
*** Update File: path/old.txt
@@
 an unchanged line
-a removed line
+an added line
*** Delete File: path/unwanted.txt
*** End Patch
"""
_EVERY_MODEL: Json = {
    "base_instructions": _INSTRUCTIONS,
    "visibility": "list",
    "supported_in_api": True,
    "supported_reasoning_levels": [
        {"effort": effort, "description": f"{effort.capitalize()} effort"}
        for effort in ("low", "medium", "high")
    ],
    "support_verbosity": False,
    "shell_type": "default",
    "apply_patch_tool_type": "freeform",
    "experimental_supported_tools": [],
    "truncation_policy": {"mode": "bytes", "limit": 10_000},
    # Older releases require these two.
    "supports_reasoning_summaries": True,
    "supports_parallel_tool_calls": True,
}


def catalogue(entries: list[Json]) -> list[Json]:
    """A model whose context window is unknown is left out, so that Codex keeps its defaults for it."""
    return [
        {"slug": one["id"], "display_name": one["id"], "priority": at, "context_window": window}
        | _EVERY_MODEL
        for at, one in enumerate(entries)
        if (window := one.get("context_window"))
    ]
