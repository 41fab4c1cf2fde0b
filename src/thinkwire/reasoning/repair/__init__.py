"""Repair what an engine or a model got wrong in a reply."""
