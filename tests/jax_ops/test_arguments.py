"""The values that a call accepts, and the types that they take."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp
from support.jax_kernels import (
    Floats,
    add,
    assert_same,
    eagerly_and_jitted,
    fails_while_running,
    numbers,
    scale,
)

NAMES = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64".split()


def echo(dtype):
    """A function that passes one value through a kernel."""

    @wp.kernel
    def store(value: dtype, out: wp.array(dtype=dtype)):
        out[wp.tid()] = value

    function = wp.jax_kernel(store, launch_dims=1)
    return lambda value: function(value)[0][0]


def copier(dtype):
    @wp.kernel
    def copy(values: wp.array(dtype=dtype), out: wp.array(dtype=dtype)):
        i = wp.tid()
        out[i] = values[i]

    return wp.jax_kernel(copy)


def extremes(name):
    if name == "bool":
        return np.array([False, True])
    if name.startswith("float"):
        info = np.finfo(name)
        return np.array([info.min, info.smallest_subnormal, info.max], name)
    return np.array([np.iinfo(name).min, np.iinfo(name).max], name)


@pytest.mark.parametrize("name", NAMES)
def test_every_scalar_type_passes_unchanged_in_arrays_and_by_value(name):
    dtype, values = getattr(wp, name), extremes(name)
    with jax.enable_x64(True):
        assert_same(jax.jit(copier(dtype))(values)[0], values)
        function = echo(dtype)
        for value in values:
            for spelling in value.item(), value, dtype(value), jnp.array(value):
                assert_same(function(spelling), value)


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize(
    ("name", "number"),
    [("float32", 0.1), ("float32", 3), ("float16", 0.1), ("int32", -7), ("uint8", 255)]
    + [("uint32", 42), ("bool", True), ("bool", 2)],
)
@eagerly_and_jitted
def test_a_python_number_takes_the_parameter_s_type(run, name, number, x64):
    with jax.enable_x64(x64):
        assert_same(run(echo(getattr(wp, name)))(number), np.array(number, name))


@eagerly_and_jitted
def test_python_numbers_keep_their_precision_in_64_bit_parameters(run):
    with jax.enable_x64(True):
        assert run(echo(wp.float64))(0.1).item() == 0.1
        assert run(echo(wp.int64))(2**40 + 5).item() == 2**40 + 5


@pytest.mark.parametrize("name", ["float64", "int64", "uint64"])
def test_64_bit_parameters_need_x64_except_single_integers(name):
    dtype, pattern = getattr(wp, name), f"parameter `{{}}`: JAX has no {name}.*jax_enable_x64"

    @wp.kernel
    def widen(x: Floats, out: wp.array(dtype=dtype)):
        out[0] = dtype(x[0])

    with jax.enable_x64(True):
        assert wp.jax_kernel(widen)(np.ones(1, np.float32))[0].dtype == name
    with pytest.raises(TypeError, match=pattern.format("out")):
        wp.jax_kernel(widen)(np.ones(1, np.float32))
    with pytest.raises(TypeError, match=pattern.format("(values|out)")):
        copier(dtype)(np.ones(1, name))

    @wp.kernel
    def shrink(value: dtype, out: Floats):
        out[0] = float(value)

    if name == "float64":
        with pytest.raises(TypeError, match=pattern.format("value")):
            wp.jax_kernel(shrink, launch_dims=1)(1)
    else:
        assert wp.jax_kernel(shrink, launch_dims=1)(2**40)[0].tolist() == [2**40]


@pytest.mark.parametrize(("name", "number"), [("int32", 2**40 + 5), ("uint8", 256), ("uint32", -1)])
def test_an_integer_that_does_not_fit_is_an_error_even_if_traced(name, number):
    function = echo(getattr(wp, name))
    with pytest.raises(OverflowError, match=f"parameter `value`: {number} does not fit in {name}"):
        function(number)
    with jax.enable_x64(True), fails_while_running(f"parameter `value`: .* not fit in {name}"):
        jax.jit(function)(number).block_until_ready()


@eagerly_and_jitted
def test_a_float_never_becomes_an_integer(run):
    with pytest.raises(TypeError, match="parameter `value`: expected.* int32.*convert it"):
        run(echo(wp.int32))(2.0)


def test_a_loop_counter_can_be_passed_by_value():
    function = echo(wp.int32)
    for x64 in False, True:
        with jax.enable_x64(x64):
            assert jax.lax.fori_loop(0, 5, lambda i, s: s + function(i), jnp.int32(0)) == 10


def test_weakly_typed_arrays_take_the_parameter_s_type_and_results_are_strong():
    for name, fill in ("float16", 1.5), ("float32", 1.5), ("float32", 2), ("int8", -3):
        (out,) = copier(getattr(wp, name))(jnp.full(3, fill))
        assert_same(out, np.full(3, fill, name))
        assert not out.weak_type


@eagerly_and_jitted
def test_numpy_arrays_are_taken_as_jax_takes_them(run):
    function = run(wp.jax_kernel(add))
    strided = numbers(8)[::-2]
    assert_same(function(strided, np.ones(4))[0], strided + 1)
    with jax.enable_x64(True), pytest.raises(TypeError, match="`b`: expected dtype float32"):
        function(strided, np.ones(4))


def test_a_numpy_integer_array_that_does_not_fit_is_an_error():
    assert copier(wp.int32)(np.arange(3))[0].tolist() == [0, 1, 2]
    with pytest.raises(OverflowError, match="parameter `values`: 4294967296 does not fit"):
        copier(wp.int32)(np.array([1, 2**32]))


def test_a_treadle_array_is_an_input_like_a_numpy_array():
    x = wp.array([1.0, 2.0], dtype=float)
    assert wp.jax_kernel(scale)(x, np.sqrt(4.0))[0].tolist() == [2, 4]


@pytest.mark.parametrize(
    "value",
    [wp.vec3(1, 2, 3), (1, 2.0, 3), [1, wp.float32(2), np.float64(3)], np.arange(1, 4)],
    ids=["vec3", "tuple", "list", "numpy"],
)
def test_a_vector_by_value_has_many_spellings(value):
    assert_same(echo(wp.vec3)(value), np.float32([1, 2, 3]))


def test_a_matrix_by_value_is_given_in_rows():
    function, expected = echo(wp.mat22), np.float32([[1, 2], [3, 4]])
    rows = [wp.vec2(1, 2), jnp.array([3.0, 4.0])]
    for value in wp.mat22(1, 2, 3, 4), [[1, 2], [3, 4]], rows, jnp.array(expected):
        assert_same(function(value), expected)


def test_a_vector_by_value_may_mix_traced_and_constant_components():
    function = echo(wp.vec3)
    out = jax.jit(jax.vmap(lambda z: function([0, 1, z])))(jnp.array([5.0, 6.0]))
    assert out.tolist() == [[0, 1, 5], [0, 1, 6]]


def test_other_values_are_no_vector():
    function = echo(wp.vec3)
    for value in 1.0, (1, 2), np.ones((3, 1)), wp.vec4(), "xyz", None, jnp.ones(4), [jnp.ones(())]:
        with pytest.raises(TypeError, match="parameter `value`: expected vec3f, but got .*; pass"):
            function(value)


@eagerly_and_jitted
def test_arguments_can_be_named(run):
    assert run(wp.jax_kernel(scale))(factor=2.0, x=jnp.ones(2))[0].tolist() == [2, 2]


@eagerly_and_jitted
def test_none_is_an_absent_array(run):
    @wp.kernel
    def weigh(weights: Floats, x: Floats, out: Floats):
        i = wp.tid()
        out[i] = x[i]
        if weights:
            out[i] = x[i] * weights[i]

    function, x = run(wp.jax_kernel(weigh)), jnp.array([1.0, 2.0])
    assert function(None, x)[0].tolist() == [1, 2]
    assert function(x, x)[0].tolist() == [1, 4]


def test_jax_copies_our_arrays_and_vectors():
    ours = wp.ones(3, dtype=wp.vec2)
    theirs = jnp.asarray(ours)
    ours.zero_()
    assert theirs.dtype == np.float32 and theirs.tolist() == [[1, 1]] * 3
    assert jnp.array(wp.mat22(1, 2, 3, 4)).tolist() == [[1, 2], [3, 4]]
