"""Serve one request: route it, drive its turn, retry or fall back, and record what it cost."""
