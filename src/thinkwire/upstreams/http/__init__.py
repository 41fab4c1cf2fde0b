"""The connection to an upstream."""
