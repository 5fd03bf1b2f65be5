"""Facts about IR. Nothing here rewrites it.

| Question | Files |
|---|---|
| Which memory does a function touch, and when? | `effects`, `aliases`, `program_order` |
| Which cells does each thread reach? | `access/` |
| How should each atomic run? | `strategies`, `observation`, `tails` |
| Could threads race? | `races`, `typical_thread` |
| Does a kernel need real blocks? | `block_use`, `block_size`, `private_tiles`, `taint`, `carried` |
| How can one thread run a whole block? | `barriers` |
| How do local arrays lie in memory? | `local_arrays`, `local_layouts` |
| Will SIMD or LLVM's optimiser pay? | `costs`, `liveness` |
"""
