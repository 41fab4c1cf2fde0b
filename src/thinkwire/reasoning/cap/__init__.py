"""Keep the thinking within its limits."""
