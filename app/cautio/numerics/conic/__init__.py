"""A compiled interior-point solver for the one shape of convex program that bounds need."""
