"""The typed IR: its nodes and operations, and the means to build, print, check and run it.

Read `nodes.py` first, and then `ops.py`. A function is a region of instructions. Each has operands
(`args`), `results`, a static `attr`, and for a branch or a loop, `regions` of its own. The kernel
`i = tid(); y[i] = x[i] * 2.0` is, in short:

    %i = tid() 0                        # The attr is the launch axis.
    %j = index(%i, shape(%x))           # Checks the bounds, and wraps a negative index.
    %v = load(%x, 0, %j)                # 0 is a byte offset within the element.
    store(%y, 0, index(%i, shape(%y)), mul(%v, 2.0))

Passes reach operands by position, so these layouts come up everywhere:

| Operation | `args` | Regions |
|---|---|---|
| An access | array, offset, *indices, *values | |
| `if` | condition | then, otherwise; each yields the results |
| `loop` | count, enter, *first | `params` are trip, *carried; `yields` are again, *next |

So a loop's `results[k]` starts as `args[k + 2]`, is `params[k + 1]` inside the body, and passes to
the next trip as `yields[k + 1]`. A *trip* is one iteration, a *cell* is a place in an array that
one access reaches, and a *row* is the threads of a launch that differ only along its last axis.
"""
