"""Specs and runs as files for other tools."""
