"""The settings, reading them, and checking them."""
