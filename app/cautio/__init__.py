"""Certified worst-case returns from logged transitions of an unknown system."""
