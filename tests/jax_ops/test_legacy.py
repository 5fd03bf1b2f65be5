"""The legacy wrapper works before JAX 0.8, and each wrapper says when it needs another JAX.

`make test-versions` runs this file on the old versions, so it uses only what they all have.
"""

import importlib
import os
import subprocess
import sys
import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp
from treadle.jax_experimental.custom_call import jax_kernel

VERSION = jax.__version_info__
old_jax = pytest.mark.skipif(VERSION >= (0, 8), reason="needs a JAX before 0.8")
eagerly_and_jitted = pytest.mark.parametrize("run", [lambda f: f, jax.jit], ids=["eager", "jit"])

Floats = wp.array(dtype=float)
X = np.arange(37, dtype=np.float32)


def wrap(kernel, launch_dims=None):
    return jax_kernel(kernel, launch_dims, quiet=True)


def assert_same(actual, expected):
    np.testing.assert_array_equal(np.asarray(actual), expected, strict=True)


@wp.kernel
def sum_and_product(a: Floats, b: Floats, total: Floats, product: Floats):
    i = wp.tid()
    total[i] = a[i] + b[i]
    product[i] = a[i] * b[i]


@wp.kernel
def lookup(indices: wp.array(dtype=int), table: Floats, out: Floats):
    i = wp.tid()
    out[i] = table[indices[i]]


@wp.kernel
def transform(
    matrices: wp.array2d(dtype=wp.mat22),
    vectors: wp.array(dtype=wp.vec2),
    out: wp.array2d(dtype=wp.vec2),
):
    i, j = wp.tid()
    out[i, j] = matrices[i, j] * vectors[j]


@wp.kernel
def fold(x: Floats, out: Floats):
    i = wp.tid()
    wp.atomic_add(out, i % 2, x[i])


@wp.kernel
def count(out: wp.array2d(dtype=int)):
    i, j = wp.tid()
    out[i, j] = 10 * i + j


@wp.kernel
def scale(x: Floats, factor: float, out: Floats):
    out[wp.tid()] = factor * x[wp.tid()]


@wp.kernel
def widen(x: Floats, out: wp.array(dtype=wp.float64)):
    out[wp.tid()] = wp.float64(x[wp.tid()])


@wp.kernel
def copy_any(x: wp.array(dtype=Any), out: wp.array(dtype=Any)):
    out[wp.tid()] = x[wp.tid()]


@pytest.mark.skipif(VERSION < (0, 8), reason="needs JAX 0.8 or later")
def test_on_new_jax_the_legacy_wrapper_points_to_the_new_one():
    with pytest.raises(RuntimeError, match=r"0\.4\.25 to 0\.7.*use `treadle\.jax_kernel`"):
        wrap(fold)


@old_jax
def test_on_old_jax_the_new_wrapper_says_which_it_needs():
    with pytest.raises(ImportError, match=rf"JAX 0\.8 or later, but {jax.__version__}.*custom_c"):
        wp.jax_kernel(fold)


def test_nothing_else_imports_the_legacy_module():
    script = "import sys, treadle.jax_experimental.ffi; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "treadle.jax_experimental" in modules and jax_kernel.__module__ not in modules


@old_jax
@pytest.mark.parametrize("quiet", [False, True])
def test_it_warns_from_jax_0_5_unless_quiet(quiet):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        jax_kernel(fold, quiet=quiet)
    expected = [(DeprecationWarning, __file__)] if VERSION >= (0, 5) and not quiet else []
    assert [(warning.category, warning.filename) for warning in caught] == expected


@old_jax
@eagerly_and_jitted
@pytest.mark.parametrize("size", [0, 37, 300_000])
def test_parameters_that_are_not_passed_are_returned_in_a_list(run, size):
    x = np.arange(size, dtype=np.float32)
    results = run(wrap(sum_and_product))(x, jnp.full(size, 3.0))
    assert isinstance(results, list)
    assert_same(results, np.stack([x + 3, x * 3]))


@old_jax
@eagerly_and_jitted
def test_components_are_trailing_axes_and_a_transposed_operand_is_made_dense(run):
    matrices, vectors = X[:24].reshape(3, 2, 2, 2), X[:6].reshape(3, 2)
    [out] = run(lambda m, v: wrap(transform)(jnp.swapaxes(m, 0, 1), v))(matrices, vectors)
    assert_same(out, np.einsum("jiab,jb->ija", matrices, vectors))


@old_jax
@eagerly_and_jitted
def test_launch_dims_shapes_the_launch_and_the_outputs(run):
    assert_same(run(wrap(sum_and_product, 5))(X, X)[1], X[:5] ** 2)
    assert_same(run(wrap(count, (2, 3)))()[0], np.int32([[0, 1, 2], [10, 11, 12]]))


@old_jax
def test_outputs_start_at_zero_in_every_trip_of_a_loop():
    out = jax.lax.fori_loop(0, 3, lambda _, x: wrap(fold)(x)[0] + 1, jnp.ones(4))
    assert_same(out, np.float32([7, 7, 1, 1]))


@old_jax
def test_an_overload_of_a_generic_kernel_runs():
    assert_same(wrap(wp.overload(copy_any, [Floats, Floats]))(X)[0], X)


@old_jax
@eagerly_and_jitted
def test_vmap_equals_a_loop(run):
    indices = np.random.default_rng(0).integers(0, 5, (4, 3), np.int32)
    tables = X[:10].reshape(2, 5)
    mapped = jax.vmap(jax.vmap(wrap(lookup), in_axes=(1, None)), in_axes=(None, 0))
    assert_same(run(mapped)(indices, tables)[0], tables[:, indices.T])


@old_jax
@pytest.mark.parametrize(
    "run",
    [
        lambda f: f,
        jax.jit,
        lambda f: lambda i: jax.vmap(f)(i[None]),
        lambda f: lambda i: jax.lax.map(f, np.stack([i, 0 * i])),
    ],
    ids=["eager", "jit", "vmap", "loop"],
)
def test_a_failed_check_reaches_the_caller_and_the_next_call_works(run):
    function = run(lambda indices: wrap(lookup)(indices, X)[0])
    with pytest.raises(Exception, match=r"IndexError: kernel `lookup` at .*thread 1.*99"):
        np.asarray(function(np.int32([0, 99])))
    assert np.ravel(function(np.int32([4, 9])))[:2].tolist() == [4, 9]


@old_jax
@pytest.mark.parametrize(
    ("attempt", "error", "message"),
    [
        (lambda: wrap(print), TypeError, "decorated with @kernel"),
        (lambda: wrap(scale), TypeError, "`factor`.*only arrays"),
        (lambda: wrap(copy_any), TypeError, "generic"),
        (lambda: wrap(fold, 2.5), TypeError, "`launch_dims` must be an integer"),
        (lambda: wrap(fold, -1), ValueError, r"`launch_dims` is \(-1,\)"),
        (lambda: wrap(count)(), ValueError, "give `launch_dims`"),
        (lambda: wrap(count, 3)(), TypeError, "`out`: an output has the launch's shape"),
        (lambda: wrap(fold)(X, X), TypeError, "leaves no output"),
        (lambda: wrap(sum_and_product)(X), TypeError, "`b`: the kernel only reads"),
        (lambda: wrap(sum_and_product)(X, X, X), TypeError, "`total`: the kernel writes"),
        (lambda: wrap(fold)(1.0), TypeError, "`x`.*pass a JAX array"),
        (lambda: wrap(fold)(jnp.arange(3)), TypeError, "`x`: expected dtype float32"),
        (lambda: wrap(fold)(X[None]), TypeError, r"`x`.*shape \(1, 37\)"),
        (lambda: wrap(lookup)(np.int64([2**32]), X), OverflowError, "`indices`.*int32"),
        (lambda: wrap(widen)(X), TypeError, "`out`.*jax_enable_x64"),
        (lambda: jax.jvp(wrap(fold), (X,), (X,)), NotImplementedError, "no derivatives"),
    ],
)
def test_bad_input_is_refused(attempt, error, message):
    with pytest.raises(error, match=message):
        attempt()


def stderr_on_two_devices(function):
    """Runs one of the functions below in a process of its own."""
    environment = {**os.environ, "XLA_FLAGS": "--xla_force_host_platform_device_count=2"}
    command = [sys.executable, __file__, function.__name__]
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stderr


def look_up(indices):
    return wrap(lookup)(indices, X)[0]


def fail_under_pmap():
    with pytest.raises((RuntimeError, ValueError)):
        np.asarray(jax.pmap(look_up)(np.int32([[0, 1], [2, 99]])))


def fail_under_sharded_jit():
    mesh = jax.sharding.Mesh(jax.devices(), ("x",))
    sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("x"))
    with pytest.raises((RuntimeError, ValueError)):
        np.asarray(jax.jit(look_up)(jax.device_put(np.int32([0, 99]), sharding)))


@old_jax
@pytest.mark.parametrize("function", [fail_under_pmap, fail_under_sharded_jit])
def test_a_failed_check_on_the_second_device_raises_and_is_logged(function):
    # JAX 0.4.25 garbles the exception's own text here.
    assert "index 99 is out of bounds" in stderr_on_two_devices(function)


@old_jax
def test_each_of_several_devices_runs_its_part():
    assert "Error" not in stderr_on_two_devices(run_on_two_devices)


def run_on_two_devices():
    def product(a, b):
        return wrap(sum_and_product)(a, b)[1]

    x = X[:8].reshape(2, 4)
    assert_same(jax.pmap(product)(x, x), x * x)
    mesh, Spec = jax.sharding.Mesh(jax.devices(), ("x",)), jax.sharding.PartitionSpec
    spread = jax.device_put(X[:8], jax.sharding.NamedSharding(mesh, Spec("x")))
    assert_same(jax.jit(product)(spread, spread), X[:8] ** 2)

    options = {"mesh": mesh, "in_specs": (Spec(), Spec("x"))}
    if hasattr(jax, "shard_map"):
        with pytest.raises(ValueError, match="replicat"):
            jax.jit(jax.shard_map(product, out_specs=Spec(), **options))(X[:4], X[:8])
        sharded = jax.shard_map(product, out_specs=Spec("x"), **options)
    else:
        shard_map = importlib.import_module("jax.experimental.shard_map").shard_map
        sharded = shard_map(product, out_specs=Spec("x"), check_rep=False, **options)
    assert_same(jax.jit(sharded)(X[:4], X[:8]), (X[:4] * x).ravel())


if __name__ == "__main__":
    globals()[sys.argv[1]]()


@old_jax
def test_a_guessed_launch_has_an_axis_for_each_name_of_tid():
    @wp.kernel
    def rows(x: wp.array2d(dtype=float), copy: wp.array2d(dtype=float), sums: Floats):
        i = wp.tid()
        for j in range(x.shape[1]):
            copy[i, j] += x[i, j]
            sums[i] += x[i, j]

    @wp.kernel
    def differences(x: Floats, out: wp.array2d(dtype=float)):
        i, j = wp.tid()
        out[i, j] = x[i] - x[j]

    x = X[:30].reshape(3, 5, 2)
    for (copy, sums), given in (wrap(rows)(x[0]), x[0]), (jax.vmap(wrap(rows))(x), x):
        assert_same(copy, given)
        assert_same(sums, given.sum(-1))
    with pytest.raises(ValueError, match="give `launch_dims`"):
        wrap(differences)(X)
