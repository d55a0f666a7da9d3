"""How samples become a model's input: layout, columns and scale."""
