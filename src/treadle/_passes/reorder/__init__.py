"""Runs a launch's nest of loops in another order, as several *steps*, with the same bits.

A scatter whose indices follow the nest's variables becomes a gather:

    for each thread i:                      for each thread i:  # the checks, and all other effects
        t = expensive(i)                        staged[i] = expensive(i)
        a[i - 1] += t; a[i + 1] += t  ->    for each cell c:
                                                a[c] += staged[c + 1] + staged[c - 1]  # exactly

The first step is the kernel without those sums. It raises whatever the kernel would, so the later
steps evaluate only what is known to be safe. A *planner* works out each step's extents from the
arguments at the launch. It may find the order wrong or wasteful for them, and then the kernel runs
as it is.

A *site* is one `accumulate` in the kernel. A *point* is one thread at one trip of each loop round a
site, and the *term* is what the site adds there. Start reading at `steps.py`.

| Stage | Files |
|---|---|
| Choose what to reorder | `axes`, `jobs`, `maps`, `slices` |
| Write the planner | `planner`, `evaluate` |
| Write the steps | `gather`, `sweep`, `points`, `replay`, `running_sums`, `frames` |
"""
