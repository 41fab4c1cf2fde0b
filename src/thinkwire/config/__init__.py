"""The settings: their schema, loading and validation."""
