"""Common ways to mistype a statement, each with its correction."""
