"""A replay of array operations gives what running them gives, on data that came after capture."""

import gc

import numpy as np
import pytest

import treadle as wp
from treadle._algorithms.sort import LONGEST_FOR_ONE_THREAD


def check_replays(work, *makers):
    """`work` takes an array from each of the `makers`, and may return more to compare."""
    rng = np.random.default_rng(0)
    arrays = [wp.zeros_like(wp.array(make(rng))) for make in makers]
    with wp.ScopedCapture() as capture:
        results = work(*arrays) or ()
    assert not any(each.numpy().any() for each in arrays)
    for _ in range(2):
        twins = [wp.array(make(rng)) for make in makers]
        for each, twin in zip(arrays, twins, strict=True):
            each.assign(twin)
        wp.capture_launch(capture.graph)
        expected = work(*twins) or ()
        for got, wanted in zip([*arrays, *results], [*twins, *expected], strict=True):
            np.testing.assert_array_equal(got.numpy(), wanted.numpy())


def floats(*shape):
    return lambda rng: rng.normal(size=shape).astype(np.float32)


def integers(low, high, *shape):
    return lambda rng: rng.integers(low, high, shape, np.int32)


@wp.struct
class Pair:
    a: wp.int8
    b: float


def test_temporaries_start_afresh_at_each_replay():
    def work(x):
        made = [
            wp.zeros(4),
            wp.full(4, 2.5),
            wp.array([1, 2, 3, 4], float),
            wp.clone(x),
            wp.array(x),
        ]
        for each in made:
            each += x
        return made

    check_replays(work, floats(4))


def test_fills():
    def work(x, y, z):
        x[::-2, 1:].fill_(-0.0)
        x[1].zero_()
        y.view(wp.vec3).fill_(wp.vec3(1, 2, 3))
        z.transpose()[1:].fill_(7)
        return [wp.full(3, Pair(), Pair), wp.zeros(0), wp.ones(3, wp.mat22h)]

    check_replays(work, floats(5, 4), floats(5001, 3), integers(0, 9, 3, 4, 5))


def test_copies_with_any_strides_offsets_and_overlap():
    rng = np.random.default_rng(1)

    def view():
        order, steps = rng.permutation(3), rng.choice([1, 1, -1, 2], 3)
        return lambda x: x.transpose(order)[tuple(slice(None, None, step) for step in steps)]

    for _ in range(60):
        target, source, offsets = view(), view(), rng.integers(0, 4, 2)

        def work(x, y, target=target, source=source, offsets=offsets):
            count = min(target(x).size, source(x).size) - 4
            wp.copy(target(x), source(y), *offsets, count)
            wp.copy(target(y), source(y), *offsets, count)
            wp.copy(x[::-1], x)
            return [wp.clone(source(x))]

        check_replays(work, floats(3, 4, 5), floats(3, 4, 5))


def test_scans_casts_sums_and_runs():
    def work(x, n):
        wp.utils.array_scan(x.transpose(), x[::-1])
        wide, total = wp.empty(x.size, wp.float64), wp.empty(1)
        wp.utils.array_cast(x.transpose(), wide)
        wp.utils.array_inner(x.transpose(), x.transpose(), total)
        runs = [wp.zeros(n.size, int) for _ in range(3)]
        wp.utils.runlength_encode(n.transpose(), *runs, value_count=n.size - 3)
        return [wide, total, wp.utils.array_sum(x[:, ::2], axis=0), *runs]

    check_replays(work, floats(100, 90), integers(0, 2, 7, 9))


@pytest.mark.parametrize("count", [100, LONGEST_FOR_ONE_THREAD + 1])
def test_sorts(count):
    makers = floats(2 * count), integers(0, 1000, 2 * count)
    check_replays(lambda keys, values: wp.utils.radix_sort_pairs(keys, values, count), *makers)

    def work(keys, values, starts):
        wp.utils.segmented_sort_pairs(keys, values, count + 20, starts)
        keys[count + 20 :].zero_()
        values[count + 20 :].zero_()

    makers = floats(2 * count + 40), integers(0, 1000, 2 * count + 40)
    check_replays(work, *makers, lambda rng: np.int32([0, rng.integers(20), count + 20]))


@pytest.mark.parametrize(
    ("ends", "complaint"), [([3, 4], "segment 1 overlaps"), ([2, 5], "segment 1 runs from 2 to 5")]
)
def test_segments_are_checked_at_each_replay(ends, complaint):
    keys, values, bounds = wp.zeros(8), wp.zeros(8, int), wp.array([[0, 2], [2, 4]], dtype=int)
    with wp.ScopedCapture() as capture:
        wp.utils.segmented_sort_pairs(keys, values, 4, bounds[0], bounds[1])
    bounds[1].assign(ends)
    with pytest.raises(ValueError, match=complaint):
        wp.capture_launch(capture.graph)


@wp.kernel
def digest_neighbours(grid: wp.uint64, points: wp.array[wp.vec3], out: wp.array[int]):
    digest = int(0)
    for other in wp.hash_grid_query(grid, points[wp.tid()], 0.5):
        digest = 31 * digest + other
    out[wp.tid()] = digest


@pytest.mark.parametrize("is_grouped", [False, True])
def test_hash_grid_builds(is_grouped):
    def work(points, groups):
        grid, out = wp.HashGrid(8, 8, 8), wp.empty(len(points), int)
        grid.build(points.view(wp.vec3), 0.5, groups if is_grouped else None)
        wp.launch(digest_neighbours, len(points), [grid.id, points.view(wp.vec3), out])
        return [out]

    check_replays(work, floats(300, 3), integers(-3, 3, 300))


def test_a_grid_holds_its_latest_build_whether_replayed_or_not():
    rng, grid = np.random.default_rng(0), wp.HashGrid(8, 8, 8)
    few, many = (wp.array(rng.normal(size=(n, 3)), dtype=wp.vec3) for n in (50, 3000))

    def digests():
        out = wp.empty(len(few), int)
        wp.launch(digest_neighbours, len(few), [grid.id, few, out])
        return out.list()

    grid.build(few, 0.5)
    expected = digests()
    with wp.ScopedCapture() as capture:
        grid.build(few, 0.5)
    grid.build(many, 0.7)
    assert digests() != expected
    wp.capture_launch(capture.graph)
    del capture
    gc.collect()
    assert digests() == expected
