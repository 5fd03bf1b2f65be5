import copy
import ctypes
import gc
import pickle
import weakref

import numpy as np
import pytest

import treadle as wp

GPU = "cuda:0"


@wp.kernel
def double(x: wp.array[float], out: wp.array[float]):
    out[wp.tid()] = 2.0 * x[wp.tid()]


@wp.struct
class Row:
    scale: float
    values: wp.array[float]


@wp.kernel
def first_of_each(rows: wp.array[Row], out: wp.array[float]):
    out[wp.tid()] = rows[wp.tid()].scale * rows[wp.tid()].values[0]


@wp.kernel
def scaled(row: Row, out: wp.array[float]):
    out[wp.tid()] = row.scale * row.values[wp.tid()]


def floats(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def test_the_current_device_takes_new_arrays_and_launches():
    with wp.ScopedDevice("cuda") as device:
        assert device == GPU and device.is_cuda and device.arch >= 75 and device in wp.get_devices()
        x, out = wp.array(floats(300)), wp.empty(300)
        wp.launch(double, 300, [x, out])
    assert wp.get_device() == "cpu" and x.device == wp.zeros_like(x).device == GPU
    assert (out.numpy() == 2 * floats(300)).all()


@pytest.mark.parametrize(
    "dtype, value",
    [
        (float, -0.0),
        (wp.uint8, 7),
        (wp.float16, 1.5),
        (wp.vec3, (1, 2, 3)),
        (wp.mat22d, 4),
        (bool, 1),
    ],
)
def test_fills_match_the_cpu(dtype, value):
    results = []
    for device in "cpu", GPU:
        whole, part = wp.full((4, 5), value, dtype, device), wp.zeros((4, 5), dtype, device)
        part[::-2, 1:4].fill_(value)
        whole[1:3, ::2].zero_()
        results.append(
            (whole.numpy().tobytes(), part.numpy().tobytes(), str(part), whole.list()[0])
        )
    assert results[0] == results[1]


@pytest.mark.parametrize("there, here", [(GPU, GPU), (GPU, "cpu"), ("cpu", GPU)])
def test_copies_between_any_views_match_the_cpu(there, here):
    rng = np.random.default_rng(0)

    def view(whole, steps, order):
        return whole[tuple(slice(None, None, step) for step in steps)].transpose(order)

    for _ in range(12):
        views = [(rng.choice([1, -1, 2], 3).tolist(), rng.permutation(3).tolist()) for _ in "ab"]
        offsets, results = rng.integers(0, 3, 2).tolist(), []
        for devices in ("cpu", "cpu"), (there, here):
            dest = wp.zeros((4, 3, 4), wp.vec2, devices[0])
            src = wp.array(floats(4, 3, 4, 2), wp.vec2, device=devices[1])
            a, b = view(dest, *views[0]), view(src, *views[1])
            wp.copy(a, b, *offsets, min(a.size, b.size) - 2)
            results.append(dest.numpy().tobytes() + b.to(devices[0]).numpy().tobytes())
        assert results[0] == results[1]


def test_a_reshape_is_a_view_just_when_numpy_has_one():
    host, remote = [wp.array(floats(4, 6, 2), device=device) for device in ("cpu", GPU)]
    for key in np.s_[::2], np.s_[:, ::2], np.s_[:, :3], np.s_[::-1, ::-1, ::-1], np.s_[..., :1]:
        for shape in (-1,), (2, -1), (-1, 2), (2, 1, 3, -1), (4, -1):
            try:
                expected = host[key].reshape(shape).numpy()
            except ValueError:
                with pytest.raises(ValueError, match="contiguous"):
                    remote[key].reshape(shape)
            else:
                assert np.array_equal(remote[key].reshape(shape).numpy(), expected)


def test_overlapping_copies_read_before_they_write():
    x = wp.array(floats(600), device=GPU)
    wp.copy(x[1:], x[:-1])
    assert x.numpy().tolist() == [0, *range(599)]


def test_gradients_and_copies_stay_on_the_device():
    x = wp.array(floats(2, 3), device=GPU, requires_grad=True)
    x.grad.assign(floats(2, 3) + 1)
    for twin in wp.clone(x), copy.deepcopy(x), pickle.loads(pickle.dumps(x)), x.to("cpu").to(GPU):
        assert twin.device == twin.grad.device == GPU and twin.ptr != x.ptr
        assert (twin.numpy() + 1 == twin.grad.numpy()).all()
    assert (wp.array(x, wp.float64, device="cpu").numpy() == floats(2, 3)).all()
    assert wp.zeros(0, wp.vec3, GPU).numpy().shape == (0, 3)
    with pytest.raises(ValueError, match="must be on cuda:0"):
        x.grad = wp.zeros((2, 3))


def test_pinned_arrays_are_copied_in_stream_order():
    pinned, back = wp.array(floats(99), pinned=True), wp.zeros(99, pinned=True)
    wp.copy(back, pinned.to(GPU))
    wp.synchronize()
    assert back.pinned and (back.numpy() == floats(99)).all()


@pytest.mark.parametrize("use", [np.asarray, np.sum, memoryview, wp.array.cptr, np.from_dlpack])
def test_the_host_cannot_reach_the_elements(use):
    with pytest.raises((TypeError, RuntimeError, BufferError)):
        use(wp.zeros(4, device=GPU))


def test_an_array_on_the_wrong_device_is_named():
    host, remote = wp.zeros(4), wp.zeros(4, device=GPU)
    for device, x, out in (GPU, host, remote), (GPU, floats(4), remote), ("cpu", remote, host):
        for options in {}, {"record_cmd": True}, {"adjoint": True}:
            with pytest.raises(RuntimeError, match=f"parameter `x`.*launch is on {device}"):
                wp.launch(double, 4, [x, out], device=device, **options)
        with pytest.raises(RuntimeError, match=r"parameter `row\.values`"):
            wp.launch(scaled, 4, [Row(1.0, x), out], device=device)
        rows = wp.array([Row(1.0, x)], device=device)
        with pytest.raises(RuntimeError, match=r"parameter `rows`.*structs hold arrays"):
            wp.launch(first_of_each, 1, [rows, out], device=device)


def test_structs_hold_their_arrays():
    rows = wp.array([Row(2.0, wp.array([k + 1.0], float)).to(GPU) for k in range(20)], device=GPU)
    rows = wp.clone(rows[::-1])
    gc.collect()
    out = wp.zeros(20, device=GPU)
    wp.launch(first_of_each, 20, [rows, out], device=GPU)
    assert out.list() == list(range(40, 0, -2))
    for holder in rows, rows.to("cpu"), wp.array(rows.numpy(), Row):
        assert holder.list()[0].values.device == GPU and holder.list()[0].values.list() == [20]


class Interface:
    def __init__(self, array):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


class Producer:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream):
        return self.array.__dlpack__(stream=stream)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


@pytest.mark.parametrize("export", [Interface, Producer, wp.to_dlpack])
def test_other_libraries_share_the_memory(export):
    x = wp.array(floats(8), device=GPU)
    shared = wp.from_dlpack(export(x[::2]))
    assert (shared.device, shared.ptr, shared.strides) == (GPU, x.ptr, (8,))
    wp.launch(double, 4, [export(x[1::2]), shared], device=GPU)
    del x
    assert shared.list() == [2, 6, 10, 14]


def test_borrowed_memory_is_held_until_its_work_is_done():
    lent, out = Interface(wp.ones(4, device=GPU)), wp.zeros(4, device=GPU)
    wp.launch(double, 4, [lent, out], device=GPU)
    watch = weakref.ref(lent)
    del lent
    assert watch() is not None
    assert out.list() == [2] * 4 and watch() is None


@pytest.mark.standin
def test_a_host_address_in_the_cuda_interface_is_refused():
    lie, memory = Interface(wp.zeros(4, device=GPU)), (ctypes.c_float * 4)()
    lie.__cuda_array_interface__["data"] = ctypes.addressof(memory), False
    with pytest.raises(ValueError, match="on no GPU"):
        wp.from_dlpack(lie)


@pytest.mark.standin
def test_arrays_move_between_gpus():
    x = wp.array(floats(9), device=GPU)[::2].to("cuda:1")
    with pytest.raises(RuntimeError, match="on cuda:1, but the launch is on cuda:0"):
        wp.launch(double, 5, [x, x], device=GPU)
    wp.launch(double, 5, [x, x], device="cuda:1")
    assert x.to(GPU).list() == [0, 4, 8, 12, 16]
    with pytest.raises(ValueError, match='the last is "cuda:1"'):
        wp.get_device("cuda:2")


def test_too_large_an_array_is_a_memory_error():
    with pytest.raises(MemoryError, match="on cuda:0"):
        wp.empty((2**20, 2**20, 2**10), device=GPU)


def test_a_notebook_shows_the_same_elements_as_on_the_cpu():
    numbers = np.arange(900, dtype=np.float32).reshape(30, 30)

    def tables(device):
        x = wp.array(numbers, device=device)
        chosen = x[wp.array([7, 2], dtype=int, device=device)]
        return [each._repr_html_().partition("<table")[2] for each in (x, x[::2], chosen)]

    assert tables(GPU) == tables("cpu") and "899.0" in tables(GPU)[0]
    x = wp.array(numbers, device=GPU)
    with wp.ScopedCapture(GPU):
        assert "<table" not in x._repr_html_()
