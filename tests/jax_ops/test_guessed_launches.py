"""A launch that is given no shape has one axis for each name of `tid()`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp
from treadle import fields

if jax.__version_info__ < (0, 8):
    pytest.skip("needs JAX 0.8 or later", allow_module_level=True)

X = np.arange(10, dtype=np.float32).reshape(5, 2)
IS_FLAT = True


@wp.kernel
def first_column_total(x: wp.array2d[float], total: wp.array[float]):
    total[0] += x[wp.tid(), 0]


@wp.kernel
def row_sums(x: wp.array2d[float], out: wp.array[float]):
    i = wp.tid()
    for j in range(x.shape[1]):
        out[i] += x[i, j]


@wp.kernel
def differences(x: wp.array[float], out: wp.array2d[float]):
    i, j = wp.tid()
    out[i, j] = x[i] - x[j]


def test_axes_without_a_name_do_not_repeat_threads():
    total = wp.jax_kernel(first_column_total, output_dims=1)
    assert total(X)[0].tolist() == [20]
    assert jax.vmap(total)(jnp.stack([X, 2 * X]))[0].tolist() == [[20], [40]]
    assert jax.grad(lambda x: total(x)[0][0])(X).tolist() == [[1, 0]] * 5


def test_an_output_keeps_the_shape_of_the_first_array():
    @wp.kernel
    def add_rows(x: wp.array2d[float], out: wp.array2d[float]):
        i = wp.tid()
        for j in range(x.shape[1]):
            out[i, j] += x[i, j]

    np.testing.assert_array_equal(wp.jax_kernel(add_rows)(X)[0], X)


def test_an_output_of_no_inputs_rank_has_the_shape_of_the_launch():
    assert wp.jax_kernel(row_sums)(X)[0].tolist() == [1, 5, 9, 13, 17]


def test_a_launch_that_is_guessed_from_an_output():
    @wp.kernel
    def mark(out: wp.array2d[int]):
        out[wp.tid(), 0] += 1

    assert wp.jax_kernel(mark, output_dims=(2, 3))()[0].tolist() == [[1, 0, 0]] * 2


def test_a_name_that_nothing_uses_still_asks_for_its_axis():
    @wp.kernel
    def count(x: wp.array2d[float], out: wp.array[int]):
        _i, _j = wp.tid()
        out[0] += 1

    assert wp.jax_kernel(count, output_dims=1)(X)[0].tolist() == [10]


def test_names_that_a_constant_rules_out_do_not_count():
    @wp.kernel
    def count(x: wp.array2d[float], out: wp.array[float]):
        if wp.static(IS_FLAT):
            i = wp.tid()
            out[0] += x[i, 0]
        else:
            i, j = wp.tid()
            out[0] += x[i, j]

    assert wp.jax_kernel(count, output_dims=1)(X)[0].tolist() == [20]


def test_a_kernel_without_tid_runs_once():
    @wp.kernel
    def running_sum(x: wp.array[float], out: wp.array[float]):
        for i in range(len(x)):
            for j in range(i + 1):
                out[i] += x[j]

    assert wp.jax_kernel(running_sum)(jnp.ones(3))[0].tolist() == [1, 2, 3]


def test_threads_that_differ_only_by_an_atomic_need_launch_dims():
    @wp.kernel
    def take(x: wp.array[float], taken: wp.array[int], out: wp.array[float]):
        i = wp.atomic_add(taken, 0, 1)
        out[i] = x[i]

    take_all = wp.jax_kernel(take, num_outputs=2)
    with pytest.raises(ValueError, match="give `launch_dims`"):
        take_all(jnp.ones(3))
    assert take_all(jnp.ones(3), launch_dims=3)[1].tolist() == [1, 1, 1]


def test_a_missing_axis_asks_for_launch_dims():
    x = jnp.array([1.0, 4.0])
    with pytest.raises(ValueError, match=r"test_guessed_launches.py:\d+.*give `launch_dims`"):
        wp.jax_kernel(differences, output_dims=(2, 2))(x)
    assert wp.jax_kernel(differences, launch_dims=(2, 2))(x)[0].tolist() == [[0, -3], [3, 0]]


def test_stated_launches_are_taken_as_they_are():
    assert wp.jax_kernel(first_column_total, 1, launch_dims=(5, 2), output_dims=1)(X)[0] == 40


def test_the_first_array_of_a_struct():
    @wp.struct
    class Table:
        x: wp.array2d[float]

    @wp.kernel
    def total(table: Table, out: wp.array[float]):
        out[0] += table.x[wp.tid(), 0]

    assert wp.jax_kernel(total, output_dims=1)(Table(jnp.asarray(X)))[0].tolist() == [20]


def test_a_field_gives_its_leading_dimensions():
    rows, columns = fields.Dimension("I"), fields.Dimension("J")
    x = fields.as_field({rows: (-2, 3), columns: 2}, jnp.asarray(X))
    assert wp.jax_kernel(first_column_total, output_dims=1)(x)[0].tolist() == [20]
    (sums,) = wp.jax_kernel(row_sums)(x)
    assert sums.domain == fields.domain({rows: (-2, 3)})
    assert sums.asnumpy().tolist() == [1, 5, 9, 13, 17]
