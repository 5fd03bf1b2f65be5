import subprocess
import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp
from support.structs import Material, Model, Samples, evaluate


@wp.kernel
def scaled(samples: Samples, out: wp.array[float]):
    out[wp.tid()] = samples.scale * samples.values[wp.tid()]


@wp.kernel
def times(factor: Any, x: wp.array[Any], out: wp.array[Any]):
    out[wp.tid()] = factor * x[wp.tid()]


eager_and_jitted = pytest.mark.parametrize("mode", [lambda f: f, jax.jit], ids=["eager", "jit"])


def model():
    return Model(2, Samples(3.0, jnp.array([1.0, 2.0])), (10, 20), wp.zeros(2, wp.vec2))


def test_leaves_have_the_types_of_the_fields():
    pairs = jax.tree.leaves_with_path(Material(0.5, 200))
    found = [(jax.tree_util.keystr(path), leaf.dtype) for path, leaf in pairs]
    assert found == [(".density", np.float16), (".kind", np.uint8)]


@eager_and_jitted
def test_a_struct_is_an_input(mode):
    (out,) = mode(wp.jax_kernel(scaled))(samples=Samples(2.0, jnp.arange(3.0)))
    assert out.tolist() == [0, 2, 4]


def test_fields_take_tracers():
    def f(scale, values):
        return wp.jax_kernel(scaled, output_dims={"out": [3]})(Samples(scale, values))[0]

    out = jax.jit(jax.vmap(f, (0, None)))(jnp.array([1.0, 10.0]), jnp.ones(2))
    assert out.tolist() == [[1, 1, 0], [10, 10, 0]]


def test_vmap_takes_axes_for_each_field():
    batch = Samples(jnp.array([1.0, 10.0]), jnp.array([[1.0, 2.0], [3.0, 4.0]]))
    assert jax.vmap(wp.jax_kernel(scaled))(batch)[0].tolist() == [[1, 2], [30, 40]]
    axes = jax.tree.map(lambda _: 1, batch)
    axes.scale, batch.scale = None, 2.0
    assert jax.vmap(wp.jax_kernel(scaled), (axes,))(batch)[0].tolist() == [[2, 6], [4, 8]]


@eager_and_jitted
def test_an_in_out_struct_comes_back_changed(mode):
    before = model()
    (after,) = mode(wp.jax_kernel(evaluate, in_out_argnames=["model"]))(before)
    assert type(after) is Model and after.out.tolist() == [[23, 43], [26, 46]]
    assert after.steps == 2 and after.samples.values.tolist() == [1, 2]
    assert not before.out.numpy().any()
    after.out = before.out
    wp.launch(evaluate, 2, [after])
    assert before.out.list() == [(23, 43), (26, 46)]


@eager_and_jitted
def test_one_member_can_be_in_out(mode):
    (out,) = mode(wp.jax_kernel(evaluate, in_out_argnames=["model.out"]))(model())
    assert out.tolist() == [[23, 43], [26, 46]]


def test_a_struct_is_the_carry_of_a_scan():
    @wp.kernel
    def grow(samples: Samples, before: wp.array[float]):
        before[wp.tid()] = samples.values[wp.tid()]
        samples.values[wp.tid()] *= samples.scale

    step = wp.jax_kernel(grow, 2, in_out_argnames=["samples"])
    last, history = jax.lax.scan(lambda s, _: tuple(step(s)), Samples(2, jnp.ones(1)), length=3)
    assert last.values.tolist() == [8] and history.tolist() == [[1], [2], [4]]


def test_an_in_out_struct_may_stay_as_it_is():
    @wp.kernel
    def check(samples: Samples):
        assert samples.scale > 0.0

    step = wp.jax_kernel(check, in_out_argnames=["samples"], launch_dims=1, has_side_effect=True)
    assert jax.jit(step)(Samples(2.0))[0].scale == 2


def test_mistakes_name_the_member():
    @wp.kernel
    def stored(items: wp.array[Material], out: wp.array[float]):
        pass

    with pytest.raises(TypeError, match="`items`: JAX has no arrays of structs"):
        wp.jax_kernel(stored)
    with pytest.raises(TypeError, match="`model`: a struct cannot be a pure output"):
        wp.jax_kernel(evaluate)
    with pytest.raises(ValueError, match="both 'model' and 'model.out'"):
        wp.jax_kernel(evaluate, 2, in_out_argnames=["model", "model.out"])
    with pytest.raises(TypeError, match="`model.out`: the kernel writes to this input"):
        wp.jax_kernel(evaluate, in_out_argnames=["model.samples.values"])(model())
    with pytest.raises(TypeError, match="`samples.values`: expected dtype float32"):
        wp.jax_kernel(scaled)(Samples(1.0, jnp.arange(3)))
    with pytest.raises(TypeError, match="`samples`: expected Samples"):
        wp.jax_kernel(scaled)({"scale": 1.0})


def test_a_struct_may_be_defined_before_jax_is_imported():
    script = """if True:
        import sys, treadle as wp
        Pair = wp.struct(type("Pair", (), {"__annotations__": {"a": int, "b": wp.vec2}}))
        assert "jax" not in sys.modules
        import jax
        assert len(jax.tree.leaves(Pair())) == 2
    """
    subprocess.run([sys.executable, "-c", script], check=True)


@eager_and_jitted
@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize(
    "factor, x",
    [
        (2, np.arange(3, dtype=np.int32)),
        (0.5, np.ones((2, 3), np.float32)),
        (np.float16(3), np.ones((1, 2, 2), np.float16)),
    ],
)
def test_a_generic_kernel_takes_its_types_from_each_call(mode, x64, factor, x):
    with jax.enable_x64(x64):
        (out,) = mode(wp.jax_kernel(times))(factor, x)
    assert out.dtype == x.dtype and out.tolist() == (factor * x).tolist()


def test_batch_axes_are_not_components():
    (out,) = jax.vmap(wp.jax_kernel(times))(jnp.array([1.0, 2.0]), jnp.ones((2, 3)))
    assert out.tolist() == [[1, 1, 1], [2, 2, 2]]


def test_an_output_that_no_input_types_needs_an_overload():
    @wp.kernel
    def count(out: wp.array[Any]):
        out[wp.tid()] = out.dtype(wp.tid())

    with pytest.raises(TypeError, match="`out`: no input says.*overload"):
        wp.jax_kernel(count, launch_dims=2)()
    (out,) = wp.jax_kernel(wp.overload(count, [wp.array[wp.int8]]), launch_dims=2)()
    assert out.dtype == np.int8 and out.tolist() == [0, 1]


def test_a_kernel_that_prints_runs_though_its_result_is_unused(capfd):
    @wp.kernel
    def report(x: wp.array[int], out: wp.array[int]):
        wp.printf("saw %d\n", x[0])

    jax.jit(lambda x: wp.jax_kernel(report)(x) and x)(jnp.array([7])).block_until_ready()
    jax.effects_barrier()
    assert capfd.readouterr().out == "saw 7\n"


@wp.struct
class Wide:
    signed: wp.int64
    unsigned: wp.uint64


@wp.kernel
def halves(wide: Wide, out: wp.array[int]):
    out[0], out[1] = int(wide.signed), int(wide.signed >> wp.int64(32))
    out[2], out[3] = int(wide.unsigned), int(wide.unsigned >> wp.uint64(32))


def test_single_64_bit_integers_need_no_x64():
    f = wp.jax_kernel(halves, launch_dims=1, output_dims=4)
    assert f(Wide(5 << 32 | 1, 7 << 32 | 2))[0].tolist() == [1, 5, 2, 7]
    assert jax.jit(f)(Wide(-3, 2**32 - 1))[0].tolist() == [-3, -1, -1, 0]
    batch = Wide(jnp.array([-1, 1]), jnp.array([2, 3]))
    assert jax.vmap(f)(batch)[0].tolist() == [[-1, -1, 2, 0], [1, 0, 3, 0]]
    with pytest.raises(OverflowError):
        jax.jit(f)(Wide(2**40))
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="`wide.unsigned`.*not fit"):
        f(Wide(0, jnp.int32(-1)))[0].block_until_ready()
