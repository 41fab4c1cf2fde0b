"""What thinkwire stores: keys, the ledger, the counts of limits, carried thinking and responses."""
