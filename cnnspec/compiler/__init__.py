"""Statements to a checked graph, and the graph to Keras calls as data."""
