"""The trace IR: what host code asks of the devices, in order.

`nodes` has the whole IR, `interpreter` defines it, and `recorder` makes it. The passes are
`reverse`, `prune`, `coalesce`, `planning` and `fuse`, and `native` lowers it for the plan runner.
`Graph` and `Tape` are here, and `jax_callable` is in `_jax`.
"""
