"""Exact rewrites of a Program: the same outputs and gradients, in less time.

They shape only the graph that trains. The saved model is built from the Program as it was written.
"""
