"""Kernels, and functions that launch them, as PyTorch operations.

`api` is the entry, and imports the rest, and so PyTorch, on first use. `_functional` checks a call,
with the help of `framework`, and `wrappers` then bind an `operation`: one of `launches`, of
`traces`, or of those that go `outside`. `binding` takes it through autograd, `torch.func` and the
dispatcher, and `compiling` gets a call past `torch.compile`'s reading of Python.
"""

from treadle._torch.dynamo import keep_dynamo_out

keep_dynamo_out()
