"""Rays, nearest points, a build and a refit, on a bumpy torus of 131,072 triangles."""

import importlib.util
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.answers import Tolerance
from benchmarks.language import ENGINE, wp
from benchmarks.workload import Trial, Workload, against, timed, uniform, widened

# Brute force checks this many of the answers.
CHECKED = 24


@wp.kernel
def cast(mesh: wp.uint64, rays: wp.array2d(dtype=wp.vec3), out: wp.array(dtype=float)):
    i = wp.tid()
    out[i] = wp.mesh_query_ray(mesh, rays[0, i], rays[1, i], 1e6).t


@wp.kernel
def measure_distance(mesh: wp.uint64, x: wp.array(dtype=wp.vec3), out: wp.array(dtype=float)):
    i = wp.tid()
    found = wp.mesh_query_point_no_sign(mesh, x[i], 1e6)
    out[i] = wp.length(wp.mesh_eval_position(mesh, found.face, found.u, found.v) - x[i])


def torus(side: int) -> tuple[np.ndarray, np.ndarray]:
    u, v = np.meshgrid(*[np.arange(side) * 2 * np.pi / side] * 2, indexing="ij")
    tube = 0.35 + 0.06 * np.sin(7 * u) * np.cos(5 * v) + 0.02 * np.sin(23 * u + 11 * v)
    ring = 1 + tube * np.cos(v)
    points = np.stack([ring * np.cos(u), ring * np.sin(u), tube * np.sin(v)], -1)
    a = np.arange(side * side, dtype=np.int32).reshape(side, side)
    b, c, d = np.roll(a, -1, 0), np.roll(a, (-1, -1), (0, 1)), np.roll(a, -1, 1)
    return np.float32(points.reshape(-1, 3)), np.stack([a, b, c, a, c, d], -1).reshape(-1, 3)


def from_a_camera(side: int) -> np.ndarray:
    y, x = np.meshgrid(*[np.linspace(-1, 1, 2 * side)] * 2, indexing="ij")
    dirs = np.stack([0.7 * x, 1 + 0.4 * y, 0.4 * y - 1], -1).reshape(-1, 3)
    return np.float32([np.broadcast_to([0, -2.2, 2.2], dirs.shape), dirs])


def round_about(side: int) -> np.ndarray:
    return uniform(np.random.default_rng(0), -1, 1, side * side, 3) * np.float32([1.5, 1.5, 0.6])


def from_all_sides(side: int) -> np.ndarray:
    starts = np.random.default_rng(1).normal(size=(side * side, 3))
    starts *= 2 / np.linalg.norm(starts, axis=1, keepdims=True)
    return np.float32([starts, round_about(side) - starts])


def sample(values: np.ndarray) -> np.ndarray:
    return values[np.random.default_rng(2).integers(len(values), size=CHECKED)]


def arrays_of(side: int) -> tuple[object, object]:
    points, faces = torus(side)
    return wp.array(points, dtype=wp.vec3), wp.array(faces.ravel(), dtype=int)


def querying(kernel: object, mesh: Callable[[], object], given: np.ndarray) -> Trial:
    inputs, out = wp.array(given, dtype=wp.vec3), wp.zeros(given.shape[-2], dtype=float)
    measure = timed(lambda: wp.launch(kernel, dim=len(out), inputs=[mesh().id, inputs, out]))
    return Trial(measure, lambda: [sample(out.numpy())])


def first_hits(side: int, rays: np.ndarray) -> list[np.ndarray]:
    points, faces = torus(side)
    (a, b, c), found = widened(points)[faces.T], []
    normal = np.cross(a - c, b - c)
    for start, dir in sample(widened(rays).transpose(1, 0, 2)):
        t = (normal * (c - start)).sum(1) / (normal @ dir)
        sides = [np.cross(p - start, q - start) @ dir > 0 for p, q in [(a, b), (b, c), (c, a)]]
        hits = t[(sides[0] == sides[1]) & (sides[1] == sides[2]) & (t >= 0)]
        found.append(hits.min() if len(hits) else 0)
    return [np.array(found)]


def on_embree(side: int, rays: np.ndarray) -> Trial:
    from embreex import mesh_construction, rtcore_scene

    scene = rtcore_scene.EmbreeScene()
    mesh_construction.TriangleMesh(scene, *torus(side))
    return Trial(timed(lambda: scene.run(*rays, query="DISTANCE")), list)


@dataclass(frozen=True, kw_only=True)
class OnMesh(Workload):
    size: int = 256
    small_size: int = 13
    packages: tuple[str, ...] = ("treadle", "warp")
    tolerance: Tolerance = Tolerance(error=1e-5)


@dataclass(frozen=True, kw_only=True)
class Rays(OnMesh):
    rays: Callable[[int], np.ndarray]

    def prepare(self, size: int) -> Trial:
        mesh, rays = wp.Mesh(*arrays_of(size)), np.ascontiguousarray(self.rays(size))
        trial = querying(cast, lambda: mesh, rays)
        if ENGINE.package == "treadle" and importlib.util.find_spec("embreex"):
            return against(trial, on_embree(size, rays), "the time of Embree on one core", 2)
        return trial

    def expected(self, size: int) -> Sequence[np.ndarray]:
        return first_hits(size, self.rays(size))


@dataclass(frozen=True, kw_only=True)
class NearestPoints(OnMesh):
    def prepare(self, size: int) -> Trial:
        mesh = wp.Mesh(*arrays_of(size))
        return querying(measure_distance, lambda: mesh, round_about(size))

    def expected(self, size: int) -> Sequence[np.ndarray]:
        points, faces = torus(size)
        (a, b, c), found = widened(points)[faces.T], []
        normal = np.cross(b - a, c - a)
        normal /= np.linalg.norm(normal, axis=1, keepdims=True)
        for x in sample(widened(round_about(size))):
            least, is_over = np.inf, True
            for p, edge in (a, b - a), (b, c - b), (c, a - c):
                share = np.clip(((x - p) * edge).sum(1) / (edge * edge).sum(1), 0, 1)
                least = min(least, np.linalg.norm(p + share[:, None] * edge - x, axis=1).min())
                is_over &= (np.cross(edge, x - p) * normal).sum(1) >= 0
            found.append(np.abs(((x - a) * normal).sum(1))[is_over].min(initial=least))
        return [np.array(found)]


@dataclass(frozen=True, kw_only=True)
class Change(OnMesh):
    """Rays check the mesh that it leaves."""

    is_refit: bool = False

    def changing(self, side: int) -> Trial:
        (points, indices), mesh = arrays_of(side), None
        if self.is_refit:
            mesh = wp.Mesh(moving := wp.array(0.9 * points.numpy(), dtype=wp.vec3), indices)
            wp.copy(moving, points)

        def build() -> None:
            nonlocal mesh
            mesh = wp.Mesh(points, indices)

        def answers() -> Sequence[np.ndarray]:
            rays.measure()
            return rays.answers()

        rays = querying(cast, lambda: mesh, from_all_sides(side))
        return Trial(timed(mesh.refit if self.is_refit else build), answers)

    def prepare(self, size: int) -> Trial:
        return self.changing(size)

    def expected(self, size: int) -> Sequence[np.ndarray]:
        return first_hits(size, from_all_sides(size))


@dataclass(frozen=True, kw_only=True)
class LargeBuild(Change):
    def prepare(self, size: int) -> Trial:
        return against(self.changing(size), self.changing(round(size / 10**0.5)), "a tenth of it")


WORKLOADS = [
    Rays(name="rays-coherent", description="512² rays from a camera", rays=from_a_camera),
    Rays(name="rays-incoherent", description="65k rays at random", rays=from_all_sides),
    NearestPoints(name="nearest-points", description="65k points at random in its box"),
    Change(name="mesh-build", description="a new mesh"),
    Change(name="mesh-refit", description="a refit", is_refit=True),
]
LARGE_BUILD = LargeBuild(
    name="large-mesh", description="building ten times the triangles", size=810
)
