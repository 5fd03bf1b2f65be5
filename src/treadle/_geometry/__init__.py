"""Spatial resources. Each is a struct of arrays, which kernels build and query."""
