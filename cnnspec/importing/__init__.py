"""Keras models to specs. They are read as data: no framework loads, and none of their code runs."""
