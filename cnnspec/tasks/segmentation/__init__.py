"""A class for each position."""
