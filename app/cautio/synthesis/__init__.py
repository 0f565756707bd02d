"""Search for a policy on a fitted model. Nothing here is a guarantee: a tube then proves it."""
