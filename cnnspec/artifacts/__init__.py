"""What is stored: cards, weights, run folders, and the migrations of their formats."""
