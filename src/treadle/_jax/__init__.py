"""Kernels as JAX operations.

`api` is the entry, and imports the rest, and so JAX, on first use. `_functional` checks a call,
with the help of `framework`, and `wrapper` binds the one `primitive`; `lowering` turns that into a
call of the native handler. `callables` does the same for whole functions.
`partition` divides a launch among devices, and `package` is what an exported program carries.
No module here may start JAX's backend on import.
"""

from treadle._jax.registration import register_with_jax

register_with_jax()
