"""Tests of the assumptions against the data. No bound is given before they pass."""
