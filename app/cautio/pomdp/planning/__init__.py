"""Planning for one agent: a policy, and bounds on the best value."""
