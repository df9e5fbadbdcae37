"""What may happen to the scores."""
