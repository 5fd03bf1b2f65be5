"""Checks the arguments of a launch, and runs it."""
