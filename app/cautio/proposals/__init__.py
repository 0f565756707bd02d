"""Assumptions proposed from the data. No bound ever uses them unless the user sends them."""
