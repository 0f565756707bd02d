"""Bounds on the return of one sequence of actions, with their proofs."""
