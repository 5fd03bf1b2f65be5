import numpy as np
import pytest

import treadle as wp
from support.oracle import LANES, floats, interpret, run, settings
from support.structs import Empty, Material, Model, Particle, Samples, evaluate, particle

COUNT = 19  # Some full groups of lanes, and a part of one.


def particles():
    return wp.array([particle(k) for k in range(COUNT)]).numpy()


def test_a_nested_struct_is_an_argument():
    model = Model(2, Samples(3.0, floats(1, 2)), (10, 20), wp.zeros(2, wp.vec2))
    wp.launch(evaluate, 2, [model])
    assert model.out.list() == [(23, 43), (26, 46)]
    model.shift[0] = model.samples.scale = 0
    wp.launch(evaluate, 2, outputs=iter([model]))
    assert model.out.list() == [(0, 40), (0, 40)]


def test_structs_mix_with_other_arguments():
    @wp.kernel
    def mix(a: Material, nothing: Empty, k: int, b: Particle, out: wp.array[float]):
        out[0] = float(a.density) + float(k) * b.frame[1, 0] + float(b.material.kind)

    out = wp.zeros(1)
    wp.launch(mix, 1, [Material(0.5), Empty(), 100, particle(7)], [out])
    assert out.list() == [207.5]


def test_errors_name_the_member():
    with pytest.raises(TypeError, match="parameter `model`: expected Model"):
        wp.launch(evaluate, 1, [Samples()])
    with pytest.raises(TypeError, match=r"takes 1 argument \(model\)"):
        wp.launch(evaluate, 1, [Model(), 1])
    with pytest.raises(TypeError, match="parameter `model.samples.values`.*float64"):
        wp.launch(evaluate, 1, [Model(samples=Samples(1.0, np.zeros(1)))])
    with pytest.raises(IndexError):
        wp.launch(evaluate, 1, [Model()])


def test_elements_are_read_changed_and_written():
    @wp.func
    def lifted(p: Particle, height: float):
        p.position.z += height
        return p

    @wp.kernel
    def update(before: wp.array[Particle], after: wp.array[Particle]):
        i = wp.tid()
        p = before[COUNT - 1 - i]
        if p.alive:
            after[i] = lifted(p, 100.0)
            after[i].material = Material(wp.float16(0.5), wp.uint8(200))
        after[i].frame[0, 1] = p.position.z

    expected = particles()[::-1].copy()
    heights = expected["position"][:, 2].copy()
    expected["position"][:, 2] += 100
    expected["material"] = (0.5, 200)
    expected[~expected["alive"]] = 0
    expected["frame"][:, 0, 1] = heights
    after = run(update, COUNT, particles(), np.zeros(COUNT, Particle.numpy_dtype()))
    np.testing.assert_array_equal(after, expected)


def test_members_accumulate_exactly():
    @wp.kernel
    def deposit(x: wp.array[float], out: wp.array[Particle]):
        i = wp.tid()
        out[i % 2].position += wp.vec3(x[i // 2], 1.0, 0.0)
        out[0].material.kind += wp.uint8(1)

    out = run(deposit, 6, floats(1e30, 1, -1e30), np.zeros(2, Particle.numpy_dtype()))
    assert out["position"].tolist() == [[1, 3, 0]] * 2 and out["material"]["kind"][0] == 6


def test_a_struct_is_carried_through_a_divergent_loop():
    @wp.kernel
    def count(out: wp.array[Material]):
        total = Material()
        for _ in range(wp.tid()):
            earlier = total
            total.kind += wp.uint8(2)
            total.density = wp.float16(earlier.kind)
        out[wp.tid()] = total

    out = run(count, COUNT, np.zeros(COUNT, Material.numpy_dtype()))
    assert out.tolist() == [(max(2 * k - 2, 0), 2 * k) for k in range(COUNT)]


def test_a_global_instance_is_a_constant():
    steel = Material(7.75, 3)

    @wp.kernel
    def weigh(out: wp.array[float]):
        out[0] = float(steel.density) * float(steel.kind)

    assert run(weigh, 1, floats(0)).tolist() == [23.25]


@pytest.mark.parametrize("lanes", ["interpreter", *LANES])
def test_each_element_has_its_own_array(lanes):
    @wp.kernel
    def total(rows: wp.array[Samples], out: wp.array[float]):
        row = rows[wp.tid()]
        result = float(0.0)
        for k in range(row.values.shape[0]):
            result += row.scale * row.values[k]
            row.values[k] = -1.0
        out[wp.tid()] = result

    rows = wp.array([Samples(float(k), wp.ones(k) if k else None) for k in range(COUNT)])
    out = wp.zeros(COUNT)
    if lanes == "interpreter":
        interpret(total, COUNT, [rows, out])
    else:
        with settings(lanes=lanes):
            wp.launch(total, COUNT, [rows, out])
    assert out.list() == [k * k for k in range(COUNT)]
    assert rows.list()[3].values.list() == [-1, -1, -1]


def test_types_of_one_name_do_not_share_code():
    def read_second(first):
        @wp.struct
        class Pair:
            a: first
            b: wp.int8

        @wp.kernel
        def read(pairs: wp.array[Pair], out: wp.array[int]):
            out[0] = int(pairs[1].b)

        return run(read, 1, wp.full(2, Pair(1, 2)).numpy(), np.zeros(1, np.int32))[0]

    assert read_second(wp.int8) == read_second(wp.int64) == 2


def test_a_misspelt_member_is_a_compile_error():
    @wp.kernel
    def misspelt(p: Particle, out: wp.array[wp.vec3]):
        out[0] = p.postion

    with pytest.raises(wp.CompileError, match="(?s)postion.*position"):
        wp.launch(misspelt, 1, [Particle(), None])
