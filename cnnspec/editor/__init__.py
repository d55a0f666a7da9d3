"""The language server and the pre-commit hook. They import no framework."""
