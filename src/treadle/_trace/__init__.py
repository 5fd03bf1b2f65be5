"""The trace IR: what host code asks of the devices, in order.

`nodes` has the whole IR, `interpreter` defines it, and `recorder` makes it. The passes are
`reverse`, `prune`, `coalesce`, `planning` and `fuse`, and `native` lowers it for the plan runner.
`Graph` is in `graphs`, and `Tape` in `tape`, which records with `taping` and `rewinds`.
`jax_callable` and `torch_callable` record their traces in `_functional/callables`.
"""
