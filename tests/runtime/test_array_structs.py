import ctypes
import gc
import pickle
import weakref

import numpy as np
import pytest

import treadle as wp
from support.structs import Empty, Material, Model, Particle, Samples, particle


def particles(count):
    return wp.array([particle(k) for k in range(count)], dtype=Particle)


def kinds(array):
    return array.numpy()["material"]["kind"].tolist()


def test_instances_go_in_and_come_back():
    array = particles(3)
    assert array.numpy().dtype == Particle.numpy_dtype()
    assert array.numpy()["position"].tolist() == [[0, 1, 2], [1, 2, 3], [2, 3, 4]]
    assert repr(array.list()) == repr([particle(k) for k in range(3)])


def test_nested_lists_give_axes_and_the_type():
    array = wp.array([[particle(0), particle(1)], [particle(2), particle(3)]])
    assert array.dtype is Particle and kinds(array.transpose()) == [[0, 2], [1, 3]]
    assert kinds(wp.array(array)) == kinds(array)
    assert wp.array([], dtype=Particle).shape == (0,)


def test_structured_data_is_copied_shared_or_repacked():
    data = np.array([(0.5, 1), (1.5, 2)], Material.numpy_dtype())
    copied, shared = wp.array(data, dtype=Material), wp.array(data, dtype=Material, copy=False)
    at_address = wp.array(ptr=shared.ptr, shape=2, dtype=Material)
    data["kind"] = 9
    assert [each.list()[0].kind for each in (copied, shared, at_address)] == [1, 9, 9]
    packed = data.astype([("density", "f2"), ("kind", "u1")])
    assert wp.from_numpy(packed, dtype=Material).list()[1].density == 1.5


@pytest.mark.parametrize(
    "data",
    [
        [1.0],
        [Samples()],
        np.zeros(2),
        np.zeros(2, [("kind", "f2"), ("density", "u1")]),
        np.zeros(2, [("density", "f2"), ("kind", "i4")]),
        wp.zeros(2),
    ],
)
def test_other_data_is_refused(data):
    with pytest.raises(TypeError, match="`data`.*Material"):
        wp.array(data, dtype=Material)


def test_fills_and_copies():
    array = wp.full(6, particle(7))
    array[::2].fill_(particle(1))
    array[1:2].zero_()
    wp.copy(array, particles(4), dest_offset=4, src_offset=2)
    assert kinds(array) == kinds(wp.clone(array)) == [1, 0, 1, 7, 2, 3]
    array.assign([particle(5)])
    assert kinds(array[::-1].contiguous()) == [3, 2, 7, 1, 0, 5]
    assert kinds(pickle.loads(pickle.dumps(array))) == kinds(array)
    array.fill_(0)
    assert array.numpy().tobytes() == wp.zeros(6, Particle).numpy().tobytes()
    assert len(wp.array([Empty(), Empty()]).list()) == 2


def test_wrong_fills_and_copies_are_refused():
    with pytest.raises(TypeError, match="instances of Particle"):
        wp.ones(2, Particle)
    with pytest.raises(ValueError, match="one Particle"):
        particles(2).fill_([particle(0), particle(1)])
    with pytest.raises(TypeError, match="Material.*float32"):
        wp.copy(wp.zeros(2), wp.zeros(2, Material))
    with pytest.raises(TypeError, match="hold addresses"):
        pickle.dumps(wp.zeros(1, Model))


@wp.kernel
def store(item: Samples, out: wp.array[Samples]):
    out[0] = item


@wp.kernel
def move(source: wp.array[Samples], out: wp.array[Samples]):
    out[0] = source[0]


def _written(write):
    def make(item):
        out = wp.zeros(1, Samples)
        write(out[:], item)
        return out

    return make


STORES = {
    "list": lambda item: wp.array([item]),
    "full": lambda item: wp.full(1, item),
    "clone": lambda item: wp.clone(wp.full(1, item)),
    "numpy": lambda item: wp.array(wp.full(1, item).numpy(), dtype=Samples),
    "read back": lambda item: wp.array(wp.full(1, item).list()),
    "assign": _written(lambda out, item: out.assign([item])),
    "copy": _written(lambda out, item: wp.copy(out, wp.full(1, item))),
    "kernel": _written(lambda out, item: wp.launch(store, 1, [item, out])),
    "kernel copy": _written(lambda out, item: wp.launch(move, 1, [wp.full(1, item), out])),
}


@pytest.mark.parametrize("make", STORES.values(), ids=STORES)
def test_stored_arrays_live_as_long_as_their_holder(make):
    data = np.arange(4, dtype=np.float32)
    alive, holder = weakref.ref(data), make(Samples(1.0, data[::-2]))
    del data
    gc.collect(0)
    assert alive() is not None
    assert holder.list()[0].values.list() == [3, 1]
    del holder
    gc.collect()
    assert alive() is None


def test_overwritten_arrays_are_let_go():
    holder, references = wp.zeros(2, Samples), []
    for k in range(100):
        data = np.full(4, k, np.float32)
        references.append(weakref.ref(data))
        holder[min(k, 1) :].fill_(Samples(1.0, data))
    gc.collect()
    assert references[0]() is not None
    assert sum(reference() is not None for reference in references) < 20
    assert [item.values.list()[0] for item in holder.list()] == [0, 99]


def test_ctypes_sees_the_fields():
    pointer = particles(3).cptr()
    assert pointer[2].material.kind == 2 and pointer[2].position == (2, 3, 4)
    assert wp.full(2, Model(out=wp.zeros(5, wp.vec2))).cptr()[1].out.shape[0] == 5
    for each in Empty, Material, Model, Particle:
        assert ctypes.sizeof(wp.types.type_ctype(each)) == wp.types.type_size_in_bytes(each)
