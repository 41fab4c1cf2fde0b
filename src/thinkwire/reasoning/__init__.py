"""All that is decided about thinking, with no I/O."""
