"""Separate the thinking from the answer."""
