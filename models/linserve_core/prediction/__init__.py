"""From a model's weights to its probabilities."""
