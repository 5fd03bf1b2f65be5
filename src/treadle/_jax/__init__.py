"""Kernels as JAX operations.

`api` is the entry, and imports the rest, and so JAX, on first use. A call goes through `wrapper`,
which checks it (`signature`, `operands`, `shapes`) and binds the one `primitive`; `lowering` turns
that into a call of the native handler. For generic kernels and structs, `adapter` stands in front.
`derivatives` binds the same primitive to derived programs, and `callables` records whole functions.
`partition` divides a launch among devices, and `package` is what an exported program carries.
No module here may start JAX's backend on import.
"""

from treadle._jax.registration import register_with_jax

register_with_jax()
