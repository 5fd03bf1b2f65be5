import numpy as np
import pytest

import treadle as wp

rng = np.random.default_rng(0)
SLOTS = rng.integers(0, 16, 40, np.int32)
VALUES = rng.integers(1, 1000, 40, np.int32)


@pytest.mark.parametrize(
    "atomic, update",
    [
        (wp.atomic_add, np.add.at),
        (wp.atomic_sub, np.subtract.at),
        (wp.atomic_min, np.minimum.at),
        (wp.atomic_max, np.maximum.at),
        (wp.atomic_and, np.bitwise_and.at),
        (wp.atomic_or, np.bitwise_or.at),
        (wp.atomic_xor, np.bitwise_xor.at),
        (wp.atomic_exch, np.put),
    ],
)
def test_an_atomic_update_is_numpys_unbuffered_one(atomic, update):
    @wp.kernel
    def kernel(cells: wp.array[int], slots: wp.array[int], values: wp.array[int]):
        atomic(cells, slots[wp.tid()], values[wp.tid()])

    cells, expected = np.full((2, 16), 0x1F7, np.int32)
    wp.launch(kernel, len(SLOTS), [cells, SLOTS, VALUES])
    update(expected, SLOTS, VALUES)
    np.testing.assert_array_equal(cells, expected)


def test_compare_and_swap_keeps_the_first_claim():
    @wp.kernel
    def kernel(cells: wp.array[int], slots: wp.array[int], values: wp.array[int]):
        wp.atomic_cas(cells, slots[wp.tid()], 0, values[wp.tid()])

    cells, expected = np.zeros((2, 16), np.int32)
    wp.launch(kernel, len(SLOTS), [cells, SLOTS, VALUES])
    np.put(expected, SLOTS[::-1], VALUES[::-1])
    np.testing.assert_array_equal(cells, expected)
