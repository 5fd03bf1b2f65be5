"""Reverse-mode derivatives without JAX.

The `recorder` keeps `steps`, with what they overwrite. A backward pass rewinds memory one step at
a time, and launches each kernel's adjoint on the `cotangents`.
"""
