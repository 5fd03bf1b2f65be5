"""Kernels as pure functions of arrays: all that the JAX and PyTorch layers have in common."""
