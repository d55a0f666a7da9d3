"""A picture, signal or volume to make of each sample."""
