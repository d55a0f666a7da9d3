"""The layer kinds, one file a family."""
