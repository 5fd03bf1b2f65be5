"""Python functions that launch kernels, as JAX operations.

`wrapper` checks a call. `tracer` runs the function once on placeholders and notes its `steps`,
which `replay` turns into JAX operations. What cannot be traced runs through `callback`.
"""
