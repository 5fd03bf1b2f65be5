"""Passes from IR to IR. Most show a small before and after at the top of their file.

`_pipeline/stages.py` lists those that compile a kernel, in order. Most are a subclass of
`_ir/rewriter.py`'s `Rewriter`, which copies a function and lets the pass replace instructions.

| Purpose | Files |
|---|---|
| Cleaning up | `inline`, `dead_code`, `outline` |
| New kernels from old | `batch`, `place`, `retype` |
| Running a block in one thread | `fold`, `thread_loops` |
| Faster SIMD code | `interior`, `jam`, `unroll`, `lengthen` |
| Faster sums | `reorder/`, `join_sums`, `overwrite` |
| Running ordered atomics in parallel | `counting`, `keys`, `tails` |
| One device's part of a launch | `localise`, `partial_sums` |
| Debugging checks | `finite`, `watch` |
"""
