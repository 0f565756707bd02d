"""Tubes from Lipschitz constants and one curvature for all directions."""
