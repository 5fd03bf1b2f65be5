"""Every unusual array is either handled or refused by name, by `launch` and by `jax_kernel`."""

import jax
import numpy as np
import pytest

import treadle as wp
from support.jax_kernels import Floats, assert_same, fails_while_running

N = 37


@wp.kernel
def double(source: Floats, result: Floats):
    i = wp.tid()
    result[i] = 2.0 * source[i]


@wp.kernel
def add_to(source: Floats, result: Floats):
    i = wp.tid()
    result[i // 2] += source[i]


def ramp(n=N):
    return np.arange(n, dtype=np.float32)


def read_only():
    return np.frombuffer(ramp().tobytes(), np.float32)


def unaligned():
    array = np.zeros(4 * N + 1, np.uint8)[1:].view(np.float32)
    array[:] = ramp()
    return array


def in_packed_records():
    records = np.zeros(N, [("value", "f4"), ("tag", "u1")])
    records["value"] = ramp()
    return records["value"]


WRITABLE = {
    "empty": lambda: ramp(0),
    "empty and reversed": lambda: ramp()[::-1][:0],
    "strided": lambda: ramp(3 * N)[::3],
    "reversed": lambda: ramp()[::-1],
    "reversed and strided": lambda: ramp(2 * N)[::-2],
}
READABLE = {**WRITABLE, "read-only": read_only, "broadcast": lambda: np.broadcast_to(ramp()[3], N)}
UNADDRESSABLE = {
    "unaligned": unaligned,
    "odd stride": in_packed_records,
    "byte-swapped": lambda: ramp().astype(np.dtype("f4").newbyteorder()),
}


@pytest.mark.parametrize("kind", READABLE)
def test_a_launch_reads(kind):
    source = READABLE[kind]()
    result = np.zeros(len(source), np.float32)
    wp.launch(double, len(source), [source, result])
    assert_same(result, 2 * source)


@pytest.mark.parametrize("kind", WRITABLE)
def test_a_launch_stores_and_accumulates(kind):
    result = WRITABLE[kind]()
    source = ramp(len(result))
    expected = 2 * source
    np.add.at(expected, np.arange(len(source)) // 2, source)
    for kernel in double, add_to:
        wp.launch(kernel, len(source), [source, result])
    assert_same(result, expected)


@pytest.mark.parametrize("kind", UNADDRESSABLE)
def test_a_launch_names_what_it_cannot_address(kind):
    odd = UNADDRESSABLE[kind]()
    for name, arguments in ("source", [odd, ramp()]), ("result", [ramp(), odd]):
        with pytest.raises((TypeError, ValueError), match=f"`double`, parameter `{name}`"):
            wp.launch(double, N, arguments)


@pytest.mark.parametrize("kernel", [double, add_to])
def test_a_launch_does_not_write_to_a_read_only_array(kernel):
    with pytest.raises(ValueError, match="parameter `result`.*read-only"):
        wp.launch(kernel, N, [ramp(), read_only()])


@pytest.mark.parametrize("kernel", [double, add_to])
@pytest.mark.parametrize("nothing", [None, ramp(0)], ids=["None", "empty"])
def test_indexing_an_array_without_elements_names_it(kernel, nothing):
    for name, arguments in ("source", [nothing, ramp()]), ("result", [ramp(), nothing]):
        with pytest.raises(IndexError, match=f"`{name}` with shape"):
            wp.launch(kernel, N, arguments)


@pytest.mark.parametrize("kind", [*READABLE, "unaligned", "odd stride"])
def test_jax_takes_any_layout(kind):
    source = {**READABLE, **UNADDRESSABLE}[kind]()
    for function in wp.jax_kernel(double), jax.jit(wp.jax_kernel(double)):
        assert_same(function(source)[0], 2 * source)


def test_jax_names_a_byte_swapped_array():
    with pytest.raises(TypeError, match="`source`"):
        wp.jax_kernel(double)(UNADDRESSABLE["byte-swapped"]())


def test_jax_takes_none_as_an_array_without_elements():
    with pytest.raises(ValueError, match="`double` has no input array.*give `launch_dims`"):
        wp.jax_kernel(double)(None)
    assert wp.jax_kernel(double, launch_dims=0)(None)[0].shape == (0,)
    with fails_while_running(r"`source` with shape \(0,?\)"):
        jax.block_until_ready(wp.jax_kernel(double, launch_dims=N)(None))


@wp.kernel
def last_row(grid: wp.array2d[wp.uint8], columns: wp.array[int], seen: wp.array[wp.uint8]):
    i = wp.tid()
    seen[i] = grid[grid.shape[0] - 1, columns[i]]


def huge():
    """Over 2³² elements, whose untouched pages cost nothing."""
    grid = wp.zeros((2**16 + 1, 2**16), dtype=wp.uint8).numpy()
    columns = np.int32(np.arange(N) * 1771)
    grid[-1, columns] = np.arange(1, N + 1)
    return grid, columns, np.arange(1, N + 1, dtype=np.uint8)


def test_a_launch_reaches_the_far_end_of_a_huge_array():
    @wp.kernel
    def mark(grid: wp.array2d[wp.uint8], rows: wp.array[int]):
        i = wp.tid()
        grid[rows[i], i] = wp.uint8(200)
        wp.atomic_add(grid, rows[i], 100 + i // 40, wp.uint8(1))

    grid, columns, expected = huge()
    seen = np.zeros(N, np.uint8)
    wp.launch(last_row, N, [grid, columns, seen])
    assert_same(seen, expected)
    wp.launch(last_row, N, [grid[:, ::-1], 2**16 - 1 - columns, seen := seen * 0])
    assert_same(seen, expected)
    wp.launch(mark, N, [grid, np.full(N, 2**16, np.int32)])
    assert grid[-1, :N].tolist() == [200] * N and grid[-1, 100] == N
    assert not grid[0].any()


def test_jax_reaches_the_far_end_of_a_huge_array():
    grid, columns, expected = huge()
    shared = jax.dlpack.from_dlpack(grid, copy=False)
    assert_same(wp.jax_kernel(last_row, launch_dims=N, output_dims=N)(shared, columns)[0], expected)


def test_one_axis_of_too_many_elements_is_refused():
    long = np.broadcast_to(np.float32(0), 2**31)
    with pytest.raises(ValueError, match=r"parameter `source`.*2\*\*31"):
        wp.launch(double, 1, [long, ramp()])
    with pytest.raises(ValueError, match="`source`"):
        function = wp.jax_kernel(double, launch_dims=1, output_dims=1)
        jax.eval_shape(function, jax.ShapeDtypeStruct(long.shape, long.dtype))


@pytest.mark.parametrize("shape", [(2**30, 2**28), (2**31 - 1,) * 4])
def test_a_failed_allocation_is_a_memory_error(shape):
    for make in wp.zeros, wp.empty, wp.ones, lambda shape: wp.full(shape, wp.vec3(1.0)):
        with pytest.raises(MemoryError, match="cannot allocate"):
            make(shape)


def test_a_copy_that_cannot_be_allocated_is_a_memory_error():
    vast = wp.array(np.broadcast_to(np.float32(1), (2**30, 2**28)), copy=False)
    for copy in wp.clone, wp.zeros_like, wp.array.contiguous:
        with pytest.raises(MemoryError):
            copy(vast)
