"""MJX on its Warp back end, unmodified."""

import copy
import functools

import jax
import mujoco
import numpy as np
import pytest
from jax.sharding import PartitionSpec
from mujoco import mjx

from support import standin
from support.mjx_models import HUMANOID, for_mjx, load, start_of

WORLDS, STEPS = 18, 12

step_all = jax.vmap(mjx.step, (None, 0))


@jax.jit
def rollout(model, data):
    return jax.lax.scan(lambda data, _: (step_all(model, data), None), data, length=STEPS)[0]


def velocities_for(model):
    return np.random.default_rng(0).uniform(-0.1, 0.1, (WORLDS, model.nv)).astype(np.float32)


def batch_of(model, velocities):
    own, one = for_mjx(model, start_of(model), len(velocities))
    return own, jax.vmap(lambda qvel: one.replace(qvel=qvel))(velocities)


def on_the_c_engine(model, velocities):
    start, positions = start_of(model), []
    for velocity in velocities:
        data = copy.copy(start)
        data.qvel = velocity
        mujoco.mj_step(model, data, STEPS)
        positions.append(data.qpos)
    return np.array(positions)


@functools.cache
def humanoids():
    model = load(HUMANOID)
    velocities = velocities_for(model)
    return model, velocities, np.asarray(rollout(*batch_of(model, velocities)).qpos)


# With two humanoids, the solver takes them as islands.
OTHERS = "constraints.xml", "pendula.xml", "humanoid/02_humanoids.xml"


@pytest.mark.parametrize(
    "name", [HUMANOID, *[pytest.param(x, marks=pytest.mark.long) for x in OTHERS]]
)
def test_a_model_follows_the_c_engine(name):
    model = load(name)
    velocities = velocities_for(model)
    positions = rollout(*batch_of(model, velocities)).qpos
    np.testing.assert_allclose(positions, on_the_c_engine(model, velocities), rtol=0, atol=1e-4)


def test_a_scan_has_the_bits_of_a_loop():
    model, velocities, expected = humanoids()
    (own, data), step = batch_of(model, velocities), jax.jit(step_all)
    for _ in range(STEPS):
        data = step(own, data)
    np.testing.assert_array_equal(data.qpos, expected)


def test_a_world_has_the_same_bits_in_another_batch_and_alone():
    model, velocities, expected = humanoids()
    some = [11, 3, 17]
    np.testing.assert_array_equal(rollout(*batch_of(model, velocities[some])).qpos, expected[some])
    own, data = for_mjx(model, start_of(model))
    data, step = data.replace(qvel=jax.numpy.array(velocities[5])), jax.jit(mjx.step)
    for _ in range(STEPS):
        data = step(own, data)
    np.testing.assert_array_equal(data.qpos, expected[5])


def test_each_device_steps_its_own_worlds_to_the_same_bits():
    model, velocities, expected = humanoids()
    own, one = for_mjx(model, start_of(model), WORLDS)

    def positions(velocities):
        return rollout(own, jax.vmap(lambda qvel: one.replace(qvel=qvel))(velocities)).qpos

    mesh, spec = jax.sharding.Mesh(jax.devices(), "worlds"), PartitionSpec("worlds")
    # MJX's own fields start out the same on every device, which JAX's check of a carry forbids.
    sharded = jax.shard_map(positions, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
    np.testing.assert_array_equal(jax.jit(sharded)(velocities), expected)

    def once(velocities):
        return step_all(own, jax.vmap(lambda qvel: one.replace(qvel=qvel))(velocities)).qpos

    checked = jax.shard_map(once, mesh=mesh, in_specs=spec, out_specs=spec)
    np.testing.assert_array_equal(jax.jit(checked)(velocities), jax.jit(once)(velocities))


def test_64_bit_types_change_nothing():
    model, velocities, expected = humanoids()
    with jax.enable_x64(True):
        np.testing.assert_array_equal(rollout(*batch_of(model, velocities)).qpos, expected)


def test_a_step_is_one_native_call():
    model, velocities, _ = humanoids()
    text = jax.jit(step_all).lower(*batch_of(model, velocities)).as_text()
    assert text.count("custom_call") == text.count("custom_call @treadle_launch") == 1


@pytest.mark.long
def test_a_step_on_a_gpu_waits_once_and_has_the_cpu_s_bits():
    from support import xla_on_standin

    model = load(HUMANOID)
    arguments = batch_of(model, velocities_for(model)[:3])
    expected = np.asarray(jax.jit(step_all)(*arguments).qpos)
    with standin.driver_visible(), xla_on_standin.installed():
        step = jax.jit(lambda *given: step_all(*given))
        jax.block_until_ready(step(*arguments))
        with xla_on_standin.counting() as counts:
            positions = np.asarray(step(*arguments).qpos)
    assert counts.waits == 1 and positions.tobytes() == expected.tobytes()
