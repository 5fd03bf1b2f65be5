"""Kernels inside JAX programs appear by name, in Treadle's profile and in JAX's."""

import jax
import jax.numpy as jnp

import treadle as wp
from support.jax_kernels import Floats, add, reverse, scale


def backwards(x: Floats, out: Floats):
    wp.launch(reverse, len(x), [x, out])


@jax.jit
def program(x):
    (batch,) = jax.vmap(wp.jax_kernel(add))(x, x)
    looped = jax.lax.fori_loop(0, 5, lambda _, x: wp.jax_callable(backwards)(x)[0], batch[0])
    return jax.value_and_grad(lambda k: wp.jax_kernel(scale)(looped, k)[0].sum())(2.0)


def test_a_profile_waits_for_the_kernels_of_a_jitted_function():
    @jax.jit
    def slow_to_start(x):
        return program((x @ x)[:2])

    x = jnp.ones((400, 400))
    earlier = slow_to_start(x)
    with wp.profile(print=False) as profile:
        later = slow_to_start(x)
    assert earlier == later
    assert {kernel.name: kernel.calls for kernel in profile.kernels} == {
        "add": 1,
        "reverse": 5,
        "scale": 1,
        "the gradient of scale": 1,
    }


def test_kernels_have_their_names_in_a_trace(tmp_path):
    @wp.kernel(name="naïve/copy: 2")
    def oddly_named(x: Floats, out: Floats):
        out[wp.tid()] = x[wp.tid()]

    def run():
        jax.block_until_ready(
            [program(jnp.ones((2, 400))), wp.jax_kernel(oddly_named)(jnp.ones(3))]
        )

    run()
    with jax.profiler.trace(tmp_path):
        run()
    (path,) = tmp_path.rglob("*.xplane.pb")
    lines = [x for p in jax.profiler.ProfileData.from_file(str(path)).planes for x in p.lines]
    operations = [event for line in lines for event in line.events if "hlo_op" in dict(event.stats)]
    names = [event.name.partition(".")[0] for event in operations]
    assert names.count("reverse") == 5 and "treadle_launch" not in names
    assert {"add", "scale", "the_transpose_of_the_tangent_of_scale", "na_ve_copy__2"} <= set(names)
