"""Indexed arrays give the same bits on both devices."""

import numpy as np
import pytest

import treadle as wp


@wp.struct
class Selection:
    rows: wp.indexedarray2d[float]


@wp.kernel
def accumulate(selection: Selection, sums: wp.indexedarray[float]):
    i, j = wp.tid()
    sums[j] += wp.sin(selection.rows[i][j])


def test_kernels_copies_and_fills():
    results = []
    for device in "cpu", "cuda:0":
        data = wp.array(np.random.default_rng(0).normal(size=(6, 4)), float, device="cpu")
        selection = Selection(data[wp.array([5, 0, 3], int, device="cpu")]).to(device)
        with wp.ScopedDevice(device):
            sums = wp.zeros(4)
            wp.launch(accumulate, (3, 4), [selection, sums[wp.array([2, 0, 2, 1], int)]])
            sums[wp.array([3], int)].fill_(7.0)
            wp.copy(selection.rows, wp.ones((3, 4), device="cpu"))
        assert selection.rows.device == device and sums.numpy().all()
        results.append([x.numpy().tobytes() for x in (sums, selection.rows, selection.rows.data)])
    assert results[0] == results[1]


def test_indices_must_be_with_the_data():
    with pytest.raises(ValueError, match="must be on cuda:0"):
        wp.zeros(4, device="cuda:0")[wp.zeros(1, int, device="cpu")]
