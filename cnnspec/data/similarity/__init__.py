"""Perceptual similarity: near-copies, and the hashes by which a model knows its samples."""
