"""Tiles of structs add field by field."""

import numpy as np

import treadle as wp

THREADS = 4


@wp.struct
class Inner:
    v: wp.vec2
    count: int


@wp.struct
class Item:
    x: float
    tag: wp.int8
    is_set: bool
    inner: Inner


@wp.kernel
def sums(x: wp.array[float], out: wp.array[Item], loss: wp.array[float]):
    _, lane = wp.tid()
    own = Item(x[lane], wp.int8(lane + 5), lane == 0, Inner(wp.vec2(2.0 * x[lane]), lane + 1))
    t = wp.tile(own)
    wp.tile_store(out, wp.tile_sum(t + t + t - t))
    total = wp.tile_zeros(3, Item)
    total[0] += own
    total[1] -= own
    wp.tile_scatter_add(total, 2, own, True)
    wp.tile_store(out, total, 1)
    wp.tile_atomic_add(out, total[:1], 4)
    if lane == 0:
        loss[0] = total[0].x * total[1].inner.v[1]


def test_wide_numbers_add_and_other_fields_keep_the_left_operand_s():
    x = wp.array([1, 2, 3, 4], float, requires_grad=True)
    out, loss = wp.zeros(5, Item), wp.zeros(1, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch_tiled(sums, 1, [x], [out, loss], block_dim=THREADS)
    tape.backward(loss)
    found, totals = out.numpy(), np.array([20, 10, -10, 10, 10])
    np.testing.assert_array_equal(found["x"], totals)
    np.testing.assert_array_equal(found["inner"]["count"], totals)
    np.testing.assert_array_equal(found["inner"]["v"].T, [2 * totals] * 2)
    assert found["tag"].tolist() == [5, 0, 0, 0, 0]
    assert found["is_set"].tolist() == [True, False, False, False, False]
    assert loss.list() == [-200] and x.grad.list() == [-40] * THREADS
