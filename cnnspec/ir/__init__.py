"""The checked graph of a network, and its Program of Keras calls."""
