"""Statements as people write them from Keras or PyTorch habit, read as the language's own."""
