import gc
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp
from treadle._arrays import as_argument


class OldProducer:
    """Speaks DLPack as it was before version 1.0, and nothing else."""

    def __init__(self, data):
        self._data = data

    def __dlpack__(self, stream=None):
        return self._data.__dlpack__()

    def __dlpack_device__(self):
        return self._data.__dlpack_device__()


class Interface:
    def __init__(self, data):
        self._data = data
        self.__array_interface__ = data.__array_interface__


def test_exports_share_memory():
    a = wp.ones((4, 2), wp.vec3)
    for exported in (np.asarray(a[::2]), np.from_dlpack(a[::2]), a[::2].numpy()):
        assert (exported.ctypes.data, exported.shape) == (a.ptr, (2, 2, 3))
    assert jax.dlpack.from_dlpack(a).unsafe_buffer_pointer() == a.ptr
    assert wp.from_dlpack(wp.to_dlpack(a), wp.vec3)._descriptor == a._descriptor


@pytest.mark.parametrize("wrap", [np.asarray, OldProducer, Interface, np.ndarray.__dlpack__])
@pytest.mark.parametrize(
    "take", [lambda x: wp.from_dlpack(x, wp.vec3), lambda x: as_argument(x, wp.array[wp.vec3])]
)
def test_imports_share_memory_and_keep_it_alive(wrap, take):
    data = np.zeros((4, 3), np.float32)
    a, owner = take(wrap(data[::2])), weakref.ref(data)
    a.fill_(1)
    assert data[:, 0].tolist() == [1, 0, 1, 0]
    del data
    gc.collect()
    assert owner() is not None
    del a
    gc.collect()
    assert owner() is None


def test_a_jax_array_is_writable_only_when_imported_explicitly():
    source = jnp.ones(3)
    assert not as_argument(source, wp.array[float])._writable
    wp.from_dlpack(source).fill_(2)
    assert (source + 1).tolist() == [3, 3, 3]


def test_read_only_memory_stays_read_only():
    source = np.broadcast_to(np.float32(1), 3)
    a = wp.from_dlpack(source)
    assert a.ptr == np.asarray(source).ctypes.data
    assert not any(
        x._writable for x in (a, a[1:], a.view(int), as_argument(source, wp.array[float]))
    )
    assert not np.asarray(a).flags.writeable
    for write in (a.zero_, lambda: a.fill_(2), lambda: a.assign([2])):
        with pytest.raises(ValueError, match="read-only"):
            write()
    assert wp.clone(a)._writable and wp.array(source)._writable


def test_an_import_may_change_only_the_sign():
    assert wp.from_dlpack(np.array([-1], np.int8), wp.uint8).list() == [255]
    with pytest.raises(TypeError, match="`dtype` is float32, but `source` holds int32"):
        wp.from_dlpack(np.ones(1, np.int32), float)
    with pytest.raises(TypeError, match="`source`"):
        wp.from_dlpack([1.0])


def test_an_argument_of_the_right_type_passes_through():
    a = wp.zeros((1, 2))
    assert as_argument(a, wp.array2d[float]) is a
    assert as_argument(None, wp.array2d[wp.vec3])._descriptor == bytes(40)


@pytest.mark.parametrize(
    ("value", "array_type", "error", "text"),
    [
        (wp.zeros(1, int), wp.array[float], TypeError, r"got array\(dtype=int32\)"),
        (wp.zeros(1), wp.array2d[float], TypeError, "reshape"),
        (np.ones(1), wp.array[float], TypeError, "convert it to float32"),
        (np.ones(1, ">f4"), wp.array[float], TypeError, "convert it to float32"),
        (np.ones((1, 1), "f4"), wp.array[float], TypeError, "rank 1"),
        (np.ones((3, 2), "f4"), wp.array[wp.vec3], ValueError, r"last axes must be \(3,\)"),
        (np.ones((3, 2), "f4").T, wp.array[wp.vec3], ValueError, "side by side"),
        (np.ones(9, "u1")[1:].view("f4"), wp.array[float], ValueError, "multiples of 4"),
        (np.broadcast_to(np.float32(0), 2**31), wp.array[float], ValueError, "extent"),
        ([1.0], wp.array[float], TypeError, "got list"),
        (wp.array, wp.array[float], TypeError, "got type"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_wrong_argument_says_what_is_wrong(value, array_type, error, text):
    with pytest.raises(error, match=text):
        as_argument(value, array_type)


def test_a_traced_array_is_refused():
    with pytest.raises(TypeError, match="traced JAX value.*`jax_kernel`"):
        jax.jit(lambda x: wp.from_dlpack(x).size)(jnp.ones(1))


def test_bools_may_be_imported_as_bytes_and_back():
    assert wp.from_dlpack(np.array([1, 0], np.int8), wp.bool).list() == [True, False]
    assert wp.from_dlpack(np.array([True, False]), wp.uint8).list() == [1, 0]
    with pytest.raises(TypeError, match="`dtype` is bool"):
        wp.from_dlpack(np.array([2], np.uint8), wp.bool)


def test_a_consumer_that_cannot_know_read_only_memory_gets_a_copy():
    frozen = wp.array(jnp.arange(3.0), copy=False)
    exported = wp.from_dlpack(frozen.__dlpack__())
    assert exported.list() == [0, 1, 2] and exported.ptr != frozen.ptr
    with pytest.raises(BufferError):
        frozen.__dlpack__(copy=False)


def test_an_empty_array_has_row_major_strides():
    empty = wp.zeros((3, 0), wp.vec3)
    assert empty.strides == (0, 12) and np.asarray(empty).strides == (0, 12, 4)


def test_ctypes_sees_the_elements():
    halves = wp.array([[1, 2], [3, 4]], dtype=wp.vec2h)
    assert halves.cptr()[1] == wp.vec2h(3, 4)
    assert bytes(halves.cptr()[1]) == bytes(wp.vec2h(3, 4)) == halves.numpy()[1].tobytes()
    numbers = wp.zeros(3, int)
    numbers.cptr()[2] = 7
    assert numbers.list() == [0, 0, 7]
    with pytest.raises(ValueError, match="contiguous"):
        numbers[::2].cptr()
