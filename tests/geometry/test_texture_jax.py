"""Textures as pytrees, and inside callables."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp
from support.texture_samples import WRAP, along, expected, sample_1d, sample_row, sample_rows

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")  # As of a Python callback.

ROW, U = np.float32([1, 2, 4, 8]), np.float32([0.2, 0.5, 0.9])
sample = wp.jax_kernel(sample_row)


def test_only_the_texels_are_a_leaf():
    texture = wp.Texture1D(ROW, address_mode=WRAP)
    assert [x.tolist() for x in jax.tree.leaves(texture)] == [ROW.tolist()]
    assert jax.jit(sample)(texture, U)[0].tolist() == along(texture, U).list()
    doubled = jax.jit(lambda x: jax.tree.map(lambda y: 2 * y, x))(texture)
    assert (doubled.width, doubled.address_mode_u) == (4, WRAP)
    assert along(doubled, [0.5]).list() == [6]
    with pytest.raises(ValueError, match="the texels are a JAX array"):
        doubled.copy_from(ROW)


@pytest.mark.parametrize("run", [sample, jax.jit(sample)])
def test_a_call_sees_the_texels_that_there_were(run):
    texture, results = wp.Texture1D(np.zeros(2**16, "f4")), []
    for k in range(20):
        texture.copy_from(np.full(2**16, k, "f4"))
        results.append(run(texture, np.full(2**16, 0.5, "f4"))[0])
    assert [np.unique(x).tolist() for x in results] == [[k] for k in range(20)]


def test_the_gradient_by_a_texture_is_a_texture():
    by_texels, by_u = jax.grad(lambda *x: sample(*x)[0][1], (0, 1))(wp.Texture1D(ROW), U)
    by_texels.copy_to(found := np.zeros(4, "f4"))
    assert (found.tolist(), by_u.tolist()) == ([0, 0.5, 0.5, 0], [0, 8, 0])


def test_each_member_of_a_batch_has_its_own():
    textures = [wp.Texture1D(np.uint8(ROW) * k) for k in (1, 5, 30)]
    batch = jax.tree.map(lambda *leaves: jnp.stack(leaves), *textures)
    (found,) = jax.vmap(sample, (0, None))(batch, U)
    assert found.tolist() == [along(texture, U).list() for texture in textures]


OPTIONS = {
    "filter_mode": 1,
    "mip_filter_mode": 1,
    "address_mode": (WRAP,),
    "normalized_coords": True,
    "num_mip_levels": 0,
}


def make_and_sample(points: wp.array[wp.vec4], data: wp.array[wp.vec4], out: wp.array[wp.vec4]):
    wp.launch(sample_1d, len(points), [wp.Texture1D(data, **OPTIONS), points, out])


def test_a_callable_makes_mip_levels_that_batch_and_differentiate():
    rng, function = np.random.default_rng(0), wp.jax_callable(make_and_sample)
    data, direction, points = [rng.normal(size=(n, 4)).astype("f4") for n in (6, 6, 9)]
    found = jax.vmap(lambda x: function(points, x)[0])(np.stack([data, direction]))
    wanted = [expected(x, OPTIONS, points) for x in (data, direction)]
    np.testing.assert_allclose(found, wanted, atol=1e-5)
    _, tangent = jax.jvp(lambda x: function(points, x)[0], [data], [direction])
    np.testing.assert_allclose(tangent, wanted[1], atol=1e-5)
    gradient = jax.grad(lambda x: function(points, x)[0].sum())(data)
    assert (gradient * direction).sum() == pytest.approx(wanted[1].sum(), abs=1e-4)


@pytest.mark.parametrize("dtype", [wp.uint8, wp.float16, wp.float32])
def test_a_callable_fills_a_texture_that_it_is_passed(dtype):
    def fill(tex: wp.Texture1D, u: wp.array[float], data: wp.array[dtype], out: wp.array[float]):
        assert (tex.width, tex.dtype) == (5, dtype)
        tex.copy_from(data)
        wp.launch(sample_row, len(u), [tex, u, out])

    function = wp.jax_callable(fill, num_outputs=2, in_out_argnames=["tex"])
    rows = np.array([[1, 2, 4, 5, 6], [9, 7, 0, 3, 3]], wp.dtype_to_numpy(dtype))
    empty = wp.Texture1D(width=5, num_channels=1, dtype=dtype)
    filled, _ = jax.jit(function)(empty, U, rows[0])
    filled.copy_to(back := np.zeros_like(rows[0]))
    assert back.tolist() == rows[0].tolist()
    found = jax.vmap(lambda x: function(empty, U, x)[1])(rows)
    assert found.tolist() == [along(wp.Texture1D(row), U).list() for row in rows]


def test_a_callable_reads_a_texture_from_outside_at_each_call():
    texture = wp.Texture1D(jnp.asarray(ROW))

    def look(u: wp.array[float], out: wp.array[float]):
        wp.launch(sample_row, len(u), [texture, u, out])

    function = jax.jit(wp.jax_callable(look))
    assert function(U)[0][1] == 3
    texture.copy_from(ROW * 2)
    assert function(U)[0][1] == 6


def test_an_array_of_textures_needs_the_callback():
    rows = wp.array([wp.Texture1D(ROW)], dtype=wp.Texture1D)

    def look(u: wp.array[float], out: wp.array[float]):
        wp.launch(sample_rows, len(u), [rows, u, out])

    with pytest.warns(RuntimeWarning, match="addresses that only Python knows"):
        assert wp.jax_callable(look)(U)[0][1] == 3


def test_a_tracer_is_no_data():
    with pytest.raises(TypeError, match="jax_callable"):
        jax.jit(wp.Texture1D)(ROW)
