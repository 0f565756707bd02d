"""Learning policies from rewards and from demonstrations."""
