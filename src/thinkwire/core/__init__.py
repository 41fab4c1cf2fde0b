"""The types that every package shares: requests, events, errors and options."""
