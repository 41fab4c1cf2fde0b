"""The loop that serves one request: route, plan, call, retry and record."""
