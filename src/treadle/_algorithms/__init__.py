"""Parallel algorithms on whole arrays, written in the kernel language."""
