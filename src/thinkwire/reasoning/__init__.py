"""Separate, count, cap, carry and repair a model's thinking. Nothing in this package does I/O."""
