"""Python functions that launch kernels, as JAX operations.

A trace becomes one `call`, which is `unrolled` into its launches for `vmap` and for derivatives.
What cannot be traced runs through `callback`.
"""
