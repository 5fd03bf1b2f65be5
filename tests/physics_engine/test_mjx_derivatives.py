"""`treadle.integrations.mjx.step`, against finite differences of MuJoCo's C engine in float64."""

import copy
import functools
import importlib.metadata
import inspect
import re

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from jax.sharding import PartitionSpec
from mujoco import mjx

from support.mjx_models import HUMANOID, for_mjx, load, start_of
from treadle.integrations.mjx import _coverage, _library, _zeros, step

# It has something of each kind that has a derivative. The ball rests on the floor, and the arm is
# at rest with its springs at their own lengths, where the engine takes its shortcuts. Centres of
# mass are offset, or the C engine would take inertia from constants that it had made earlier.
WORKSHOP = """
<mujoco>
  <option timestep="0.004"/>
  <worldbody>
    <geom name="floor" type="plane" size="2 2 .1" friction=".4"/>
    <body name="ball" pos="0 0 .099">
      <freejoint/>
      <inertial pos=".01 0 0" euler="10 20 30" mass="4" diaginertia=".016 .018 .02"/>
      <geom size=".1" friction=".6"/>
      <site name="imu"/>
    </body>
    <body pos="0 1 .049">
      <inertial pos=".01 0 0" euler="10 20 30" mass="2" diaginertia=".016 .018 .02"/>
      <joint type="slide" axis="1 0 .1"/>
      <joint type="slide" axis="0 0 1"/>
      <geom name="sledge" type="capsule" fromto="-.1 0 0 .1 0 0" size=".05" friction=".1"/>
    </body>
    <site name="hook" pos="1 0 1.3"/>
    <body name="arm" pos="1 0 1">
      <joint name="shoulder" type="ball" stiffness="20"/>
      <geom type="capsule" fromto="0 0 0 .3 0 0" size=".03" contype="0" conaffinity="0"/>
      <body pos=".3 0 0">
        <joint name="elbow" axis="0 1 0" damping=".3" frictionloss=".05" armature=".01"/>
        <geom type="capsule" fromto="0 0 0 .2 0 0" size=".03" contype="0" conaffinity="0"/>
        <site name="hand" pos=".2 0 0"/>
      </body>
    </body>
  </worldbody>
  <contact><pair geom1="floor" geom2="sledge" friction=".3 .3"/></contact>
  <tendon>
    <spatial name="cord" damping="2" armature=".1"><site site="hook"/><site site="hand"/></spatial>
    <fixed stiffness="3" frictionloss=".02"><joint joint="elbow" coef="2"/></fixed>
  </tendon>
  <actuator>
    <position joint="elbow" kp="5" kv=".5"/>
    <general tendon="cord" dyntype="filter" dynprm=".05" gainprm="10"/>
  </actuator>
  <sensor>
    <accelerometer site="imu"/>
    <framepos objtype="site" objname="hand"/>
  </sensor>
</mujoco>
"""

# What the workshop lacks: Runge-Kutta, air, a mocap body, equalities, wrapping, boxes and muscles.
YARD = """
<mujoco>
  <option integrator="RK4" density="30" viscosity=".2" wind="1 .5 0"/>
  <default><geom contype="0" conaffinity="0"/></default>
  <worldbody>
    <geom type="plane" size="2 2 .1" conaffinity="1"/>
    <body name="crate" pos="0 0 .099">
      <freejoint/>
      <inertial pos=".01 0 0" euler="10 20 30" mass="4" diaginertia=".016 .018 .02"/>
      <geom type="box" size=".1 .1 .1" contype="1" conaffinity="1" condim="6"/>
      <site name="sole" type="box" pos="0 0 -.1" size=".15 .15 .02"/>
    </body>
    <body pos=".02 .01 .248">
      <freejoint/>
      <inertial pos=".01 0 0" euler="10 20 30" mass="1" diaginertia=".002 .003 .004"/>
      <geom size=".05" contype="1" condim="4"/>
    </body>
    <body name="handle" mocap="true" pos="0 1 1"/>
    <body name="kite" pos="0 1 1" gravcomp=".5">
      <freejoint/>
      <geom type="ellipsoid" pos=".02 0 0" euler="9 20 3" size=".1 .2 .03" fluidshape="ellipsoid"/>
      <site name="jet" pos=".1 0 0"/>
    </body>
    <site name="hook" pos=".9 .02 1.1"/>
    <site name="slider" pos="1.4 0 .8" zaxis="0 .1 1"/>
    <body name="crane" pos="1 0 1">
      <joint name="boom" axis="0 1 0"/>
      <geom type="capsule" fromto="0 0 0 .3 0 0" size=".03"/>
      <geom name="wheel" pos=".2 0 .03" size=".06"/>
      <body name="jib" pos=".3 0 0">
        <joint name="jib" axis="0 1 0" range="-40 40"/>
        <geom type="capsule" fromto="0 0 0 .2 0 0" size=".03"/>
        <site name="tip" pos=".2 0 0"/>
      </body>
    </body>
  </worldbody>
  <equality>
    <weld body1="handle" body2="kite"/>
    <joint joint1="jib" joint2="boom" polycoef="0 .5 .2 0 0"/>
  </equality>
  <tendon>
    <spatial name="cord"><site site="hook"/><geom geom="wheel"/><site site="tip"/></spatial>
  </tendon>
  <actuator>
    <muscle tendon="cord" lengthrange=".5 .7" force="30"/>
    <motor site="jet" gear="1 0 2 0 .1 0"/>
    <motor cranksite="tip" slidersite="slider" cranklength=".3"/>
    <adhesion body="crate" ctrlrange="0 1" gain="5"/>
  </actuator>
  <sensor>
    <touch site="sole"/>
    <force site="tip"/>
    <gyro site="jet"/>
    <subtreeangmom body="crane"/>
    <framequat objtype="body" objname="kite"/>
    <clock/>
  </sensor>
</mujoco>
"""
OF_DATA = _coverage.STATE | _coverage.CONTROLS


def assert_within_a_hundredth(got, expected, what=""):
    error, size = np.linalg.norm(np.asarray(got) - expected), np.linalg.norm(expected)
    assert error <= 0.01 * size and size > 0, f"{what} is off by {error:.2g} of {size:.2g}"


def exactly(model):
    model = copy.copy(model)
    model.opt.tolerance = 0
    return model


def product(a, b):
    real = a[0] * b[0] - a[1:] @ b[1:]
    return jnp.concatenate([real[None], a[0] * b[1:] + b[0] * a[1:] + jnp.cross(a[1:], b[1:])])


def pieces_of(model):
    """For each number or quaternion in `qpos`: where it starts, there and in `qvel`, and which."""
    for kind, at, dof in zip(model.jnt_type, model.jnt_qposadr, model.jnt_dofadr, strict=True):
        numbers = [3, 0, 1, 1][kind]  # Free, ball, slide and hinge.
        yield from ((at + k, dof + k, False) for k in range(numbers))
        if numbers != 1:
            yield at + numbers, dof + numbers, True


@functools.cache
def transition(jacobian, pieces):
    """The Jacobian of a step, with positions in the tangent space, as `mjd_transitionFD` has it."""

    def after(change, model, data, end):
        dq, dv, da, du = jnp.split(change, np.cumsum([model.nv, model.nv, model.na]))
        qpos = [
            product(data.qpos[at : at + 4], jnp.append(1.0, dq[dof : dof + 3] / 2))
            if turns
            else data.qpos[at : at + 1] + dq[dof]
            for at, dof, turns in pieces
        ]
        state = {"qvel": data.qvel + dv, "act": data.act + da, "ctrl": data.ctrl + du}
        data = step(model, data.replace(qpos=jnp.concatenate(qpos), **state))
        moved = [
            2 * product(end[at : at + 4] * jnp.array([1, -1, -1, -1]), data.qpos[at : at + 4])[1:]
            if turns
            else data.qpos[at : at + 1]
            for at, _, turns in pieces
        ]
        return jnp.concatenate([*moved, data.qvel, data.act])

    return jax.jit(jacobian(after))


def check_transition(model, data, jacobian):
    size, nv = 2 * model.nv + model.na, model.nv
    by_state, by_control = np.zeros((size, size)), np.zeros((size, model.nu))
    mujoco.mjd_transitionFD(exactly(model), data, 1e-7, True, by_state, by_control, None, None)
    mujoco.mj_step(model, end := copy.copy(data))
    arguments = jnp.zeros(size + model.nu), *for_mjx(model, data), np.float32(end.qpos)
    got = transition(jacobian, tuple(pieces_of(model)))(*arguments)
    # Without the identity, which would hide the rest.
    identity = np.eye(size, size + model.nu)
    got, expected = got - identity, np.hstack([by_state, by_control]) - identity
    for rows in slice(0, nv), slice(nv, size):
        for columns in slice(0, nv), slice(nv, size), slice(size, None):
            assert_within_a_hundredth(got[rows, columns], expected[rows, columns], (rows, columns))


def humanoid_that_is(situation):
    model = load(HUMANOID)
    data = mujoco.MjData(model)
    data.qvel = np.random.default_rng(1).uniform(-0.5, 0.5, model.nv)
    if situation in ("in free motion", "at a joint limit"):
        data.qpos[2] += 1
        data.qpos[7:] = model.jnt_range[1:].mean(axis=1) / 2
    if situation == "at a joint limit":
        data.joint("knee_left").qpos = model.joint("knee_left").range[1] + 0.01
    if situation == "sliding":
        data.qpos[2] -= 0.004
        data.qvel[0] = 3
    if situation.startswith("resting"):
        mujoco.mj_step(model, data, 3000)
        data.qvel = 0
    mujoco.mj_forward(model, data)
    data.qacc_warmstart = data.qacc if situation.endswith("converged warm start") else 0
    return model, data


@pytest.mark.parametrize("jacobian", [pytest.param(jax.jacfwd, marks=pytest.mark.long), jax.jacrev])
@pytest.mark.parametrize(
    ("situation", "has_limits", "has_contacts"),
    [
        ("in free motion", False, False),
        ("at a joint limit", True, False),
        ("sliding", None, True),
        ("resting", None, True),
        ("resting, from a converged warm start", None, True),
    ],
)
def test_a_humanoid_s_jacobians(situation, has_limits, has_contacts, jacobian):
    model, data = humanoid_that_is(situation)
    assert has_limits in (None, data.nl > 0) and has_contacts == (data.ncon > 0)
    check_transition(model, data, jacobian)


def workshop(**options):
    model = mujoco.MjModel.from_xml_string(WORKSHOP)
    for name, value in options.items():
        setattr(model.opt, name, value)
    return model, mujoco.MjData(model)


def moving_workshop(**options):
    model, data = workshop(**options)
    data.qvel = np.random.default_rng(2).uniform(-1, 1, model.nv)
    data.qvel[[2, 7]], data.ctrl = 0, [0.3, -0.2]  # Neither leaves the floor.
    data.qpos[-1], data.act = 0.2, 0.1
    return model, data


@pytest.mark.long
def test_jacobians_at_rest():
    check_transition(*workshop(), jax.jacrev)


@pytest.mark.long
def test_jacobians_with_other_options():
    options = {
        "cone": mujoco.mjtCone.mjCONE_ELLIPTIC,
        "integrator": mujoco.mjtIntegrator.mjINT_IMPLICITFAST,
        "jacobian": mujoco.mjtJacobian.mjJAC_SPARSE,
    }
    check_transition(*moving_workshop(**options), jax.jacfwd)


def outcome(data):
    return [data.qvel, data.qacc, data.sensordata, data.site_xpos, data.qfrc_constraint]


def slopes_on_the_c_engine(model, data, name, weights):
    """One-sided, since many parameters are zero and may not be negative."""
    field = name.removeprefix("opt__")

    def owner(model, data):
        return data if name in OF_DATA else model.opt if "__" in name else model

    def loss(index, change):
        own, state = exactly(model), copy.copy(data)
        value = np.array(getattr(owner(own, state), field))
        value[index] += change
        setattr(owner(own, state), field, value)
        mujoco.mj_step(own, state)
        return sum(np.vdot(w, x) for w, x in zip(weights, outcome(state), strict=True))

    slopes = np.zeros(np.shape(getattr(owner(model, data), field)))
    for index in np.ndindex(slopes.shape):
        slopes[index] = (loss(index, 2e-7) - loss(index, 1e-7)) / 1e-7
    return slopes


def moving_yard():
    model = mujoco.MjModel.from_xml_string(YARD)
    data = mujoco.MjData(model)
    random = np.random.default_rng(6)
    data.qvel = random.uniform(-0.05, 0.05, model.nv)
    data.ctrl, data.act = random.uniform(0.2, 0.8, model.nu), random.uniform(0.2, 0.8, model.na)
    mujoco.mj_step(model, data, 3)
    return model, data


INPUTS = {
    moving_workshop: sorted({*_coverage.PARAMETERS, "qfrc_applied", "xfrc_applied"}),
    moving_yard: sorted({*_coverage.STATE, "body_mass", "ctrl", "mocap_pos", "mocap_quat"}),
}


@functools.cache
def slopes_of(scene):
    model, data = scene()
    own, state = for_mjx(model, data)
    random = np.random.default_rng(3)
    weights = [random.normal(size=x.shape).astype(np.float32) for x in outcome(state)]

    def loss(values):
        of_data = {name: x for name, x in values.items() if name in OF_DATA}
        of_model = {name.replace("__", "."): x for name, x in values.items() if name not in OF_DATA}
        after = step(own.tree_replace(of_model), state.replace(**of_data))
        return sum(jnp.vdot(w, x) for w, x in zip(weights, outcome(after), strict=True))

    values = {
        name: functools.reduce(getattr, name.split("__"), state if name in OF_DATA else own)
        for name in INPUTS[scene]
    }
    return model, data, weights, jax.jit(jax.grad(loss))(values)


@pytest.mark.parametrize(("scene", "name"), [(x, name) for x in INPUTS for name in INPUTS[x]])
@pytest.mark.long
def test_the_gradient_by_a_field(scene, name):
    model, data, weights, slopes = slopes_of(scene)
    assert_within_a_hundredth(slopes[name], slopes_on_the_c_engine(model, data, name, weights))


@pytest.mark.long
class TestRollouts:
    STEPS = 5
    model, data = moving_workshop()
    controls = np.random.default_rng(4).uniform(-1, 1, (4, STEPS, 2)).astype(np.float32)
    masses = np.float32(model.body_mass)

    def loss(self, masses, controls):
        own, state = for_mjx(self.model, self.data, worlds=4)
        own = own.replace(body_mass=masses)
        state, _ = jax.lax.scan(lambda x, u: (step(own, x.replace(ctrl=u)), None), state, controls)
        return jnp.sum(state.qvel**2)

    def on_the_c_engine(self, masses, controls):
        model, data = exactly(self.model), copy.copy(self.data)
        model.body_mass = masses
        for data.ctrl in controls:
            mujoco.mj_step(model, data)
        return np.sum(data.qvel**2)

    @functools.cached_property
    def directions(self):
        random = np.random.default_rng(5)
        return random.normal(size=self.masses.shape), random.normal(size=self.controls.shape)

    def expected(self):
        """For each world, the slope along each of the directions."""
        masses, controls = self.directions
        return np.array(
            [
                [
                    (
                        self.on_the_c_engine(self.masses + 1e-6 * a, u + 1e-6 * b)
                        - self.on_the_c_engine(self.masses - 1e-6 * a, u - 1e-6 * b)
                    )
                    / 2e-6
                    for a, b in ((masses, 0.0 * du), (0.0 * masses, du))
                ]
                for u, du in zip(self.controls, controls, strict=True)
            ]
        )

    def check(self, by_masses, by_controls):
        expected, (masses, controls) = self.expected(), self.directions
        of_masses = expected[:, 0] if by_masses.ndim == 2 else expected[:, 0].sum()
        assert_within_a_hundredth(by_masses @ masses, of_masses)
        assert_within_a_hundredth((by_controls * controls).sum(axis=(1, 2)), expected[:, 1])

    def total(self, masses, controls):
        return jax.vmap(self.loss, (None, 0))(masses, controls).sum()

    def test_the_gradient_of_a_batch(self):
        self.check(*jax.grad(self.total, (0, 1))(self.masses, self.controls))

    def test_a_batch_of_gradients(self):
        self.check(
            *jax.jit(jax.vmap(jax.grad(self.loss, (0, 1)), (None, 0)))(self.masses, self.controls)
        )

    def test_worlds_with_their_own_masses_on_two_devices(self):
        mesh, spec = jax.sharding.Mesh(jax.devices(), "worlds"), PartitionSpec("worlds")
        losses = jax.shard_map(
            jax.vmap(self.loss), mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False
        )
        gradient = jax.grad(lambda *both: losses(*both).sum(), (0, 1))
        self.check(*jax.jit(gradient)(np.tile(self.masses, (4, 1)), self.controls))

    def test_with_64_bit_types_on(self):
        with jax.enable_x64(True):
            self.check(
                *jax.jit(jax.grad(jax.checkpoint(self.total), (0, 1)))(self.masses, self.controls)
            )

    def test_forward_mode(self):
        tangents = [x.astype(np.float32) for x in self.directions]
        losses = jax.vmap(self.loss, (None, 0))
        _, slopes = jax.jit(lambda *x: jax.jvp(losses, x, tuple(tangents)))(
            self.masses, self.controls
        )
        assert_within_a_hundredth(slopes, self.expected().sum(axis=1))


@pytest.mark.long
def test_the_values_are_those_of_mjx():
    model, data = for_mjx(*moving_workshop())
    ours, theirs = (jax.tree.leaves(jax.jit(f)(model, data)) for f in (step, mjx.step))
    for got, expected in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(got, expected)


def traced_gradient(model, data, of=lambda data: data.qvel.sum()):
    return jax.make_jaxpr(jax.grad(lambda qvel: of(step(model, data.replace(qvel=qvel)))))(
        data.qvel
    )


@pytest.mark.parametrize(
    ("old", "new", "feature"),
    [
        ('<geom size=".1"', '<geom type="cylinder" size=".1 .1"', "capsule and cylinder"),
        ('timestep="0.004"', 'noslip_iterations="2"', "noslip_iterations"),
        ("<accelerometer", "<rangefinder", "the rangefinder sensor"),
        ('kp="5"', 'kp="5" delay=".01" nsample="4"', "delays"),
    ],
)
def test_a_feature_with_no_derivative_is_named(old, new, feature):
    model = mujoco.MjModel.from_xml_string(WORKSHOP.replace(old, new))
    with pytest.raises(NotImplementedError, match=f"no derivative yet for .*{feature}"):
        traced_gradient(*for_mjx(model, start_of(model)))


def test_a_field_with_no_derivative_is_named():
    model, data = for_mjx(*workshop())
    with pytest.raises(NotImplementedError, match="by the model's `geom_size`"):
        jax.make_jaxpr(jax.grad(lambda x: step(model.replace(geom_size=x), data).time))(
            model.geom_size
        )
    with pytest.raises(NotImplementedError, match="of `contact__dist`"):
        traced_gradient(model, data, lambda data: data._impl.contact__dist.sum())

    def slope(qvel):
        return jax.grad(lambda qvel: step(model, data.replace(qvel=qvel)).qvel[0])(qvel)[0]

    with pytest.raises(NotImplementedError, match="no second derivatives"):
        jax.make_jaxpr(jax.grad(slope))(data.qvel)


def test_bad_arguments_are_named():
    model, data = workshop()
    with pytest.raises(TypeError, match="`model` must be an `mjx.Model`"):
        step(model, data)
    with pytest.raises(ValueError, match='`data` has impl="jax"'):
        step(for_mjx(model, data)[0], mjx.make_data(load(HUMANOID), impl="jax"))


def test_an_unknown_version_of_mjx_is_refused(monkeypatch):
    monkeypatch.setattr(importlib.metadata, "version", lambda name: "4.3.0")
    with pytest.raises(ImportError, match="does not know mujoco-mjx 4.3.0"):
        _library._check_version()


@pytest.mark.parametrize("file", _zeros.SKIPPED_VALUES)
def test_each_listed_shortcut_is_in_the_engine(file):
    source = inspect.getsource(_library._engine(file.removesuffix(".py")))
    for name in _zeros.SKIPPED_VALUES[file]:
        assert re.search(rf"\b{name} [=!]= 0\.0", source), name
