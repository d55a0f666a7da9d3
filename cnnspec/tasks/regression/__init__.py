"""One or more numbers a sample."""
