"""Scenes for Newton's solvers, on this process's engine. As in Newton's own examples, a frame of
several steps is captured in a graph and replayed."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.language import ENGINE, wp

if ENGINE.package == "treadle":
    wp.as_warp()

import newton

STEPS = 10  # In a frame.
SOLVERS = {
    "xpbd": newton.solvers.SolverXPBD,
    "featherstone": newton.solvers.SolverFeatherstone,
    "semi-implicit": newton.solvers.SolverSemiImplicit,
    "vbd": functools.partial(newton.solvers.SolverVBD, iterations=4),
    "mujoco": lambda model: newton.solvers.SolverMuJoCo(model, use_mujoco_contacts=False),
}


def quadrupeds(count: int) -> newton.ModelBuilder:
    """Each is in a world of its own, and is held in a crouch just above the ground."""
    robot = newton.ModelBuilder()
    joint, shape = robot.default_joint_cfg, robot.default_shape_cfg
    joint.armature, joint.target_ke, joint.target_kd = 0.01, 500.0, 1.0
    shape.ke, shape.kd, shape.kf, shape.mu = 1e4, 1e2, 1e2, 1.0
    robot.add_urdf(
        str(Path(newton.__file__).parent / "examples/assets/quadruped.urdf"),
        xform=wp.transform((0.0, 0.0, 0.475), wp.quat_identity()),
        floating=True,
        enable_self_collisions=False,
        ignore_inertial_definitions=True,
    )
    robot.body_inertia = [each + wp.diag(wp.vec3(0.01)) for each in robot.body_inertia]
    leg = np.array([0.2, 0.4, -0.6])
    robot.joint_q[-12:] = robot.joint_target_q[-12:] = [*leg, *-leg, *leg, *-leg]
    robot.joint_qd[2] = -0.5
    scene = newton.ModelBuilder()
    scene.add_ground_plane(cfg=shape)
    scene.replicate(robot, count)
    return scene


def stacks(count: int) -> newton.ModelBuilder:
    """Shapes of six kinds on tilted boxes, which takes each kind of narrow phase."""
    scene, rng = newton.ModelBuilder(), np.random.default_rng(0)
    scene.add_ground_plane()
    ball = newton.Mesh.create_sphere(0.2, num_latitudes=8, num_longitudes=8)
    kinds = [
        functools.partial(scene.add_shape_sphere, radius=0.2),
        functools.partial(scene.add_shape_box, hx=0.2, hy=0.2, hz=0.2),
        functools.partial(scene.add_shape_capsule, radius=0.1, half_height=0.1),
        functools.partial(scene.add_shape_cylinder, radius=0.2, half_height=0.2),
        functools.partial(scene.add_shape_convex_hull, mesh=ball),
        functools.partial(scene.add_shape_mesh, mesh=ball),
    ]
    for k in range(count):
        x, y = 2.0 * (k % 8), 2.0 * (k // 8)
        base = scene.add_body(xform=wp.transform((x, y, 0.1), wp.quat_identity()))
        scene.add_shape_box(base, hx=0.5, hy=0.5, hz=0.1)
        tilt = wp.quat_rpy(*rng.uniform(-0.02, 0.02, 3).tolist())
        kinds[k % len(kinds)](scene.add_body(xform=wp.transform((x, y, 0.405), tilt)))
    return scene


def cloth(side: int) -> newton.ModelBuilder:
    """It is pinned along one edge, and falls on a sphere."""
    scene = newton.ModelBuilder()
    scene.add_ground_plane()
    centre = wp.vec3(0.025 * side, 0.025 * side, 0.5)
    scene.add_shape_sphere(-1, xform=wp.transform(centre, wp.quat_identity()), radius=0.5)
    scene.add_cloth_grid(
        pos=wp.vec3(0.0, 0.0, 1.02),
        rot=wp.quat_identity(),
        vel=wp.vec3(0.1, 0.2, -0.5),
        dim_x=side,
        dim_y=side,
        cell_x=0.05,
        cell_y=0.05,
        mass=0.1,
        fix_left=True,
        tri_ke=1e3,
        tri_ka=1e3,
        tri_kd=1.0,
        edge_ke=1.0,
        edge_kd=0.0,
        particle_radius=0.02,
    )
    return scene


class Simulation:
    def __init__(self, build: Callable[[int], Any], solver: str, size: int, taped: bool = False):
        scene = build(size)
        if solver == "vbd":
            scene.color(include_bending=True)
        self.model = model = scene.finalize(requires_grad=taped)
        model.soft_contact_kf = 50.0  # With the default, friction is unstable at this time step.
        if model.joint_count:
            newton.eval_fk(model, model.joint_q, model.joint_qd, model)
        self.solver, self.control = SOLVERS[solver](model), model.control()
        self.pipeline = newton.CollisionPipeline(model, requires_grad=taped)
        self.contacts = self.pipeline.contacts()
        self.states = [model.state() for _ in range(STEPS + 1 if taped else 2)]
        self._graph = None

    def step(self) -> None:
        if self._graph is None:
            with wp.ScopedCapture() as capture:
                self.frame()
            self._graph = capture.graph
        wp.capture_launch(self._graph)

    def advance(self, before: Any, after: Any) -> None:
        before.clear_forces()
        self.solver.step(before, after, self.control, self.contacts, 5e-4)

    def frame(self) -> None:
        for k in range(STEPS):
            self.pipeline.collide(self.states[k % 2], self.contacts)
            self.advance(self.states[k % 2], self.states[1 - k % 2])

    def positions(self, state: Any) -> Any:
        return state.particle_q if self.model.particle_count else state.body_q

    def answer(self) -> np.ndarray:
        """How far all has moved."""
        return self.positions(self.states[0]).numpy() - self.positions(self.model).numpy()


class Gradient(Simulation):
    """Of a weighted sum of the positions after a frame, by the velocities before it."""

    def __init__(self, build: Callable[[int], Any], solver: str, size: int):
        super().__init__(build, solver, size, taped=True)
        first, self.last = self.states[0], self.positions(self.states[-1])
        self.velocities = first.particle_qd if self.model.particle_count else first.joint_qd
        weights = np.random.default_rng(0).uniform(0.5, 1.0, self.last.numpy().shape)
        self.weights = wp.array(weights, dtype=self.last.dtype)
        self.gradient = wp.empty_like(self.velocities, requires_grad=False)
        self.pipeline.collide(first, self.contacts)

    def rollout(self) -> None:
        for k in range(STEPS):
            self.advance(self.states[k], self.states[k + 1])

    def frame(self) -> None:
        with wp.Tape() as tape:
            self.rollout()
        tape.backward(grads={self.last: self.weights})
        wp.copy(self.gradient, self.velocities.grad)
        tape.zero()

    def answer(self) -> np.ndarray:
        return self.gradient.numpy()


SCENES = {
    "xpbd": functools.partial(Simulation, quadrupeds, "xpbd"),
    "featherstone": functools.partial(Simulation, quadrupeds, "featherstone"),
    "mujoco": functools.partial(Simulation, quadrupeds, "mujoco"),
    "collisions": functools.partial(Simulation, stacks, "xpbd"),
    "semi-implicit": functools.partial(Simulation, cloth, "semi-implicit"),
    "vbd": functools.partial(Simulation, cloth, "vbd"),
    "vbd-rigid": functools.partial(Simulation, quadrupeds, "vbd"),
    "gradient": functools.partial(Gradient, cloth, "semi-implicit"),
    "gradient-rigid": functools.partial(Gradient, quadrupeds, "featherstone"),
}


def make(name: str, size: int) -> Simulation:
    return SCENES[name](size)
