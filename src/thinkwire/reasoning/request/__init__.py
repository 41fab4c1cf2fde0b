"""Repair the parts of a request that an upstream would refuse or silently drop."""
