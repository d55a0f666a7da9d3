"""Any number of tags a sample."""
