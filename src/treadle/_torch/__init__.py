"""Kernels and functions that launch them, as PyTorch operations."""
