import itertools

import numpy as np
import pytest

import treadle as wp
from support.oracle import floats, ints, run, run_all


def test_slices_clamp_as_in_python():
    @wp.kernel
    def kernel(x: wp.array[int], bounds: wp.array[wp.vec3i], out: wp.array2d[int]):
        i = wp.tid()
        start, stop, step = bounds[i]
        for k, part in enumerate(
            (x[start:stop:step], x[start::step], x[:stop:step], x[start:stop])
        ):
            for value in part:
                out[i, k] = out[i, k] * 10 + value

    x = [1, 2, 3, 4, 5]
    cases = list(itertools.product((-9, -2, 0, 3, 9), (-9, -1, 0, 4, 9), (-2, -1, 1, 3)))
    out = run(kernel, len(cases), ints(*x), ints(*cases), np.zeros((len(cases), 4), "i4"))
    for row, (a, b, c) in zip(out.tolist(), cases, strict=True):
        parts = (x[a:b:c], x[a::c], x[:b:c], x[a:b])
        assert row == [int("".join(map(str, [0, *part]))) for part in parts]


def test_a_view_can_drop_any_axis_and_be_written_or_unpacked():
    @wp.kernel
    def kernel(x: wp.array3d[float]):
        i = wp.tid()
        column = x[1:, i, ::-1][0]
        column[0] = wp.length_sq(wp.vec2(*x[0, i, 0:2]))

    x = np.arange(54, dtype="f4").reshape(2, 9, 3)
    wanted = x.copy()
    wanted[1, :, -1] = x[0, :, 0] ** 2 + x[0, :, 1] ** 2
    assert run(kernel, 9, x).tolist() == wanted.tolist()


def test_local_arrays_belong_to_their_thread_and_start_at_zero():
    @wp.func
    def digits(n: int):
        counts = wp.zeros(shape=(2, 5), dtype=wp.vec2i)
        while n:
            counts[n % 10 / 5, n % 5] += wp.vec2i(1, n % 10)
            n /= 10
        return counts

    @wp.kernel
    def kernel(out: wp.array[int]):
        i = wp.tid()
        for k in range(i % 3):
            counts = digits(i * 7919 + k)
            out[i] = out[i] + counts[1, 2].y + 100 * counts[0, i % 5].x

    texts = [[str(i * 7919 + k) for k in range(i % 3)] for i in range(20)]
    wanted = [
        sum(7 * t.count("7") + 100 * t.count(str(i % 5)) for t in texts[i]) for i in range(20)
    ]
    assert run(kernel, 20, np.zeros(20, "i4")).tolist() == wanted


def test_a_local_array_cannot_outlive_its_iteration():
    @wp.kernel
    def kernel(n: int, out: wp.array[float]):
        previous = wp.zeros(2, float)
        for _ in range(n):
            current = wp.zeros(2, float)
            current[0] = previous[0] + 1.0
            previous = current
        out[0] = previous[0]

    with pytest.raises(wp.CompileError, match="cannot outlive its iteration"):
        wp.launch(kernel, 1, [3, floats(0)])


def test_an_array_can_be_made_from_an_address():
    @wp.kernel
    def kernel(x: wp.array[float], total: wp.array[float]):
        pairs = wp.array(ptr=x.ptr, shape=(len(x) // 4, 2), dtype=wp.vec2)
        wp.array(ptr=total.ptr, shape=1, dtype=float)[0] += pairs[wp.tid(), 1].y

    assert run_all(kernel, 9, np.arange(36, dtype="f4"), floats(1))[1][0] == 1 + sum(
        range(3, 36, 4)
    )
