"""What to change on an engine's side, for a problem that `doctor` finds or that repairs keep meeting."""

# By dialect, and then by problem.
ENGINE_FIXES = {
    "vllm": {
        "parser": "Start vLLM with the model's own --reasoning-parser NAME, or with none.",
        "tools": "Start vLLM with --enable-auto-tool-choice --tool-call-parser NAME.",
        "history": "Start vLLM with --chat-template FILE, and render reasoning_content in it.",
        "continuation": "Start vLLM with --chat-template FILE, and keep a last turn's thinking in it.",
    },
    "sglang": {
        "parser": "Start SGLang with the model's own --reasoning-parser NAME, or with none.",
        "tools": "Start SGLang with the model's own --tool-call-parser NAME.",
        "history": "Start SGLang with --chat-template FILE, and render reasoning_content in it.",
    },
    "llamacpp": {
        "format": "Start llama-server with --jinja. If it has that, add these lines to the config file.",
        "parser": "Start llama-server with --jinja --reasoning-format none.",
        "thinking": "Start llama-server with --jinja --reasoning on --reasoning-budget -1.",
        "tools": "Start llama-server with --jinja.",
        "history": "Start llama-server with --chat-template-file FILE, and render reasoning_content in it.",
        "continuation": "Start llama-server with --chat-template-file FILE, and keep a last turn's thinking.",
    },
    "ollama": {
        "history": "In the Modelfile's TEMPLATE, render {{ .Thinking }} in assistant messages.",
        "continuation": "In the Modelfile's TEMPLATE, render {{ .Thinking }} in a last assistant message, "
        "and leave that message open.",
    },
}

# The problem of which a reply's repair is a sign.
_PROBLEMS = {
    **dict.fromkeys(("tool_call", "tool_name", "tool_arguments", "finish_reason"), "tools"),
    **dict.fromkeys(("trapped_answer", "lone_closer", "stripped_markers", "unfinished_thinking"), "parser"),
}
# Where the engine is not at fault, the request is what can be changed.
_REQUEST_FIXES = {
    "answer_reserve": "Raise max_tokens, or set a budget.",
    "loop": "Use the sampling settings of the model's card, or set a budget.",
}


def fix_for_repair(model: str, dialect: str, repair: str) -> str:
    """`model` is a full name. The embedded engine has no flags that a user could change."""
    if repair not in _PROBLEMS or model.startswith("embedded/"):
        return _REQUEST_FIXES.get(repair, "")
    return ENGINE_FIXES.get(dialect, {}).get(_PROBLEMS[repair], "Check its engine with `thinkwire doctor`.")
