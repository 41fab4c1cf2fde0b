"""Tool calls that a model wrote as text: read them, and write them."""
