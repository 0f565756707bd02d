"""Formulas of the state, the action and the step, enclosed on a set."""
