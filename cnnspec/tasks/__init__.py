"""What a network learns. Each task owns its targets, loss, metrics, scores and report."""
