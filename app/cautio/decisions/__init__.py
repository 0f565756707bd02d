"""Choices between sequences of actions."""
