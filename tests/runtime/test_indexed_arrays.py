"""Indexed arrays, against NumPy's `ix_`."""

import copy
import gc
import pickle
from typing import Any, Literal

import numpy as np
import pytest

import treadle as wp
from support.central_differences import central_differences
from support.graphs import run_or_replay


def integers(*values):
    return wp.array(values, int)


def counting(*shape, dtype=float, **options):
    return wp.array(np.arange(np.prod(shape)).reshape(shape), dtype, **options)


def chosen(seed, shape):
    """Distinct indices for some axes, and the same choice for NumPy."""
    rng = np.random.default_rng(seed)
    picks = [rng.permutation(n)[: rng.integers(n + 1)] - n * rng.integers(2) for n in shape]
    picks = [pick if rng.random() < 0.7 else None for pick in picks]
    whole = [np.arange(n) if x is None else x for n, x in zip(shape, picks, strict=True)]
    return [None if x is None else wp.array(x, int) for x in picks], np.ix_(*whole)


@wp.kernel
def stir(a: wp.indexedarray3d[float]):
    i, j, k = wp.tid()
    row = a[i][j]
    row[k] = 2.0 * a[i, j, k - a.shape[2]]
    wp.atomic_add(a[i], j, k, 1.0)
    a[i, j, k] -= 0.5


@wp.kernel
def measure(a: wp.indexedarray(dtype=float, ndim=3), sizes: wp.array[int]):
    for axis in range(4):
        sizes[axis] = a.shape[axis]
    sizes[4], sizes[5], sizes[6] = len(a), a.size, a.ndim


@pytest.mark.parametrize("seed", range(12))
def test_kernels_reach_just_the_chosen_elements(seed):
    data, sizes = counting(4, 3, 21), wp.zeros(7, int)
    indices, index = chosen(seed, data.shape)
    a, expected = wp.indexedarray(data, indices), data.numpy().copy()
    shape = expected[index].shape
    wp.launch(stir, a.shape, [a])
    wp.launch(measure, 1, [a, sizes])
    expected[index] = 2 * expected[index] + 0.5
    np.testing.assert_array_equal(data.numpy(), expected)
    assert sizes.list() == [*shape, 0, shape[0], np.prod(shape), 3] and a.shape == shape


@pytest.mark.parametrize("seed", range(12))
def test_contents_on_the_host(seed):
    shape = (3, 4, 2, 5)[: 1 + seed % 4]
    data = counting(*shape, 3, dtype=wp.vec3i)
    indices, index = chosen(seed, shape)
    a, expected = wp.indexedarray(data, indices), data.numpy().copy()
    copies = a.contiguous(), wp.clone(a), wp.array(a, a.dtype), pickle.loads(pickle.dumps(a))
    for made in a, *copies:
        np.testing.assert_array_equal(made.numpy(), expected[index])
    assert [list(x) for x in a.list()] == expected[index].reshape(-1, 3).tolist()
    like = wp.ones_like(a)
    assert (type(like), like.shape, like.dtype) == (wp.array, a.shape, wp.vec3i)
    for write, values in [
        (lambda: a.assign(-expected[index]), -expected[index]),
        (lambda: a.fill_((7, 8, 9)), (7, 8, 9)),
        (a.zero_, 0),
        (lambda: wp.copy(a, like), 1),
    ]:
        write()
        expected[index] = values
        np.testing.assert_array_equal(data.numpy(), expected)


def test_index_arrays_among_subscripts():
    data, rows = counting(3, 4, 5), integers(2, 0)
    numbers = data.numpy()
    assert type(data[rows]) is wp.indexedarray and data[rows].data is data
    assert data[:, rows].indices == [None, rows, None, None]
    np.testing.assert_array_equal(data[1:, ::-1, rows], numbers[1:, ::-1][..., [2, 0]])
    np.testing.assert_array_equal(data[1, rows], numbers[1, [2, 0]])
    np.testing.assert_array_equal(data[..., rows], numbers[..., [2, 0]])
    a = data[rows]
    rows.fill_(1)
    np.testing.assert_array_equal(copy.copy(a), numbers[[1, 1]])


@pytest.mark.parametrize("is_captured", [False, True])
def test_copies_and_maps_read_before_they_write(is_captured):
    data, out = counting(40), wp.zeros(40)
    backwards = data[wp.array(np.arange(40)[::-1], int)]

    def work():
        wp.copy(backwards, data)
        wp.map(wp.add, backwards, 1.0, out=data)
        repeated = data[twice]
        repeated += 100.0
        data[first].fill_(-1.0)
        out.assign(backwards)

    twice, first = integers(3, 3), integers(0)
    run_or_replay(work, is_captured)
    expected = np.arange(1.0, 41.0)
    expected[[0, 3]] = -1, 104
    np.testing.assert_array_equal(out.numpy(), expected[::-1])


def test_casts():
    out = wp.zeros(4, int)
    wp.utils.array_cast((counting(5) + 0.5)[integers(4, 2)], out[integers(0, 3)])
    assert out.list() == [4, 0, 0, 2]


@wp.func
def first_of(a: wp.indexedarray[Any]):
    return a[0]


@wp.kernel
def double_first(a: wp.indexedarray[Any, Literal[1]]):
    a[0] += first_of(a)


def test_generic_kernels_tell_the_types_apart():
    for data in counting(3), counting(3, dtype=int):
        wp.launch(double_first, 1, [data[integers(2)]])
        assert data.list() == [0, 1, 4]
    with pytest.raises(TypeError, match=r"expected indexedarray\(dtype=Any\), but got array"):
        wp.launch(double_first, 1, [counting(3)])


@wp.struct
class Patch:
    scale: float
    cells: wp.indexedarray[float]


@wp.kernel
def scale_patches(patch: Patch, patches: wp.indexedarray[Patch]):
    for k in range(len(patch.cells)):
        patch.cells[k] *= patch.scale
    for k in range(patches[wp.tid()].cells.shape[0]):
        patches[wp.tid()].cells[k] *= patches[wp.tid()].scale


def test_in_structs_and_of_structs():
    data = counting(5)
    patches = wp.array([Patch(2.0, data[integers(1, 2)]), Patch(), Patch(3.0, data[integers(4)])])
    gc.collect()
    wp.launch(scale_patches, 3, [Patch(), patches[integers(2, 1, 0)]])
    wp.launch(scale_patches, 1, [Patch(-1.0, data[integers(3)]), patches[integers(1)]])
    assert data.list() == [0, 2, 4, -3, 12]
    full, blank = patches[integers(0, 1)].list()
    assert full.cells.list() == [2, 4] and blank.cells is Patch().cells is None
    with pytest.raises(TypeError, match=r"`Patch.cells`: expected indexedarray"):
        Patch(1.0, data)


def test_functions_called_from_python():
    @wp.func
    def total(patch: Patch):
        return first_of(patch.cells) if len(patch.cells) else -1.0

    assert (total(Patch(1.0, counting(5)[integers(3)])), total(Patch())) == (3.0, -1.0)


@wp.kernel
def products(a: wp.indexedarray[wp.float64], out: wp.indexedarray[wp.float64]):
    i = wp.tid()
    out[i] = a[i] * wp.sin(a[i - 1])


READ, WRITTEN, WEIGHTS = [4, 1, 4, 0], [5, 0, 2, 3], np.arange(1.0, 7.0)


def weighted_products(x):
    out = np.exp(x)
    out[WRITTEN] = x[READ] * np.sin(np.roll(x[READ], 1))
    out[[0]] = 7.0
    out[[1]] = x[[2]]
    return out @ WEIGHTS


def mix(x: wp.array[wp.float64], indices: wp.array[int], out: wp.array[wp.float64]):
    wp.map(wp.exp, x, out=out)
    wp.launch(products, 4, [x[indices[:4]], out[indices[4:8]]])
    out[indices[8:9]].fill_(7.0)
    wp.copy(out[indices[9:10]], x[indices[10:]])


AT, INDICES = np.linspace(0.3, 1.4, 6), np.int32([*READ, *WRITTEN, 0, 1, 2])


def test_gradients_on_a_tape():
    x, out = wp.array(AT, requires_grad=True), wp.zeros(6, wp.float64, requires_grad=True)
    indices = wp.array(INDICES)
    with wp.Tape() as tape:
        mix(x, indices, out)
    indices.zero_()
    tape.backward(grads={out: wp.array(WEIGHTS)})
    np.testing.assert_allclose(x.grad.numpy(), central_differences(weighted_products, AT), 1e-6)
    tape.zero()
    assert not x.grad.numpy().any()


def test_a_gradient_can_be_stopped():
    x = counting(3, requires_grad=True)
    with wp.Tape() as tape:
        squares = x[integers(2)] * wp.stop_gradient(x[integers(2)])
    tape.backward(squares)
    assert x.grad.list() == [0, 0, 2]


def test_the_adjoint_of_a_launch_is_that_of_its_data():
    x, out, adjoint = wp.array(AT), wp.zeros(6, wp.float64), wp.zeros(6, wp.float64)
    arguments = [x[integers(3)], out[integers(1)]]
    wp.launch(products, 1, arguments, adj_inputs=[adjoint, wp.array(WEIGHTS)], adjoint=True)
    slope = WEIGHTS[1] * (np.sin(AT[3]) + AT[3] * np.cos(AT[3]))
    np.testing.assert_allclose(adjoint.numpy(), slope * np.eye(6)[3])


def test_in_a_jax_callable():
    jax = pytest.importorskip("jax")
    with jax.enable_x64():
        call = wp.jax_callable(mix, output_dims=6)

        def loss(x):
            return call(x, INDICES)[0] @ WEIGHTS

        batch = np.stack([AT, 2 * AT])
        values, slopes = jax.vmap(jax.value_and_grad(loss))(batch)
    for x, value, slope in zip(batch, values, slopes, strict=True):
        np.testing.assert_allclose(value, weighted_products(x))
        np.testing.assert_allclose(slope, central_differences(weighted_products, x), 1e-6)
    with pytest.raises(TypeError, match="JAX has no indexed arrays"):
        wp.jax_kernel(products)


def test_both_subscripts_are_checked():
    x, out = wp.array(AT), wp.zeros(6, wp.float64)
    with pytest.raises(IndexError, match=r"a\.indices\[0\]"):
        wp.launch(products, 2, [x[integers(1)], out[integers(1, 2)]])
    stray = out[integers(6)]
    for use in lambda: wp.launch(products, 1, [x[integers(1)], stray]), stray.numpy, stray.zero_:
        with pytest.raises(IndexError, match="index 6"):
            use()
    for empty in None, x[wp.zeros(0, int)]:
        with pytest.raises(IndexError):
            wp.launch(products, 1, [empty, out[integers(1)]])


def test_mistakes():
    data, rows = counting(3), integers(1)
    for arguments, message in [
        ((np.zeros(3), rows), "must be a Treadle array"),
        ((data, [rows, rows]), "2 index arrays"),
        ((data, data), "must be int32 arrays"),
        ((data, [[0]]), "must be int32 arrays"),
        ((data, rows, int), "`dtype` is int32"),
        ((data, rows, float, 2), "`ndim` is 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            wp.indexedarray(*arguments)
    with pytest.raises(RuntimeError, match="copied whole"):
        wp.copy(data, data[rows])
    frozen = np.zeros(3)
    frozen.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        wp.array(frozen, copy=False)[rows].zero_()

    @wp.kernel
    def sliced(a: wp.indexedarray[float]):
        a[0] = a[1:][0]

    with pytest.raises(wp.CompileError, match="cannot be sliced"):
        wp.launch(sliced, 1, [data[rows]])
