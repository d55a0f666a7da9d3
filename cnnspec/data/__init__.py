"""Readers that all give one Dataset. Imports no framework."""
