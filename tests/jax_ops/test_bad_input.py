"""Each mistake is an error that names the parameter and the remedy."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp
from support.jax_kernels import (
    Floats,
    add,
    eagerly_and_jitted,
    fails_while_running,
    lookup,
    row_sum,
    scale,
    step,
    total,
)

X = np.ones(4, np.float32)


@pytest.mark.parametrize(
    ("kernel", "options", "error", "pattern"),
    [
        (len, {}, TypeError, "decorated with @kernel"),
        (add, {"num_outputs": 0}, ValueError, "`num_outputs` is 0.*at least one result"),
        (add, {"num_outputs": 4}, ValueError, "`num_outputs` is 4.*3 parameters"),
        (add, {"num_outputs": 1.0}, TypeError, "`num_outputs` must be an integer"),
        (add, {"in_out_argnames": ["a", "b"]}, ValueError, "counts the in-out.*at least 2"),
        (add, {"in_out_argnames": ["uot"]}, ValueError, "'uot'.*did you mean `out`"),
        (add, {"in_out_argnames": ["a", "a"]}, ValueError, "'a' twice"),
        (add, {"in_out_argnames": 3}, TypeError, "`in_out_argnames` must list names"),
        (add, {"in_out_argnames": ["out"], "num_outputs": 2}, ValueError, "`out`: in-out.*before"),
        (scale, {"num_outputs": 2}, TypeError, "`factor`: only an array.*`num_outputs`"),
        (scale, {"num_outputs": 2}, TypeError, "updates in `in_out_argnames`"),
        (scale, {"in_out_argnames": ["factor"]}, TypeError, "`factor`: only an array"),
        (add, {"vmap_method": "parallel"}, ValueError, "`vmap_method` must be one of"),
        (add, {"module_preload_mode": 7}, ValueError, "`module_preload_mode` must be"),
        (add, {"block_dim": 0}, ValueError, "`block_dim` must be a positive integer"),
    ],
)
def test_options_that_do_not_fit_the_kernel(kernel, options, error, pattern):
    with pytest.raises(error, match=pattern):
        wp.jax_kernel(kernel, **options)


@pytest.mark.parametrize(
    ("options", "error", "pattern"),
    [
        ({"launch_dims": -1}, ValueError, r"`launch_dims` is \(-1,\)"),
        ({"launch_dims": 2**31}, ValueError, "an axis has 0 to 2147483647 elements"),
        ({"launch_dims": (1,) * 5}, ValueError, "`launch_dims` is .* at most 4 axes"),
        ({"launch_dims": 2.0}, TypeError, "`launch_dims` must be an integer, or a tuple"),
        ({"output_dims": (2, 2)}, ValueError, r"`out`: `output_dims` gives \(2, 2\).*1-D shape"),
        ({"output_dims": {"outt": 2}}, ValueError, "'outt'.*did you mean `out`"),
        ({"output_dims": {"a": 2}}, ValueError, "'a', which is no output; its outputs are `out`"),
        ({"output_dims": "4"}, TypeError, "`output_dims` must be an integer"),
        ({"vmap_method": "parallel"}, ValueError, "`vmap_method` must be one of"),
    ],
)
def test_bad_options_at_wrapping_and_at_the_call(options, error, pattern):
    with pytest.raises(error, match=pattern):
        wp.jax_kernel(add, **options)
    with pytest.raises(error, match=pattern):
        wp.jax_kernel(add)(X, X, **options)


@pytest.mark.parametrize(
    ("args", "kwargs", "pattern"),
    [
        ([X], {}, r"takes 2 arguments \(`x`, `factor`\) from JAX, but got no `factor`"),
        ([X, 1.0, X], {}, r"but got 3; pure outputs \(`out`\) are returned.*`in_out_argnames`"),
        ([X, 1.0], {"out": X}, r"but got `out`; pure outputs \(`out`\) are returned"),
        ([X], {"facter": 1.0}, "but got `facter`; did you mean `factor`"),
        ([X, 1.0], {"launch_dim": 1}, "did you mean `launch_dims`"),
        ([X, 1.0], {"x": X}, "`x` both by position and by name"),
        ([X.astype(np.int32), 1.0], {}, r"`x`: expected dtype float32, but got int32.*\.astype"),
        ([X.astype(jnp.bfloat16), 1.0], {}, "`x`: expected dtype float32, but got bfloat16"),
        ([X.reshape(2, 2), 1.0], {}, r"`x`: .* 1-D JAX array.*got shape \(2, 2\).*`jax.vmap`"),
        ([X[0], 1.0], {}, r"`x`: .*got shape \(\); reshape it"),
        ([[1.0], 1.0], {}, r"`x`: expected an array.*\[.*\]; pass a JAX or NumPy array"),
        ([X, X], {}, r"`factor`: expected float32, but got .* array of shape \(4,\)"),
        ([X, None], {}, "`factor`: expected float32, but got None"),
    ],
)
@eagerly_and_jitted
def test_bad_arguments(run, args, kwargs, pattern):
    with pytest.raises(TypeError, match=f"kernel `scale`.*{pattern}"):
        run(wp.jax_kernel(scale))(*args, **kwargs)


def test_a_random_key_is_no_array_of_numbers():
    with pytest.raises(TypeError, match="`x`: expected dtype float32, but got key"):
        wp.jax_kernel(scale)(jax.random.split(jax.random.key(0)), 1.0)


def test_wrong_component_axes():
    @wp.kernel
    def first(points: wp.array(dtype=wp.vec3), out: Floats):
        out[0] = points[0].x

    with pytest.raises(TypeError, match=r"`points`: .*shape \(i, 3\), but got shape \(3, 4\)"):
        wp.jax_kernel(first)(jnp.ones((3, 4)))


def test_a_write_to_an_input_that_is_not_in_out():
    with pytest.raises(TypeError, match="`state`: the kernel writes.*'state' to `in_out_argnames`"):
        wp.jax_kernel(step)(X, 1.0)


def test_an_absent_in_out_argument():
    with pytest.raises(TypeError, match="`out`: an in-out argument cannot be None"):
        wp.jax_kernel(total, in_out_argnames=["out"])(X, None)


def test_shapes_that_cannot_be_inferred():
    with pytest.raises(ValueError, match="`sums`: neither the launch.*`output_dims`"):
        wp.jax_kernel(row_sum)(jnp.ones((2, 3)))
    with pytest.raises(ValueError, match="no input array.*give `launch_dims`"):
        wp.jax_kernel(scale)(None, 1.0)


def test_output_dims_cannot_reshape_an_in_out_argument():
    with pytest.raises(ValueError, match=r"`out`: `output_dims` gives \(1,\).*keeps its shape"):
        wp.jax_kernel(total, in_out_argnames=["out"], output_dims={"out": 1})(X, X)


def test_traced_dims():
    with pytest.raises(TypeError, match="`launch_dims` is traced.*`functools.partial`"):
        jax.jit(wp.jax_kernel(add))(X, X, launch_dims=4)


@eagerly_and_jitted
def test_a_mistake_in_the_kernel_is_a_compile_error_at_every_call(run):
    @wp.kernel
    def misspelt(values: Floats, out: Floats):
        out[0] = valeus[0]  # noqa: F821

    function = run(wp.jax_kernel(misspelt))
    for _ in range(2):
        with pytest.raises(wp.CompileError, match=r"(?s)test_bad_input.py:\d+:\d+.*`values`"):
            function(X)


@eagerly_and_jitted
def test_a_bad_index_has_the_text_of_a_direct_launch_and_the_next_call_works(run):
    table, bad, good = X * 2, np.int32([0, 1, 17, 2]), np.int32([0, 1, 3, 2])
    with pytest.raises(IndexError) as direct:
        wp.launch(lookup, 4, [table, bad, wp.zeros(4)])
    text = str(direct.value)
    for fact in "lookup", "jax_kernels.py:", "thread 2", "table", "17", "(4,)":
        assert fact in text

    function = run(wp.jax_kernel(lookup))
    for _ in range(2):
        with fails_while_running(re.escape(f"IndexError: {text}")):
            jax.block_until_ready(function(table, bad))
        assert function(table, good)[0].tolist() == [2] * 4


def test_an_index_into_the_next_member_of_a_batch_is_a_bad_index():
    indices = np.zeros((3, 4), np.int32)
    indices[1, 2] = 4
    with fails_while_running(r"(?s)(?=.*thread 2 of batch member 1)(?=.*shape \(4,\))"):
        jax.block_until_ready(jax.jit(jax.vmap(wp.jax_kernel(lookup)))(np.stack([X] * 3), indices))


def test_a_failure_inside_a_loop_reaches_the_caller():
    def body(k, x):
        return wp.jax_kernel(lookup)(x, jnp.full(4, k))[0]

    with fails_while_running("IndexError"):
        jax.jit(lambda x: jax.lax.fori_loop(0, 9, body, x))(X).block_until_ready()


@pytest.mark.parametrize("platforms", [("rocm",), ("tpu",), ("cpu", "rocm")], ids=str)
def test_other_platforms_are_refused_by_name(platforms):
    traced = jax.jit(wp.jax_kernel(add)).trace(X, X)
    with pytest.raises(NotImplementedError, match=f"`add` runs only on the CPU.* {platforms[-1]};"):
        traced.lower(lowering_platforms=platforms)


@pytest.mark.parametrize("transform", [jax.jit, jax.grad, lambda f: lambda x: jax.vmap(f)(x[None])])
@pytest.mark.parametrize(
    "use",
    [
        lambda x: wp.launch(scale, 4, [x, 2.0, wp.zeros(4)]),
        lambda x: wp.launch(scale, 4, [X, x[0], wp.zeros(4)]),
        lambda x: wp.array(x),
        lambda x: wp.from_jax(x),
        lambda x: wp.vec2(x[0], x[1]),
    ],
)
def test_a_tracer_outside_a_wrapper_is_refused_and_does_not_lose_its_derivative(transform, use):
    with pytest.raises(TypeError, match="traced JAX value.*`jax_kernel`.*`jax_callable`"):
        transform(use)(jnp.ones(4))


def test_the_list_of_results_is_not_an_array():
    scaled = wp.jax_kernel(scale)
    for use in lambda y: scaled(y, 2.0), lambda y: wp.launch(scale, 4, [y, 2.0, wp.zeros(4)]):
        with pytest.raises(TypeError, match=re.escape("unpack it: `(y,) = f(…)`")):
            use(scaled(X, 2.0))


def test_jax_functions_and_global_arrays_in_a_kernel():
    table = jnp.ones(4)

    @wp.kernel
    def calls(out: Floats):
        out[0] = jnp.arctan2(out[0], 1.0)

    @wp.kernel
    def indexes(out: Floats):
        out[0] = table[wp.tid()]

    for kernel, hint in (calls, "use `wp.atan2(...)`"), (indexes, "pass it as an argument"):
        with pytest.raises(wp.CompileError, match=re.escape(hint)):
            wp.launch(kernel, 1, [wp.zeros(1)])


def test_habits_from_launch_and_from_jax():
    with pytest.raises(TypeError, match="did you mean `launch_dims`"):
        wp.jax_kernel(scale)(X, 2.0, dim=4)
    with pytest.raises(TypeError, match="`factor`: .*random key.*jax.random.randint"):
        wp.jax_kernel(scale)(X, jax.random.key(0))
    with pytest.raises(ValueError, match="read-only; JAX's never change, so use `jax_kernel`"):
        wp.launch(scale, 4, [X, 2.0, jnp.zeros(4)])
