"""Python functions that launch kernels, as pure functions of arrays.

`wrapper` checks a call. `tracer` records the function on placeholders, and `attempts` does so again
if it leaves state behind. The trace runs as a whole, or is `unrolled` into its launches for `vmap`
and for derivatives. What cannot be traced runs `on_host`.
"""
