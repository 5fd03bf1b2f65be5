"""From IR to machine code, by way of LLVM's textual form.

| Job | Files |
|---|---|
| Write LLVM's text | `llvm`, `operands`, `brain_float`, `half` |
| Translate a kernel | `entry`, which loops over the launch, and `emitter`, for one group |
| Loads and stores | `addresses`, `memory`, `scattered`, `shuffles`, `packing`, `streaming` |
| Arrays and checks | `arrays`, `growing`, `checks` |
| Atomics | `atomics`, `partials`, `records`, `windows`, `deferring` |
| Compile, load and keep the code | `jit`, `background`, `cache`, `target`, `abi` |

A *group* is the threads that run together in the lanes of SIMD registers. A *mask* has the lanes
that are active, and is None if all are. Throughout, `w` is the `Writer` for a group's vectors, and
`one` is the `Writer` for scalars. The *worker* is the runtime's record for the core that runs the
code.
"""
