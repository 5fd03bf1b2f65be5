"""Python functions that launch kernels, as JAX operations.

`wrapper` checks a call. `tracer` records the function on placeholders, and `attempts` does so again
if it leaves state behind. The trace becomes one `call`, which is `unrolled` into its launches
for `vmap` and for derivatives. What cannot be traced runs through `callback`.
"""
