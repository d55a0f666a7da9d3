"""A network as a table or a diagram, and what all pages share. Loads no NumPy."""
