"""JAX programs with many launches that may fail a check."""

import treadle as wp
from support.jax_kernels import Floats, add, lookup


def looked_up(times):
    def function(table, indices):
        for _ in range(times):
            (table,) = wp.jax_kernel(lookup)(table, indices)
        return table

    return function


def look_often(table: Floats, indices: wp.array[int], out: Floats):
    other = wp.clone(table)
    for _ in range(10):
        wp.launch(lookup, len(out), [other, indices, out])
        wp.launch(lookup, len(out), [out, indices, other])


@wp.kernel
def count_down(left: wp.array[int]):
    left[0] -= 1


def look_around_a_loop(table: Floats, indices: wp.array[int], trips: wp.array[int], out: Floats):
    left, between = wp.clone(trips), wp.empty_like(table)
    look_often(table, indices, between)

    def body():
        look_often(between, indices, out)
        wp.launch(add, len(out), [out, table, between])
        wp.launch(count_down, 1, [left])

    wp.capture_while(left, body)
    look_often(between, indices, out)
