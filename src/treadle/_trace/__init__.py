"""The trace IR, and its users."""
