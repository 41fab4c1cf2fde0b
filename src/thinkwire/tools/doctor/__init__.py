"""The doctor: what becomes of the thinking on each upstream, found by asking it."""
