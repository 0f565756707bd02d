"""Planning for several agents that cannot share what they observe."""
