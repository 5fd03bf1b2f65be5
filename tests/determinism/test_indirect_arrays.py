"""An array that is reached through memory or an address may overlap any other."""

import numpy as np
import pytest

import treadle as wp
from support.graphs import run_or_replay
from support.oracle import LANES, floats, run, settings

Floats, Ints = wp.array[float], wp.array[int]


@wp.struct
class Box:
    data: Floats
    counts: Ints


@pytest.fixture(params=LANES)
def _any_width(request):
    with settings(lanes=request.param):
        yield


def boxed(data, counts=None):
    return wp.array([Box(data, wp.zeros(1, int) if counts is None else counts)], dtype=Box)


@wp.func
def as_floats(address: wp.uint64, count: int):
    return wp.array(ptr=address, shape=count, dtype=float)


@wp.func
def through_a_box(boxes: wp.array[Box], x: Floats, address: wp.uint64, table: wp.array[wp.uint64]):
    return boxes[0].data


@wp.func
def through_its_address(
    boxes: wp.array[Box], x: Floats, address: wp.uint64, table: wp.array[wp.uint64]
):
    return wp.array(ptr=x.ptr, shape=len(x), dtype=float)


@wp.func
def through_a_helper(
    boxes: wp.array[Box], x: Floats, address: wp.uint64, table: wp.array[wp.uint64]
):
    return as_floats(x.ptr, len(x))


@wp.func
def through_an_integer(
    boxes: wp.array[Box], x: Floats, address: wp.uint64, table: wp.array[wp.uint64]
):
    return as_floats(address, len(x))


@wp.func
def through_a_table(
    boxes: wp.array[Box], x: Floats, address: wp.uint64, table: wp.array[wp.uint64]
):
    return as_floats(table[0], len(x))


@wp.func
def through_a_local_box(
    boxes: wp.array[Box], x: Floats, address: wp.uint64, table: wp.array[wp.uint64]
):
    own = wp.zeros(1, dtype=Box)
    own[0].data = x
    return own[0].data


WAYS = [
    through_a_box,
    through_its_address,
    through_a_helper,
    through_an_integer,
    through_a_table,
    through_a_local_box,
]


@pytest.mark.usefixtures("_any_width")
@pytest.mark.parametrize("adds_directly", [False, True])
@pytest.mark.parametrize("alias", WAYS, ids=lambda way: way.key)
def test_a_thread_sees_its_own_sum_under_another_name(alias, adds_directly):
    @wp.kernel
    def kernel(
        boxes: wp.array[Box],
        x: Floats,
        address: wp.uint64,
        table: wp.array[wp.uint64],
        seen: Floats,
    ):
        i, other = wp.tid(), alias(boxes, x, address, table)
        if adds_directly:
            x[i // 2] += 2.0
            seen[i] = other[i // 2]
        else:
            other[i // 2] += 2.0
            seen[i] = x[i // 2]

    x, seen = wp.full(20, 7.0), wp.zeros(40)
    wp.launch(kernel, 40, [boxed(x), x, x.ptr, wp.array([x.ptr], dtype=wp.uint64), seen])
    assert seen.list() == [9, 11] * 20 and x.list() == [11] * 20


@pytest.mark.usefixtures("_any_width")
def test_sums_under_two_names_are_rounded_once():
    @wp.kernel
    def kernel(boxes: wp.array[Box], x: Floats):
        i = wp.tid()
        boxes[0].data[i] += 1.0
        x[i] += 2.0**24
        boxes[0].data[i] += 1.0

    x = wp.full(20, 1.0)
    wp.launch(kernel, 20, [boxed(x), x])
    assert x.list() == [2**24 + 4] * 20


@pytest.mark.usefixtures("_any_width")
def test_slots_under_two_names_come_in_thread_order():
    @wp.kernel
    def kernel(boxes: wp.array[Box], count: Ints, slots: wp.array[wp.vec2i]):
        first = wp.atomic_add(count, 0, 1)
        slots[wp.tid()] = wp.vec2i(first, wp.atomic_add(boxes[0].counts, 0, 1))

    count, slots = wp.zeros(1, int), wp.zeros(5000, wp.vec2i)
    wp.launch(kernel, 5000, [boxed(wp.zeros(1), count), count, slots])
    assert slots.numpy().ravel().tolist() == list(range(10000))


@pytest.mark.filterwarnings("ignore:.*check_races")
def test_the_race_checker_sees_an_argument_through_its_address():
    @wp.kernel
    def shift(x: Floats):
        x[wp.tid()] = wp.array(ptr=x.ptr, shape=len(x), dtype=float)[wp.tid() + 1]

    with settings(check_races=True), pytest.raises(RuntimeError, match="a race"):
        wp.launch(shift, 3, [floats(1, 2, 3, 4)])


def test_a_store_through_an_address_writes_its_array():
    @wp.kernel
    def clear(x: Floats):
        wp.array(ptr=x.ptr + wp.uint64(4), shape=1, dtype=float)[0] = 0.0

    frozen = floats(1, 2)
    frozen.flags.writeable = False
    with pytest.raises((TypeError, ValueError), match="read-only"):
        wp.launch(clear, 1, [frozen])
    assert frozen.tolist() == [1, 2]


def test_a_view_through_an_address_leaves_other_sums_exact():
    @wp.kernel
    def kernel(x: Floats, total: wp.array[wp.vec2]):
        flat = wp.array(ptr=total.ptr, shape=2, dtype=float)
        for k in range(len(x)):
            flat[1] += x[k]

    assert run(kernel, 1, floats(1e30, 1, -1e30), np.zeros((1, 2), "f4")).tolist() == [[0, 1]]


@wp.kernel
def add_then_read(boxes: wp.array[Box], address: wp.uint64, x: Floats):
    for k in range(len(x)):
        boxes[0].data[0] += x[k]


@wp.kernel
def add_at_then_read(boxes: wp.array[Box], address: wp.uint64, x: Floats):
    for k in range(len(x)):
        as_floats(address, 1)[0] += x[k]


@pytest.mark.parametrize("is_captured", [False, True])
@pytest.mark.parametrize("kernel", [add_then_read, add_at_then_read], ids=lambda k: k.key)
def test_an_array_that_overlaps_no_argument_has_exact_sums(kernel, is_captured):
    total = wp.zeros(1)
    arguments = [boxed(total), total.ptr, wp.array([1e30, 1, -1e30], dtype=float)]
    run_or_replay(lambda: wp.launch(kernel, 1, arguments), is_captured)
    assert total.list() == [1]


def test_an_address_beside_a_held_array_leaves_other_sums_exact():
    @wp.kernel
    def kernel(total: Floats, boxes: wp.array[Box], address: wp.uint64):
        for k in range(len(boxes[0].data)):
            total[0] += boxes[0].data[k]
        as_floats(address, 1)[0] = 5.0

    total, other = wp.zeros(1), wp.zeros(1)
    wp.launch(kernel, 1, [total, boxed(wp.array([1e30, 1, -1e30], dtype=float)), other.ptr])
    assert (total.list(), other.list()) == ([1], [5])


def test_structs_at_an_address_may_hold_an_argument():
    @wp.kernel
    def kernel(x: Floats, address: wp.uint64, seen: Floats):
        wp.array(ptr=address, shape=1, dtype=Box)[0].data[0] += 2.0
        seen[0] = x[0]

    x, seen = wp.full(1, 7.0), wp.zeros(1)
    boxes = boxed(x)
    wp.launch(kernel, 1, [x, boxes.ptr, seen])
    assert seen.list() == [9]


def test_a_struct_that_is_given_an_argument_later_is_noticed():
    x, boxes = wp.ones(3), boxed(wp.zeros(1))
    with wp.ScopedCapture() as capture:
        wp.launch(add_then_read, 1, [boxes, 0, x])
    wp.launch(add_then_read, 1, [boxes, 0, x])
    boxes.assign([Box(x[2:], None)])
    wp.launch(add_then_read, 1, [boxes, 0, x])
    assert x.list() == [1, 1, 6]
    with pytest.raises(ValueError, match="given its argument `x` since the capture"):
        wp.capture_launch(capture.graph)


def test_a_graph_that_has_been_replayed_still_notices_that():
    x, boxes = wp.ones(3), boxed(wp.zeros(1))
    with wp.ScopedCapture() as capture:
        wp.launch(add_then_read, 1, [boxes, 0, x])
    for _ in range(2):
        wp.capture_launch(capture.graph)
    boxes.assign([Box(x[2:], None)])
    for _ in range(2):
        with pytest.raises(ValueError, match="given its argument `x` since the capture"):
            wp.capture_launch(capture.graph)


def test_an_address_may_move_on_to_another_part_of_its_allocation():
    @wp.kernel
    def kernel(first: Floats, second: Floats, seen: Floats):
        wp.array(ptr=first.ptr, shape=2, dtype=float)[1] += 2.0
        seen[0] = second[0]

    both, seen = wp.full(2, 7.0), wp.zeros(1)
    wp.launch(kernel, 1, [both[:1], both[1:], seen])
    assert seen.list() == [9]


def test_a_tape_refuses_indices_that_change_under_another_name():
    @wp.kernel
    def pick(boxes: wp.array[Box], index: Ints, x: Floats, out: Floats):
        boxes[0].counts[0] = 2
        out[0] = x[index[0]]

    def gradient(index, held):
        x, out = wp.ones(3, requires_grad=True), wp.zeros(1, requires_grad=True)
        with wp.Tape() as tape:
            wp.launch(pick, 1, [boxed(wp.zeros(1), held), index, x, out])
        tape.backward(out)
        return x.grad.list()

    index = wp.zeros(1, int)
    assert gradient(index, wp.zeros(1, int)) == [1, 0, 0]
    with pytest.raises(ValueError, match="`index`.*also reaches it by address"):
        gradient(index, index)


def test_a_local_array_is_dense_behind_its_address():
    @wp.kernel
    def kernel(out: wp.array2d[float]):
        i = wp.tid()
        t = wp.zeros(4, dtype=float)
        t[3] = float(i)
        square = wp.array(ptr=t.ptr, shape=(2, 2), dtype=float)
        square[0, 1] += 2.0
        as_floats(t.ptr + wp.uint64(8), 2)[0] += 5.0
        out[i, 0], out[i, 1], out[i, 2] = square[1, 1], t[1], t[2]
        out[i, 3] = float(t.strides[0])

    out = run(kernel, 20, np.zeros((20, 4), "f4"))
    assert out.tolist() == [[i, 2, 5, 4] for i in range(20)]


def test_a_local_array_may_be_held_by_a_local_struct():
    @wp.kernel
    def kernel(out: Floats):
        t, boxes = wp.zeros(2, dtype=float), wp.zeros(1, dtype=Box)
        boxes[0].data = t
        boxes[0].data[1] += float(wp.tid())
        out[wp.tid()] = t[1]

    assert run(kernel, 20, np.zeros(20, "f4")).tolist() == list(range(20))


def test_a_derivative_sees_what_is_stored_through_an_address():
    @wp.kernel
    def pick(x: Floats, out: Floats):
        index = wp.zeros(2, dtype=int)
        wp.array(ptr=index.ptr, shape=1, dtype=wp.vec2i)[0] = wp.vec2i(0, 2)
        out[0] = x[index[1]]

    x, out = wp.ones(3, requires_grad=True), wp.zeros(1, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(pick, 1, [x, out])
    tape.backward(out)
    assert x.grad.list() == [0, 0, 1]


def test_sizes_past_32_bits_are_refused():
    @wp.kernel
    def size_of(x: wp.array2d[float], out: Ints):
        out[0] = x.size

    @wp.kernel
    def stride_of(x: wp.array2d[float], out: Ints):
        out[0] = x.strides[0]

    @wp.kernel
    def long_view(x: Floats, length: wp.int64, out: Ints):
        out[0] = len(wp.array(ptr=x.ptr, shape=length, dtype=float))

    one = floats(1)
    assert run(size_of, 1, np.zeros((3, 5), "f4"), np.zeros(1, "i4")) == 15
    with pytest.raises(OverflowError, match="the size of this array"):
        wp.launch(size_of, 1, [np.broadcast_to(one, (2**16, 2**16 + 1)), wp.zeros(1, int)])
    far_apart = wp.array(ptr=one.ctypes.data, shape=(1, 1), strides=(2**32 + 4, 4), dtype=float)
    with pytest.raises(OverflowError, match="a stride of this array"):
        wp.launch(stride_of, 1, [far_apart, wp.zeros(1, int)])
    with pytest.raises(ValueError, match="below 2..31 long, not 4294967299"):
        wp.launch(long_view, 1, [one, 2**32 + 3, wp.zeros(1, int)])
