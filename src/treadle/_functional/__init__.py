"""Kernels as pure functions of arrays: all that the JAX and PyTorch layers have in common.

`wrapper` checks a call against its `signature`, finds its `shapes`, and makes a `launch` that
changes none of its operands. For generic kernels and structs, `adapter` stands in front. A launch's
batches and `derivatives` are further launches. `callables` records whole functions.

Nothing here imports either library. Each layer passes in a `framework` for its own kind of array.
"""
