"""The library calls that reach across several packages."""
