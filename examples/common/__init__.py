"""What the examples share, other than pictures: their flags and their progress."""
