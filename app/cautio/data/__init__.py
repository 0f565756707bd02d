"""A log of transitions, and its index."""
