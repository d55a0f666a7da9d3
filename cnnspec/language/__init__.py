"""Text to statements, diagnostics and the formatter."""
