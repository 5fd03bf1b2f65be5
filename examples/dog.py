"""Teaches a planar robot dog to run, by gradient descent through its contacts with the floor.

The dog starts out standing still. `jax.grad` runs back through every step of MuJoCo's MJX, on
floors of several frictions at once, and optax improves the one gait that they share. MuJoCo's C
engine then replays that gait. This needs `pip install ".[demo,mjx]"`.
"""

from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
import optax
from common.flags import Flag, parse
from common.progress import Progress, stage
from drawing.gaits import draw_gaits

from treadle.integrations.mjx import step

# isort: split
# MJX looks for Warp as it is imported, so it comes after Treadle.
import mujoco
from mujoco import mjx

# With `solimp` starting at 0, a contact's force grows from nothing. By default it jumps as a foot
# lands, and no gradient sees a jump. Soft servos keep the motion from turning chaotic.
DOG = """
<mujoco>
  <option timestep="0.01" integrator="implicitfast"/>
  <default>
    <joint axis="0 1 0"/>
    <geom type="capsule" size="0.025" contype="1" conaffinity="0" solimp="0 0.95 0.02"/>
    <position kp="35" kv="1.5" forcerange="-25 25"/>
    <default class="leg"><joint armature="0.02" damping="0.2"/></default>
  </default>
  <worldbody>
    <geom type="plane" size="0 0 1" conaffinity="1"/>
    <body pos="0 0 0.34">
      <joint type="slide" axis="1 0 0"/>
      <joint type="slide" axis="0 0 1"/>
      <joint/>
      <geom fromto="-0.36 0 0 0.36 0 0" size="0.055" mass="4"/>
      <geom fromto="0.41 0 0.09 0.49 0 0.07" size="0.045" mass="0.3"/>
      <body pos="-0.34 0 0" childclass="leg">
        <joint name="hip"/>
        <geom fromto="0 0 0 0.08 0 -0.16" size="0.03"/>
        <body pos="0.08 0 -0.16">
          <joint name="knee"/>
          <geom fromto="0 0 0 -0.08 0 -0.16"/>
        </body>
      </body>
      <body pos="0.34 0 0" childclass="leg">
        <joint name="shoulder"/>
        <geom fromto="0 0 0 -0.08 0 -0.16" size="0.03"/>
        <body pos="-0.08 0 -0.16">
          <joint name="elbow"/>
          <geom fromto="0 0 0 0.08 0 -0.16"/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="hip"/>
    <position joint="knee"/>
    <position joint="shoulder"/>
    <position joint="elbow"/>
  </actuator>
</mujoco>
"""
FRICTIONS = np.array([0.7, 0.9, 1.1, 1.3], np.float32)
TARGET_SPEED = 1.2  # In m/s. Asked for much more, the dog stumbles, and learning is erratic.
STRIDES_A_SECOND = 3.0
TERMS = 5  # Of each servo's Fourier series: a constant and two harmonics.
FORWARD, PITCH = 0, 2  # Places in `qpos`.
REPLAY_SECONDS = 10


def controls(gait: jax.Array, steps: int, timestep: float) -> jax.Array:
    """The angles that the servos aim for at each step. They ease in from the standing pose."""
    time = timestep * np.arange(steps)[:, None]
    harmonics = np.arange(1, TERMS // 2 + 1)
    phases = 2 * np.pi * STRIDES_A_SECOND * time * harmonics
    waves = np.hstack([np.ones_like(time), np.sin(phases) / harmonics, np.cos(phases) / harmonics])
    return jnp.tanh(waves @ gait) * np.minimum(time / 0.4, 1)


def speed(motion: jax.Array, timestep: float) -> jax.Array:
    """Over the second half of a run, which leaves the first for getting going."""
    half = motion.shape[-2] // 2
    return (motion[..., -1, FORWARD] - motion[..., -1 - half, FORWARD]) / (half * timestep)


def make_loss(dog: mujoco.MjModel, steps: int) -> Callable:
    """A function from a gait and a friction to the loss, and `qpos` after each step."""
    model = mjx.put_model(dog, impl="warp")
    # A capsule touches a plane at up to 2 points, of 4 constraints each. Worlds share `naconmax`.
    contacts = 2 * (dog.ngeom - 1)
    start = mjx.make_data(dog, impl="warp", naconmax=contacts * len(FRICTIONS), njmax=4 * contacts)

    def loss(gait: jax.Array, friction: jax.Array) -> tuple[jax.Array, jax.Array]:
        world = model.replace(geom_friction=model.geom_friction.at[..., 0].set(friction))

        def advance(data: mjx.Data, ctrl: jax.Array) -> tuple[mjx.Data, jax.Array]:
            data = step(world, data.replace(ctrl=ctrl))
            return data, data.qpos

        _, motion = jax.lax.scan(advance, start, controls(gait, steps, dog.opt.timestep))
        miss = speed(motion, dog.opt.timestep) - TARGET_SPEED
        return miss**2 / (2 * TARGET_SPEED) + 15 * jnp.mean(motion[:, PITCH] ** 2), motion

    return loss


def learn(dog: mujoco.MjModel, steps: int, iterations: int) -> Iterator[tuple[np.ndarray, ...]]:
    """Yields the gait, its mean loss and its motion on each floor, at each iteration."""
    on_each_floor = jax.vmap(jax.value_and_grad(make_loss(dog, steps), has_aux=True), (None, 0))
    optimiser = optax.adam(optax.cosine_decay_schedule(0.03, iterations), b1=0.7, b2=0.95)

    @jax.jit
    def improve(gait: jax.Array, state: optax.OptState) -> tuple:
        (losses, motions), gradients = on_each_floor(gait, FRICTIONS)
        # A stumble makes one floor's gradient huge, and it must not drown the others.
        sizes = jnp.linalg.norm(gradients, axis=(1, 2), keepdims=True)
        update, state = optimiser.update(jnp.mean(gradients / jnp.maximum(sizes, 1), axis=0), state)
        return optax.apply_updates(gait, update), state, losses.mean(), motions

    gait = jnp.zeros((TERMS, dog.nu))
    state = optimiser.init(gait)
    with stage("Compiling"):
        jax.block_until_ready(improve(gait, state))
    with Progress("Learning", iterations) as progress:
        for _ in range(iterations):
            improved, state, loss, motions = improve(gait, state)
            progress.advance(f"speed {speed(motions, dog.opt.timestep).mean():z.2f} m/s")
            yield np.asarray(gait), np.asarray(loss), np.asarray(motions)
            gait = improved


def replay(gait: np.ndarray, friction: float, steps: int) -> np.ndarray:
    """`qpos` after each step of MuJoCo's C engine."""
    dog = mujoco.MjModel.from_xml_string(DOG)
    dog.geom_friction[:, 0] = friction
    data, motion = mujoco.MjData(dog), []
    for ctrl in np.asarray(controls(gait, steps, dog.opt.timestep)):
        data.ctrl = ctrl
        mujoco.mj_step(dog, data)
        motion.append(data.qpos.copy())
    return np.array(motion)


def main() -> None:
    options = parse(
        __doc__,
        steps=Flag("time steps of 10 ms", default=300, quick=150, least=10),
        iterations=Flag("steps of the optimiser", default=80, quick=25, least=2),
    )
    dog = mujoco.MjModel.from_xml_string(DOG)
    seconds = options.steps * dog.opt.timestep
    print(f"{TERMS * dog.nu} numbers of a gait, {len(FRICTIONS)} floors, {options.steps} steps")
    history = learn(dog, options.steps, options.iterations)
    gaits, losses, motions = map(np.array, zip(*history, strict=True))
    best = losses.argmin()

    print(f"\nMetres run with the best gait, of iteration {best + 1}:")
    titles = f"MJX, {seconds:g} s", f"C engine, {seconds:g} s", f"C engine, {REPLAY_SECONDS} s"
    print("friction", *(f"{title:>16}" for title in titles))
    for friction, motion in zip(FRICTIONS, motions[best], strict=True):
        lengths = options.steps, round(REPLAY_SECONDS / dog.opt.timestep)
        runs = motion, *(replay(gaits[best], friction, steps) for steps in lengths)
        print(f"{friction:8.1f}", *(f"{run[-1, FORWARD]:16.3f}" for run in runs))
    speeds = speed(motions, dog.opt.timestep)
    draw_gaits(dog, motions, best, speeds, TARGET_SPEED, FRICTIONS, options.output)


if __name__ == "__main__":
    main()
