"""Run prompts at several budgets, and sum up the results."""
