"""Sums and slots on views, and on arguments that share memory."""

import numpy as np
import pytest
from determinism.reference import scattered, spread
from determinism.schedules import STRATEGIES, check, check_against_python
from numpy.lib.stride_tricks import as_strided

import treadle as wp

N = 4001
VIEWS = {
    "the same array": (lambda a: a[:N], lambda a: a[:N]),
    "shifted": (lambda a: a[:N], lambda a: a[1 : N + 1]),
    "adjacent": (lambda a: a[:N], lambda a: a[N : 2 * N]),
    "one cell in common": (lambda a: a[:N], lambda a: a[N - 1 : 2 * N - 1]),
    "interleaved": (lambda a: a[0::2], lambda a: a[1::2]),
    "reversed": (lambda a: a[:N], lambda a: a[:N][::-1]),
    "broadcast": (lambda a: as_strided(a, (N,), (0,)), lambda a: a[N:]),
}
each_pair = pytest.mark.parametrize(("first", "second"), VIEWS.values(), ids=VIEWS)


@wp.kernel
def add_to_both(x: wp.array2d[float], a: wp.array[float], b: wp.array[float]):
    i = wp.tid()
    a[i] += x[i, 0]
    b[i] += x[i, 1]


@wp.kernel
def reserve_in_both(slots: wp.array2d[int], a: wp.array[int], b: wp.array[int]):
    i = wp.tid()
    slots[i, 0] = wp.atomic_add(a, i, 1 + i % 3)
    slots[i, 1] = wp.atomic_add(b, i, 7)


@each_pair
def test_sums_through_two_views(first, second):
    rng = np.random.default_rng(0)
    x, memory = spread(rng, np.float32, (N, 2), 4), spread(rng, np.float32, 2 * N, 4)
    positions = np.arange(2 * N)
    expected = scattered(memory, np.stack([first(positions), second(positions)], 1), x)
    check(add_to_both, N, [x, memory], expected, views=lambda x, a: (x, first(a), second(a)))


@each_pair
def test_slots_through_two_views(first, second):
    args = [np.zeros((N, 2), np.int32), np.arange(2 * N, dtype=np.int32)]
    check_against_python(reserve_in_both, N, args, views=lambda s, a: (s, first(a), second(a)))


def test_sliding_windows():
    @wp.kernel
    def overlap_add(x: wp.array2d[float], windows: wp.array2d[float]):
        i, j = wp.tid()
        windows[i, j] += x[i, j]

    def windows(a):
        return as_strided(a, (200, 64), (a.itemsize, a.itemsize))

    x, start = spread(np.random.default_rng(1), np.float32, (200, 64), 8), np.ones(263, np.float32)
    expected = scattered(start, windows(np.arange(263)), x)
    check(overlap_add, x.shape, [x, start], expected, views=lambda x, a: (x, windows(a)))


def test_vectors_that_overlap_each_other_and_an_array_of_scalars():
    @wp.kernel
    def blur(x: wp.array[wp.vec3], vectors: wp.array[wp.vec3], scalars: wp.array[float]):
        i = wp.tid()
        vectors[i] += x[i]
        scalars[i] += x[i].y

    def triples(a):
        return as_strided(a, (N, 3), (a.itemsize, a.itemsize))

    x, start = spread(np.random.default_rng(2), np.float32, (N, 3), 8), np.ones(N + 2, np.float32)
    cells = triples(np.arange(N + 2))[:, [0, 1, 2, 0]]
    expected = scattered(start, cells, x[:, [0, 1, 2, 1]])
    check(blur, N, [x, start], expected, ways=STRATEGIES, views=lambda x, a: (x, triples(a), a))


def test_a_sum_is_observed_through_another_argument_only_if_they_overlap():
    @wp.kernel
    def add_then_read(a: wp.array[float], b: wp.array[float], seen: wp.array[float]):
        i = wp.tid()
        a[i] += 2.0**30
        a[i] += 1.0
        a[i] -= 2.0**30
        seen[i] = b[i]

    a, b, seen = np.full((3, 99), 2, np.float32)
    for _ in range(2):
        check(add_then_read, 99, [a, b, seen], a + 1, b, b)
        check(add_then_read, 99, [a, seen], a * 0, a * 0, views=lambda a, seen: (a, a, seen))


def test_a_sum_leaves_alone_the_cells_that_are_stored_beside_it():
    @wp.kernel
    def neighbours(marks: wp.array[int], sums: wp.array[float]):
        i = wp.tid()
        marks[2 * i + 1] = i
        sums[2 * (i // 3)] += 1.0

    args, as_both = [np.zeros(2 * N, np.float32)], lambda a: (a.view(np.int32), a)
    check_against_python(neighbours, N, args, views=as_both)


def test_a_counter_may_live_in_the_array_that_it_fills():
    @wp.kernel
    def append(count: wp.array[int], items: wp.array[int]):
        i = wp.tid()
        if i % 3 == 0:
            items[1 + wp.atomic_add(count, 0, 1)] = i

    check_against_python(append, 20_000, [np.zeros(7000, np.int32)], views=lambda a: (a, a))
    check_against_python(append, 20_000, [np.zeros(7000, np.int32)], views=lambda a: (a, a[1:]))


def test_slots_may_depend_on_a_store_through_another_argument():
    @wp.kernel
    def relay(a: wp.array[int], b: wp.array[int], count: wp.array[int], out: wp.array[int]):
        i = wp.tid()
        a[i] = i % 3
        if b[i] == 2:
            out[wp.atomic_add(count, 0, 1)] = i

    n = 30_000
    a, count, out = np.zeros(n, np.int32), np.zeros(1, np.int32), np.zeros(n, np.int32)
    check_against_python(relay, n, [a, a + 2, count, out])
    check_against_python(relay, n, [a, count, out], views=lambda a, *rest: (a, a, *rest))


def test_slices_taken_in_the_kernel_share_cells_with_their_array():
    @wp.kernel
    def sliced(x: wp.array[float], count: wp.array[int], out: wp.array[int], a: wp.array[float]):
        i = wp.tid()
        a[1:][i] += x[i]
        a[i] += x[i]
        out[i] = wp.atomic_add(count[1:], 0, 1) + wp.atomic_add(count, 1, 2)

    x, i = spread(np.random.default_rng(3), np.float32, N, 5), np.arange(N, dtype=np.int32)
    args = [x, np.zeros(2, np.int32), i * 0, np.ones(N + 1, np.float32)]
    check(sliced, N, args, 6 * i + 1, scattered(args[-1], np.r_[i, i + 1], np.r_[x, x]))
