"""Authentication and per-key limits."""
