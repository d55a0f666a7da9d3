"""Trains variants of a spec, and ranks them on the validation data."""
