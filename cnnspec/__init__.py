"""A compiler for convolutional networks."""
