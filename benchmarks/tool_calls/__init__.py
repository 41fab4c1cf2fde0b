"""How the parser of tool calls scales."""
