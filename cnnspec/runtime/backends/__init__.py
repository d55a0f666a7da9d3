"""The gradient call and the loop of each backend."""
