import copy
import gc
import math
import pickle
import struct

import numpy as np
import pytest

import treadle as wp
from treadle._types import SCALAR_TYPES


def descriptor(a):
    return struct.unpack(f"=Q{2 * a.ndim}q", a._descriptor)


@pytest.mark.parametrize("dtype", [*SCALAR_TYPES, wp.vec3, wp.mat22d, wp.transformh])
def test_fresh_arrays_are_aligned_packed_and_filled(dtype):
    for make, value in ((wp.zeros, 0), (wp.ones, 1)):
        a = make((2, 3), dtype)
        assert (a.dtype, a.shape, a.size, len(a), a.ptr % 64) == (dtype, (2, 3), 6, 2, 0)
        assert descriptor(a) == (a.ptr, 2, 3, 3 * dtype._size_, dtype._size_)
        assert (a.capacity, a.is_contiguous, a._writable) == (6 * dtype._size_, True, True)
        expected = np.full((2, 3, *dtype._shape_), value, dtype._numpy_)
        np.testing.assert_array_equal(a.numpy(), expected, strict=True)


@pytest.mark.parametrize(
    ("given", "dtype", "shape"),
    [
        ((), float, (1,)),
        ((2, 3), float, (2, 3)),
        ((2, 3), wp.vec3, (2,)),
        ((3,), wp.vec3, (1,)),
        ((6,), wp.vec3, (2,)),
        ((2, 6), wp.vec3, (2, 2)),
        ((2, 3, 1), wp.vec3, (2,)),
        ((0,), wp.vec3, (0,)),
        ((5, 4), wp.mat22, (5,)),
        ((5, 2, 2), wp.mat22, (5,)),
    ],
)
def test_numbers_are_grouped_into_elements(given, dtype, shape):
    data = np.arange(math.prod(given)).reshape(given)
    for source in (data, data.tolist(), wp.array(data)):
        a = wp.array(source, dtype)
        assert a.shape == shape
        assert a.numpy().ravel().tolist() == data.ravel().tolist()


@pytest.mark.parametrize(
    ("data", "dtype", "expected"),
    [
        ([2**64 - 1, 1], wp.uint64, [2**64 - 1, 1]),
        ([2**64 - 1, 1], None, [2**64 - 1, 1]),
        ([wp.uint64(2**64 - 1), 1], wp.uint64, [2**64 - 1, 1]),
        ([2**53 + 1, 1.0], wp.int64, [2**53 + 1, 1]),
        ([2**70, 0.5], float, [2.0**70, 0.5]),
        ([1e300, math.inf], None, [1e300, math.inf]),
        ([1e-60, -math.inf], float, [0, -math.inf]),
        ([0, 1], bool, [False, True]),
        ([wp.vec2(1, 2), wp.vec2(3, 4)], wp.vec2d, [[1, 2], [3, 4]]),
        (np.array([1, 2], ">i2"), None, [1, 2]),
        (range(2), wp.float16, [0, 1]),
    ],
)
def test_values_arrive_unchanged(data, dtype, expected):
    assert wp.array(data, dtype).numpy().tolist() == expected


@pytest.mark.parametrize(
    ("value", "dtype", "error"),
    [
        (2**40, int, OverflowError),
        (2**64, wp.uint64, OverflowError),
        (2.0**63, wp.int64, OverflowError),
        (-1, wp.uint8, OverflowError),
        (2, bool, OverflowError),
        (1e39, float, OverflowError),
        (1e300, float, OverflowError),
        (70000, wp.float16, OverflowError),
        (10**400, wp.float64, OverflowError),
        (1.5, int, TypeError),
        (math.nan, int, TypeError),
        (math.inf, int, TypeError),
        (1j, float, TypeError),
        ("1", float, TypeError),
        (None, float, TypeError),
    ],
)
def test_no_way_in_loses_data(value, dtype, error):
    a = wp.zeros(1, dtype)
    for parameter, attempt in [
        ("data", lambda: wp.array([value], dtype)),
        ("data", lambda: wp.array(np.array([value]), dtype)),
        ("value", lambda: wp.full(1, value, dtype)),
        ("value", lambda: a.fill_(value)),
        ("src", lambda: a.assign([value])),
    ]:
        with pytest.raises(error, match=f"`{parameter}`"):
            attempt()
    assert a.list() == [0]


@pytest.mark.parametrize(
    ("make", "error", "text"),
    [
        (lambda: wp.array(np.ones((3, 2)), wp.vec3), ValueError, "does not divide into vec3f"),
        (lambda: wp.array([[1], [1, 2]]), ValueError, "equal length"),
        (lambda: wp.array([1, 2, 3], shape=2), ValueError, "`shape`"),
        (lambda: wp.array([1, 2], strides=0), ValueError, "`strides`"),
        (lambda: wp.array2d([1, 2]), ValueError, "`ndim`"),
        (lambda: wp.array(shape=3), TypeError, "concrete"),
        (lambda: wp.array(np.ones(2), float, copy=False), TypeError, "`copy=False`"),
        (lambda: wp.array(np.ones((2, 3)).T, shape=6, copy=False), ValueError, "`copy=False`"),
        (lambda: wp.array(np.ones((3, 2)).T, wp.vec3d, copy=False), ValueError, "side by side"),
        (lambda: wp.array(ptr=0, shape=1, dtype=float), ValueError, "`ptr`"),
        (lambda: wp.zeros(-1), ValueError, "`shape`"),
        (lambda: wp.zeros(2**31, wp.int8), ValueError, "`shape`"),
        (lambda: wp.zeros(2.0), TypeError, "`shape`"),
        (lambda: wp.zeros((1,) * 5), ValueError, "1 to 4 axes"),
        (lambda: wp.zeros((2**30,) * 4), MemoryError, "cannot allocate"),
        (lambda: wp.zeros(2, strides=6), ValueError, "`strides`"),
        (lambda: wp.zeros(1, retain_grad=True), ValueError, "`retain_grad`"),
        (lambda: wp.full(3, [1, 2, 3], float), ValueError, "`value` must be a number"),
        (lambda: wp.zeros_like(np.ones(1)), TypeError, "`src`"),
    ],
)
def test_mistakes_are_named(make, error, text):
    with pytest.raises(error, match=text):
        make()


def test_dtypes_are_inferred():
    fills = [1, 1.0, True, np.float64(1), wp.quat(), [1.0, 2.0], np.eye(2, dtype="f4")]
    expected = [wp.int32, wp.float32, wp.bool, wp.float64, wp.quat, wp.vec2d, wp.mat22]
    assert [wp.full(1, value).dtype for value in fills] == expected
    inferred = [wp.from_numpy(np.ones((3,) * rank)).dtype for rank in (1, 2, 3, 4)]
    assert inferred == [wp.float64, wp.vec3d, wp.mat33d, wp.float64]


def test_a_fill_of_negative_zero_keeps_its_sign():
    assert np.signbit(wp.full(2, -0.0).numpy()).all()


def test_data_is_copied_unless_asked_not_to():
    data = np.zeros((4, 3), np.float32)
    copied, shared = wp.array(data[::2], wp.vec3), wp.array(data[::2], wp.vec3, copy=False)
    data[2] = 1
    assert (copied.list()[1], shared.list()[1]) == (wp.vec3(0), wp.vec3(1))
    assert shared.strides == (24,)


def test_given_strides_are_kept():
    a = wp.array([[1, 2], [3, 4]], int, strides=(-4, 16))
    assert (a.strides, a.list()) == ((-4, 16), [1, 2, 3, 4])


def test_a_pointer_is_released_after_its_last_view():
    data, released = np.arange(6, dtype=np.float32), []
    address = data.ctypes.data
    with pytest.raises(ValueError, match="`capacity`"):
        wp.array(ptr=address, shape=7, dtype=float, capacity=24)
    a = wp.array(
        ptr=address, shape=3, strides=8, dtype=float, deleter=lambda *a: released.append(a)
    )
    view = a[1:].numpy()
    del a
    gc.collect()
    assert (view.tolist(), released) == ([2, 4], [])
    del view
    assert released == [(address, 20)]


def test_like_forms_take_shape_dtype_and_options():
    src = wp.zeros((2, 3), wp.vec2i, requires_grad=True, pinned=True).transpose()
    made = [wp.zeros_like(src), wp.ones_like(src), wp.full_like(src, (2, 3)), wp.empty_like(src)]
    for a in made:
        assert (a.shape, a.dtype, a.requires_grad, a.pinned) == ((3, 2), wp.vec2i, True, True)
    assert [a.list()[-1] for a in made[:3]] == [(0, 0), (1, 1), (2, 3)]
    assert wp.zeros_like(src, requires_grad=False).grad is None


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda a: pickle.loads(pickle.dumps(a))])
def test_a_duplicate_describes_its_own_memory(duplicate):
    a = wp.array(np.arange(20), wp.types.vector(5, float), requires_grad=True)[::-2]
    a.label = "mine"
    b = duplicate(a)
    assert (b.dtype, b.list(), b.label) == (a.dtype, a.list(), "mine")
    assert descriptor(b)[0] == b.numpy().ctypes.data != a.ptr
    assert descriptor(b.grad)[0] == b.grad.ptr != a.grad.ptr


def test_what_the_descriptor_repeats_cannot_be_assigned():
    a = wp.zeros(4)
    for name in ("shape", "strides", "dtype", "ptr", "ndim", "size"):
        with pytest.raises(AttributeError):
            setattr(a, name, getattr(a, name))


def test_empty_arrays_and_printing():
    assert (wp.zeros((2, 0)).ptr, wp.zeros().list(), wp.array2d(dtype=int).shape) == (
        None,
        [],
        (0, 0),
    )
    assert repr(wp.zeros((2, 1), wp.vec3)) == "array(shape=(2, 1), dtype=vec3f)"
    assert str(wp.ones(2, int)) == "[1 1]"


def test_n_is_an_older_name_for_shape():
    assert (wp.zeros(n=2).list(), wp.full(value=3, n=1).list()) == ([0, 0], [3])
    with pytest.raises(TypeError, match="`n`"):
        wp.ones(2, n=2)
