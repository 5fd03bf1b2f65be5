"""An array of structs is no way to write read-only memory, or to make an address up."""

import mmap

import numpy as np
import pytest

import treadle as wp


@wp.struct
class Box:
    data: wp.array[float]


@wp.struct
class Shelf:
    boxes: wp.array[Box]


@wp.struct
class WideBox:
    data: wp.array[wp.spatial_matrix]


@wp.func
def bump(data: wp.array[float]):
    data[0] += 1.0


@wp.func
def bump_first(boxes: wp.array[Box]):
    bump(boxes[0].data)


@wp.kernel
def copy_between(boxes: wp.array[Box], source: int, target: int):
    boxes[target].data[0] = boxes[source].data[0]


@wp.kernel
def bump_on_shelf(shelves: wp.array[Shelf]):
    bump_first(shelves[0].boxes)


def mapped():
    return np.frombuffer(mmap.mmap(-1, 4096, access=mmap.ACCESS_READ), np.float32)


def from_bytes():
    return np.frombuffer(np.float32([7, 8]).tobytes(), np.float32)


def frozen_view():
    view = np.float32([7, 8])[:]
    view.flags.writeable = False
    return view


def refused():
    return pytest.raises(ValueError, match="read-only")


@pytest.mark.parametrize("make", [mapped, from_bytes, frozen_view])
def test_only_the_store_that_reaches_read_only_memory_fails(make):
    fixed, free = make(), wp.ones(1)
    boxes, before = wp.array([Box(fixed), Box(free)]), float(fixed[0])
    with pytest.raises(ValueError, match=r"test_held_arrays.py:\d+.*read-only"):
        wp.launch(copy_between, 1, [boxes, 1, 0])
    wp.launch(copy_between, 1, [boxes, 0, 1])
    assert fixed[0] == free.list()[0] == before


@pytest.mark.parametrize(
    "carry",
    [
        wp.clone,
        lambda boxes: boxes.numpy(),
        lambda boxes: boxes.numpy().copy(),
        lambda boxes: wp.array(boxes.list()),
        lambda boxes: wp.full(1, boxes.list()[0]),
    ],
)
def test_copies_of_the_structs_know_it_too(carry):
    boxes = wp.array([Box(from_bytes())])
    with refused():
        wp.launch(copy_between, 1, [carry(boxes), 0, 0])


def test_through_nested_structs_and_helpers():
    shelves = wp.array([Shelf(wp.array([Box(from_bytes())]))])
    for each in shelves, wp.array(shelves.list()):
        with refused():
            wp.launch(bump_on_shelf, 1, [each])


def test_an_argument_that_the_kernel_puts_in_a_struct():
    @wp.kernel
    def put_and_write(boxes: wp.array[Box], data: wp.array[float]):
        boxes[0].data = data
        boxes[wp.tid()].data[0] = 1.0

    with refused():
        wp.launch(put_and_write, 1, [wp.zeros(1, Box), from_bytes()])


def test_the_address_of_an_argument():
    @wp.kernel
    def write_by_address(data: wp.array[float]):
        wp.array(ptr=data.ptr, shape=(1,), dtype=float)[0] = 1.0

    with refused():
        wp.launch(write_by_address, 1, [from_bytes()])


def test_memory_that_is_also_held_as_writable_can_be_written():
    data = np.float32([1, 2])
    view = data[1:]
    view.flags.writeable = False
    wp.launch(copy_between, 1, [wp.array([Box(view), Box(data)]), 0, 1])
    assert data.tolist() == [2, 2]


def test_on_a_tape_and_in_the_debugger():
    boxes = wp.array([Box(from_bytes())])
    with refused(), wp.Tape():
        wp.launch(copy_between, 1, [boxes, 0, 0])
    with refused():
        wp.debug_thread(copy_between, 1, [boxes, 0, 0])


def test_in_graphs():
    early, late = wp.array([Box(from_bytes())]), wp.array([Box(wp.ones(1))])
    graphs = []
    for boxes in early, late:
        with wp.ScopedCapture() as capture:
            wp.launch(copy_between, 1, [boxes, 0, 0])
        graphs.append(capture.graph)
    wp.capture_launch(graphs[1])
    late.assign(early)
    for graph in graphs:
        with refused():
            wp.capture_launch(graph)


def test_in_calls_from_python():
    @wp.func
    def move(source: wp.array[float], box: Box):
        box.data[0] = source[0]

    fixed, free = wp.array(from_bytes(), copy=False), wp.ones(1)
    move(fixed, Box(free))
    assert free.list() == [7]
    for call in lambda: move(free, Box(fixed)), lambda: bump_first(wp.array([Box(fixed)])):
        with refused():
            call()


def test_numbers_cannot_be_viewed_as_headers():
    for source in wp.ones(1, wp.vec3l), wp.zeros(1, WideBox):
        with pytest.raises(TypeError, match="addresses of arrays"):
            source.view(Box)


def test_headers_can_be_read_as_numbers_but_not_written():
    data = wp.ones(2)
    words = wp.array([Box(data)]).view(wp.vec3l)
    assert words.numpy().tolist() == [[data.ptr, 2, 4]]
    with refused():
        words.fill_(8)


def test_headers_cannot_be_copied_to_another_type():
    boxes = wp.array([Box(wp.ones(2))])
    with pytest.raises(TypeError, match="`src` holds Box"):
        wp.copy(wp.zeros(1, WideBox), boxes)
    with pytest.raises(ValueError, match="no array that is alive"):
        wp.array(np.repeat(boxes.numpy(), 1), WideBox, copy=False)


@pytest.mark.parametrize(
    "use",
    [
        lambda records: wp.array(records, Box),
        lambda records: wp.array(records, Box, copy=False),
        lambda records: wp.from_dlpack(records, Box),
        lambda records: wp.zeros(1, Box).assign(records),
        lambda records: wp.zeros(1, Box).fill_(records[0]),
        lambda records: wp.array([Shelf(records)]),
        lambda records: wp.launch(copy_between, 1, [records, 0, 0]),
    ],
)
def test_records_from_numpy_must_describe_living_arrays(use):
    data = wp.ones(2)
    sound = np.array([Box(data).numpy_value()], Box.numpy_dtype())
    use(sound)
    for word, value in (0, 4096), (1, 10**6), (1, -1), (2, 2**40):
        forged = sound.copy()
        forged.view(np.int64)[word] = value
        with pytest.raises(ValueError, match="no array that is alive"):
            use(forged)


def test_records_from_numpy_keep_their_arrays_alive():
    data = wp.full(1 << 20, 3.0)
    boxes = wp.array(np.array([Box(data).numpy_value()], Box.numpy_dtype()), Box)
    del data
    assert boxes.list()[0].data.numpy()[-1] == 3


def test_structs_that_hold_arrays_cannot_overlap():
    with pytest.raises(ValueError, match="multiple of 24 bytes"):
        wp.zeros(2, Box, strides=(8,))
