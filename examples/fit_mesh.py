"""Fits a mesh to depth images, starting from a ball.

Each step builds a `Mesh` inside a `jax_callable`, and casts a ray through every pixel of every
camera. `jax.grad` runs from the depths back to the vertices, and optax moves those.
"""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
from common.flags import Flag, parse
from common.progress import Progress
from drawing.depths import draw_depths

import treadle as wp

CAMERA_DISTANCE, BACKGROUND = 3.0, 4.5


@wp.kernel
def cast_rays(mesh: wp.uint64, cameras: wp.array[wp.mat33], depths: wp.array3d[float]):
    k, row, column = wp.tid()
    pixel = (wp.vec2(float(column), float(row)) + wp.vec2(0.5)) / float(depths.shape[1])
    right, up, ahead = cameras[k][0], cameras[k][1], cameras[k][2]
    ray = ahead + 0.8 * ((pixel.x - 0.5) * right + (0.5 - pixel.y) * up)
    hit = wp.mesh_query_ray(mesh, -CAMERA_DISTANCE * ahead, ray, BACKGROUND)
    depths[k, row, column] = wp.where(hit.result, hit.t, BACKGROUND)


def render(
    points: wp.array[wp.vec3],
    indices: wp.array[int],
    cameras: wp.array[wp.mat33],
    depths: wp.array3d[float],
):
    mesh = wp.Mesh(points, indices)
    wp.launch(cast_rays, depths.shape, [mesh.id, cameras, depths])


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def cameras_along(directions: np.ndarray) -> np.ndarray:
    """The rows of each are its right, up and ahead."""
    ahead = unit(directions)
    right = unit(np.cross(ahead, [0, 0, 1]))
    return np.float32(np.stack([right, np.cross(right, ahead), ahead], 1))


def ball(divisions: int) -> tuple[np.ndarray, np.ndarray]:
    """An octahedron whose faces have been cut in four again and again: its points and faces."""
    points = np.concatenate([np.eye(3), -np.eye(3)])
    faces = np.array(list(itertools.product([0, 3], [1, 4], [2, 5])))
    for _ in range(divisions):
        edges = np.sort(np.stack([faces, np.roll(faces, -1, 1)], -1))
        ends, middles = np.unique(edges.reshape(-1, 2), axis=0, return_inverse=True)
        (a, b, c), (ab, bc, ca) = faces.T, len(points) + middles.reshape(-1, 3).T
        faces = np.stack([a, ab, ca, b, bc, ab, c, ca, bc, ab, bc, ca], 1).reshape(-1, 3)
        points = np.concatenate([points, unit(points[ends].sum(1))])
    return np.float32(points), np.int32(faces)


def starfish(directions: np.ndarray) -> np.ndarray:
    x, y, z = directions.T
    arms = 0.28 * (1 - z * z) ** 2 * (1 + np.cos(5 * np.arctan2(y, x) + 2 * z))
    return np.float32(directions * (0.42 + arms + 0.03 * np.cos(14 * z))[:, None])


def main() -> None:
    options = parse(
        __doc__,
        resolution=Flag("pixels along a side of an image", default=128, quick=48, least=16),
        iterations=Flag("steps of the optimiser", default=200, quick=80, least=2),
    )
    directions, faces = ball(4 if options.quick else 5)
    cameras = cameras_along(np.random.default_rng(0).normal(size=(16, 3)))
    call = wp.jax_callable(render)

    def depths_of(points: jax.Array, faces: np.ndarray, cameras: np.ndarray) -> jax.Array:
        shape = len(cameras), options.resolution, options.resolution
        return call(points, faces.ravel(), cameras, output_dims=shape)[0]

    fine_directions, fine_faces = ball(6)
    observed = depths_of(starfish(fine_directions), fine_faces, cameras)
    print(f"{len(faces):,} faces, and {len(cameras)} images of {options.resolution}² pixels")

    def points_of(sizes: jax.Array) -> jax.Array:
        """Each vertex moves along its own direction, so the mesh cannot tangle. Blurring the sizes
        shares a ray's pull with the vertices that no ray has met."""
        for _ in range(3):
            totals = jnp.zeros_like(sizes).at[faces].add(sizes[faces].mean(1, keepdims=True))
            sizes = totals / np.bincount(faces.ravel())
        return directions * jnp.exp(sizes)[:, None]

    def loss(sizes: jax.Array) -> jax.Array:
        """A ray that should miss has an error too, which pushes the surface out of its way."""
        return jnp.abs(depths_of(points_of(sizes), faces, cameras) - observed).mean()

    optimiser = optax.adam(optax.cosine_decay_schedule(0.04, options.iterations), 0.7, 0.9)

    @jax.jit
    def improve(sizes: jax.Array, state: optax.OptState) -> tuple:
        error, gradient = jax.value_and_grad(loss)(sizes)
        update, state = optimiser.update(gradient, state)
        return optax.apply_updates(sizes, update), state, error

    sizes = jnp.zeros(len(directions))
    state, history, errors = optimiser.init(sizes), [], []
    with Progress("Fitting", options.iterations) as progress:
        for _ in range(options.iterations):
            history.append(sizes)
            sizes, state, error = improve(sizes, state)
            errors.append(float(error))
            progress.advance(f"depths off by {error:.4f}")

    distances = np.linalg.norm(points_of(sizes) - starfish(directions), axis=1)
    print(f"On average, a vertex is {distances.mean():.4f} from where it belongs.")
    unseen = cameras_along(np.array([[0.3, 1.0, -1.3]]))
    steps = [0, options.iterations // 12, options.iterations // 5]
    shown = {f"Step {k}": (points_of(history[k]), faces) for k in steps}
    shown[f"Step {options.iterations}"] = points_of(sizes), faces
    shown["Target"] = starfish(fine_directions), fine_faces
    images = {
        title: call(points, its.ravel(), unseen, output_dims=(1, 320, 320))[0][0]
        for title, (points, its) in shown.items()
    }
    draw_depths(images, observed, errors, BACKGROUND, options.output)


if __name__ == "__main__":
    main()
