"""Count the thinking."""
