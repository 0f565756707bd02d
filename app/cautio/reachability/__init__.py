"""Enclosures of the state, step by step: regions, curvature, and what they prove."""
