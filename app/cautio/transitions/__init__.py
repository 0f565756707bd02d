"""The sample of transitions, its index and its audit."""
