"""Optimisers, which update arrays in place from their gradients."""

from treadle._algorithms.optimisers import SGD, Adam

__all__ = ["SGD", "Adam"]
