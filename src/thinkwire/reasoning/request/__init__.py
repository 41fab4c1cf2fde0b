"""Repair what an upstream would refuse, or would drop without a word, in a request."""
