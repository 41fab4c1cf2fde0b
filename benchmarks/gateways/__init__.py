"""The gateway's CPU time and memory, beside its peers."""
