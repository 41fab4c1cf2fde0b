"""The HTTP app, and running it."""
