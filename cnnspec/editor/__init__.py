"""The language server. It imports no framework."""
