"""The access analysis: which cells each thread and each trip of a loop reaches.

`forms.py` writes an index as an affine form, such as `tid + 2 * k - 1`. Most other modules are
queries on those forms.

| Purpose | Files |
|---|---|
| SIMD code, and dropping checks | `lanes`, `ranges`, `edges` |
| Choosing strategies for atomics | `targets`, `ownership`, `scopes` |
| Running sums in another order | `nest` |
| Dividing a launch among devices | `pieces`, `bounds`, `reach`, `division`, `steering` |
"""
