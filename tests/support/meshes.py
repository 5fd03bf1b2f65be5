"""Meshes, kernels that query them, and the same queries by brute force in float64."""

import numpy as np

import treadle as wp

Points = wp.array[wp.vec3]
Floats = wp.array[float]
Ints = wp.array[int]


def torus(around=12, across=8, seed=0, roughness=0.15):
    """Closed, with its fronts outside: the points, and three indices for each face."""
    u, v = np.meshgrid(*[np.arange(n) * 2 * np.pi / n for n in (around, across)], indexing="ij")
    tube = 0.4 * (1 + roughness * np.random.default_rng(seed).uniform(-1, 1, u.shape))
    ring = 1 + tube * np.cos(v)
    points = np.stack([ring * np.cos(u), ring * np.sin(u), tube * np.sin(v)], -1)
    a = np.arange(u.size).reshape(u.shape)
    b, c, d = np.roll(a, -1, 0), np.roll(a, (-1, -1), (0, 1)), np.roll(a, -1, 1)
    return np.float32(points.reshape(-1, 3)), np.int32(np.stack([a, b, c, a, c, d], -1)).reshape(
        -1, 3
    )


def soup(count, seed=0):
    """Unconnected faces, whose sizes span two orders of magnitude."""
    random = np.random.default_rng([seed, count])
    sizes = 10 ** random.uniform(-2, 0, (count, 1, 1))
    corners = random.uniform(-1, 1, (count, 1, 3)) + sizes * random.normal(size=(count, 3, 3))
    return np.float32(corners.reshape(-1, 3)), np.arange(3 * count, dtype=np.int32).reshape(-1, 3)


def sheet(side):
    """Unit squares in the plane z = 0, facing up, in a shuffled order."""
    x, y = np.meshgrid(np.arange(side + 1), np.arange(side + 1), indexing="ij")
    i = np.arange(x.size).reshape(x.shape)
    faces = np.stack([i[:-1, :-1], i[1:, :-1], i[1:, 1:], i[:-1, :-1], i[1:, 1:], i[:-1, 1:]], -1)
    faces = np.random.default_rng(side).permutation(faces.reshape(-1, 3))
    return np.float32(np.stack([x, y, 0 * x], -1).reshape(-1, 3)), np.int32(faces)


def vectors(values, **options):
    return wp.array(np.float32(values).reshape(-1, 3), wp.vec3, **options)


def mesh_from(points, faces, **options):
    return wp.Mesh(vectors(points), wp.array(np.ravel(faces), int), **options)


def scattered(count, seed=0, size=1.6):
    return np.float32(np.random.default_rng([seed, count]).uniform(-size, size, (count, 3)))


def camera_rays(side):
    """Neighbours go much the same way, so that their lanes search together."""
    y, x = np.meshgrid(*[np.linspace(-0.6, 0.6, side)] * 2, indexing="ij")
    dirs = np.stack([x, 0.7 + y, y - 0.7], -1).reshape(-1, 3)
    return np.float32(np.tile([0.03, -2, 2.1], (side * side, 1))), np.float32(dirs)


@wp.kernel
def cast_rays(
    mesh: wp.uint64, starts: Points, dirs: Points, max_t: float, hits: wp.array[wp.MeshQueryRay]
):
    i = wp.tid()
    hits[i] = wp.mesh_query_ray(mesh, starts[i], dirs[i], max_t)


@wp.kernel
def find_nearest(
    mesh: wp.uint64, points: Points, max_dist: float, found: wp.array[wp.MeshQueryPoint]
):
    found[wp.tid()] = wp.mesh_query_point_no_sign(mesh, points[wp.tid()], max_dist)


@wp.kernel
def depths(mesh: wp.uint64, starts: Points, dirs: Points, out: Floats):
    i = wp.tid()
    out[i] = wp.mesh_query_ray(mesh, starts[i], dirs[i], 100.0).t


@wp.kernel
def hit_values(mesh: wp.uint64, starts: Points, dirs: Points, out: wp.array[wp.spatial_vector]):
    hit = wp.mesh_query_ray(mesh, starts[wp.tid()], dirs[wp.tid()], 100.0)
    out[wp.tid()] = wp.spatial_vector(wp.vec3(hit.t, hit.u, hit.v), hit.normal)


@wp.kernel
def nearest_positions(mesh: wp.uint64, points: Points, out: Points):
    found = wp.mesh_query_point_sign_normal(mesh, points[wp.tid()], 100.0)
    out[wp.tid()] = wp.mesh_eval_position(mesh, found.face, found.u, found.v)


def hits_of(mesh, starts, dirs, max_t=np.inf):
    hits = wp.zeros(len(starts), wp.MeshQueryRay)
    wp.launch(cast_rays, len(hits), [mesh.id, vectors(starts), vectors(dirs), max_t, hits])
    return hits.numpy()


def nearest_to(mesh, points, max_dist=np.inf):
    found = wp.zeros(len(points), wp.MeshQueryPoint)
    wp.launch(find_nearest, len(found), [mesh.id, vectors(points), max_dist, found])
    return found.numpy()


def _corners(points, faces):
    return np.float64(points)[faces].transpose(1, 0, 2)


def _dot(a, b):
    return (a * b).sum(-1)


def all_crossings(points, faces, starts, dirs):
    """For each ray and face: t, or infinity for a miss; u; and v."""
    a, b, c = _corners(points, faces)
    offset, dirs = np.float64(starts)[:, None] - c, np.float64(dirs)[:, None]
    with np.errstate(all="ignore"):
        volume = _dot(np.cross(a - c, b - c), dirs)
        t = -_dot(np.cross(a - c, b - c), offset) / volume
        u = _dot(np.cross(offset, b - c), dirs) / volume
        v = _dot(np.cross(a - c, offset), dirs) / volume
    return np.where((u >= 0) & (v >= 0) & (u + v <= 1) & (t >= 0), t, np.inf), u, v


def normals(points, faces):
    a, b, c = _corners(points, faces)
    normal = np.cross(b - a, c - a)
    return normal / np.linalg.norm(normal, axis=-1, keepdims=True)


def first_hits(points, faces, starts, dirs):
    """What `hit_values` gives."""
    t, u, v = all_crossings(points, faces, starts, dirs)
    at = np.arange(len(t)), t.argmin(1)
    values = np.column_stack([t[at], u[at], v[at], normals(points, faces)[at[1]]])
    return np.where(np.isfinite(values[:, :1]), values, 0)


def all_nearest(points, faces, queries):
    """For each query and face: the nearest point, and its distance."""
    (a, b, c), p = _corners(points, faces), np.float64(queries)[:, None]
    normal, options, is_over = normals(points, faces), [], True
    for start, end in (a, b), (b, c), (c, a):
        share = np.clip(_dot(p - start, end - start) / _dot(end - start, end - start), 0, 1)
        options.append(start + share[..., None] * (end - start))
        is_over = is_over & (_dot(np.cross(end - start, p - start), normal) >= 0)
    foot = p - normal * _dot(p - a, normal)[..., None]
    options = np.stack([*options, np.where(is_over[..., None], foot, options[0])])
    distances = np.linalg.norm(options - p, axis=-1)
    best = np.take_along_axis(options, distances.argmin(0)[None, ..., None], 0)[0]
    return best, distances.min(0)


def nearest_points(points, faces, queries):
    best, distances = all_nearest(points, faces, queries)
    return best[np.arange(len(best)), distances.argmin(1)]


def positions(points, faces, found):
    a, b, c = _corners(points, faces[found["face"]])
    u, v = found["u"][:, None], found["v"][:, None]
    return a * u + b * v + c * (1 - u - v)


def winding_numbers(points, faces, queries):
    a, b, c = (x - np.float64(queries)[:, None] for x in _corners(points, faces))
    a, b, c = (x / np.linalg.norm(x, axis=-1, keepdims=True) for x in (a, b, c))
    halves = np.arctan2(_dot(a, np.cross(b, c)), 1 + _dot(a, b) + _dot(b, c) + _dot(c, a))
    return halves.sum(1) / (2 * np.pi)
