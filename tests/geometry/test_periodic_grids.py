"""In a periodic box, a hash grid finds each neighbour once, and the way to its nearest image."""

import itertools

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import treadle as wp
from support.central_differences import central_differences
from support.periodic_boxes import (
    SKEWED,
    displacements,
    find_neighbours,
    nearest_images,
    reference_energy,
    soft_energy,
)

ALL_AXES = list(itertools.product([False, True], repeat=3))
VECTORS = {wp.float16: wp.vec3h, wp.float32: wp.vec3, wp.float64: wp.vec3d}


def cloud(count, seed=0, dtype=wp.float32, **options):
    """Most of them lie outside the box."""
    points = np.random.default_rng(seed).uniform(-6, 9, (count, 3))
    return wp.array(points, VECTORS[dtype], **options)


def built(x, radius=1.0, shape=(8, 8, 8), **options):
    grid = wp.HashGrid(*shape, dtype=x.dtype._wp_scalar_type_)
    grid.build(x, radius, **options)
    return grid


def offsets_in(grid, x):
    out = wp.zeros((len(x), len(x)), x.dtype)
    wp.launch(displacements, out.shape, [grid.id, x, out])
    return out.numpy()


def meetings(grid, x, radius):
    met = wp.zeros((len(x), len(x)), int)
    wp.launch(find_neighbours, len(x), [grid.id, x, grid.dtype(radius), met])
    return met.numpy()


def random_box(random):
    shear = np.eye(3) + np.tril(random.uniform(-0.9, 0.9, (3, 3)), -1)
    return shear * random.uniform(2, 5, 3) @ Rotation.random(random_state=random).as_matrix()


@pytest.mark.parametrize("dtype, error", [(wp.float32, 2e-5), (wp.float64, 1e-12)])
@pytest.mark.parametrize("periodic", ALL_AXES)
def test_neighbours_and_displacements_are_those_of_brute_force(periodic, dtype, error):
    random = np.random.default_rng(periodic)
    for seed in range(6):
        x, box = cloud(60, seed, dtype), random_box(random)
        width, radius = random.uniform(0.3, 3, 2)
        grid = built(x, width, random.integers(1, 9, 3), box=box, periodic=periodic)
        offsets = offsets_in(grid, x)
        np.testing.assert_allclose(offsets, nearest_images(x.numpy(), box, periodic, 4), atol=error)
        assert (offsets == -offsets.transpose(1, 0, 2)).all()
        assert (meetings(grid, x, radius) == (np.linalg.norm(offsets, axis=-1) <= radius)).all()


def test_a_very_skewed_box_gives_what_the_same_lattice_does_unskewed():
    random, x = np.random.default_rng(1), cloud(40, dtype=wp.float64)
    for _ in range(30):
        box, shear = random_box(random), np.eye(3)
        for _ in range(4):
            row, other = random.permutation(3)[:2]
            shear[row] += random.integers(-3, 4) * shear[other]
        offsets = offsets_in(built(x, box=shear @ box), x)
        np.testing.assert_allclose(offsets, nearest_images(x.numpy(), box, reach=4), atol=1e-9)


def test_a_long_edge_is_shortened_by_a_far_shorter_one():
    x = wp.array([[0, 0, 0], [0.25, 4e5, 0]], wp.vec3d)
    grid = built(x, box=[[1, 0, 0], [10, 1e6, 0], [0, 0, 1]])
    assert offsets_in(grid, x)[0, 1].tolist() == [0.25, 4e5, 0]


def test_a_query_in_a_skewed_box_reads_only_the_cells_nearby():
    @wp.kernel
    def count(grid: wp.uint64, x: wp.array[wp.vec3], total: wp.array[int]):
        for _ in wp.hash_grid_query(grid, x[wp.tid()], 1.0):
            total[0] += 1

    x, total = (
        wp.array(np.random.default_rng(0).uniform(0, 12.5, (2000, 3)), wp.vec3),
        wp.zeros(1, int),
    )
    grid = built(x, shape=(32, 32, 32), box=[[12.5, 0, 0], [500, 12.5, 0], [-125, 250, 12.5]])
    wp.launch(count, len(x), [grid.id, x, total])
    assert total.list()[0] / len(x) < 1.1 * len(x) * 27 / 12**3


@pytest.mark.parametrize("dtype", VECTORS)
def test_a_crystal_with_points_on_the_faces_and_neighbours_at_the_cutoff(dtype):
    sites = np.array(list(itertools.product(range(-2, 3), repeat=3)))
    x = wp.array(sites, VECTORS[dtype])
    assert (meetings(built(x, box=5), x, 1.0).sum(1) == 7).all()
    assert (meetings(built(x, box=5), x, 100.0) == 1).all()


def test_every_form_of_a_box_means_the_same():
    x, lengths = cloud(9), np.float32([3, 4, 5])
    forms = {
        "cube": [3, wp.float64(3), wp.array([3.0], float), np.eye(3) * 3],
        "lengths": [(3, 4, 5), wp.vec3(lengths), wp.array(lengths), wp.array([lengths], wp.vec3d)],
        "skewed": [SKEWED.tolist(), wp.mat33(SKEWED), wp.array(SKEWED, wp.vec3)],
    }
    forms["skewed"] += [wp.array(SKEWED, wp.float64), wp.array([SKEWED], wp.mat33)]
    for box, alike in zip([np.eye(3) * 3, np.diag(lengths), SKEWED], forms.values(), strict=True):
        for form in alike:
            offsets = offsets_in(built(x, box=form), x)
            np.testing.assert_allclose(offsets, nearest_images(x.numpy(), box), atol=1e-5)


def test_an_open_edge_is_ignored():
    x, slab = cloud(30), (True, False, True)
    expected = offsets_in(built(x, box=SKEWED, periodic=slab), x)
    for filler in 0, np.nan, np.inf:
        box = SKEWED.copy()
        box[1] = filler
        assert (offsets_in(built(x, box=box, periodic=slab), x) == expected).all()


def test_one_grid_is_built_with_and_without_a_box_in_turn():
    x = cloud(50)
    grid, plain = built(x, box=SKEWED), built(x)
    expected = meetings(grid, x, 1.5)
    grid.build(x, 1.0)
    assert (offsets_in(grid, x) == x.numpy()[None] - x.numpy()[:, None]).all()
    assert (meetings(grid, x, 1.5) == meetings(plain, x, 1.5)).all()
    plain.build(x, 1.0, box=SKEWED)
    assert (meetings(plain, x, 1.5) == expected).all()


def test_groups_in_a_box():
    @wp.kernel
    def count(grid: wp.uint64, x: wp.array[wp.vec3], out: wp.array[int]):
        i = wp.tid()
        for j in wp.hash_grid_query(grid, x[i], 1.5, i % 3):
            out[i] += int(wp.length(wp.hash_grid_displacement(grid, x[i], x[j])) <= 1.5)

    x, groups, out = cloud(70), np.arange(70, dtype=np.int32) % 3, wp.zeros(70, int)
    grid = built(x, groups=groups, box=SKEWED)
    wp.launch(count, 70, [grid.id, x, out])
    is_near = np.linalg.norm(nearest_images(x.numpy(), SKEWED), axis=-1) <= 1.5
    assert out.list() == (is_near & (groups[:, None] == groups)).sum(1).tolist()


def test_points_that_are_not_finite_disturb_no_others():
    x = cloud(20)
    expected = meetings(built(x, box=SKEWED), x, 1.5)
    x.numpy()[:3] = [[np.nan, 0, 0], [np.inf, -np.inf, 0], [3e38, -3e38, 3e38]]
    assert (meetings(built(x, box=SKEWED), x, 1.5)[3:, 3:] == expected[3:, 3:]).all()
    assert meetings(built(x[:0], box=SKEWED), x[:0], 1.0).size == 0


@pytest.mark.parametrize("periodic", [(True, True, True), (True, False, True)])
def test_a_tape_gives_the_forces_and_the_stress_of_each_build(periodic):
    x, grid = (
        cloud(14, dtype=wp.float64, requires_grad=True),
        wp.HashGrid(4, 4, 4, dtype=wp.float64),
    )
    edges = [np.array([[1, 0, 0], [3, 1, 0], [0, 0, 1]]) @ SKEWED, 0.75 * SKEWED]
    boxes = [wp.array([each], wp.mat33d, requires_grad=True) for each in edges]
    energy = wp.zeros(1, wp.float64, requires_grad=True)
    with wp.Tape() as tape:
        for box in boxes:
            grid.build(x, 1.5, box=box, periodic=periodic)
            wp.launch(soft_energy, len(x), [grid.id, x, wp.float64(1.5), energy])
    grid.build(x, 1.0, box=7.0)
    tape.backward(energy)

    def total(points):
        return sum(reference_energy(points, each, 1.5, periodic) for each in edges)

    np.testing.assert_allclose(x.grad.numpy(), central_differences(total, x.numpy()), atol=1e-5)
    for box, at in zip(boxes, edges, strict=True):
        stress = central_differences(lambda b: reference_energy(x.numpy(), b, 1.5, periodic), at)
        assert stress.any()
        np.testing.assert_allclose(box.grad.numpy()[0], stress, atol=1e-5)


def test_a_tape_reaches_the_box_of_a_grid_whose_id_is_in_an_array():
    @wp.kernel
    def across(grids: wp.array[wp.uint64], out: wp.array[float]):
        grid = grids[wp.tid()]
        for _ in wp.hash_grid_query(grid, wp.vec3(), 100.0):
            out[0] += wp.hash_grid_displacement(grid, wp.vec3(), wp.vec3(7.0, 0.0, 0.0)).x

    x, side, out = (
        cloud(1),
        wp.array([3.0], float, requires_grad=True),
        wp.zeros(1, requires_grad=True),
    )
    with wp.Tape() as tape:
        grids = built(x), built(x, box=side)
        wp.launch(across, 2, [wp.array([each.id for each in grids], wp.uint64), out])
    tape.backward(out)
    assert (out.list(), side.grad.list()) == ([8], [-2])


def test_a_graph_reads_the_box_at_each_replay():
    x, box, out = cloud(20), wp.array([SKEWED], wp.mat33), wp.zeros((20, 20), wp.vec3)
    grid = wp.HashGrid(4, 4, 4)
    with wp.ScopedCapture() as capture:
        grid.build(x, 1.0, box=box)
        wp.launch(displacements, out.shape, [grid.id, x, out])
    for edges in SKEWED, 0.7 * SKEWED.T:
        box.assign(np.float32([edges]))
        wp.capture_launch(capture.graph)
        np.testing.assert_allclose(out.numpy(), nearest_images(x.numpy(), edges), atol=1e-5)


@pytest.mark.parametrize(
    "options, error, message",
    [
        ({"periodic": True}, TypeError, "`periodic` needs a `box`"),
        ({"box": 1, "periodic": (1, 0)}, TypeError, "one for each axis"),
        ({"box": 1, "periodic": "xy"}, TypeError, "one for each axis"),
        ({"box": 1, "periodic": (0, 1, 2)}, TypeError, "one for each axis"),
        ({"box": "cubic"}, TypeError, "must be a length, three lengths"),
        ({"box": (1, 2)}, ValueError, r"not an array of shape \(2,\)"),
        ({"box": wp.zeros(2, wp.mat33)}, ValueError, r"not an array of shape \(2, 3, 3\)"),
        ({"box": wp.ones(3, int)}, TypeError, "must hold floats"),
        ({"box": (1, 0, 1)}, ValueError, "edge 1 of `box` is periodic"),
        ({"box": (1, 1, np.nan)}, ValueError, "edge 2 of `box` is periodic"),
        ({"box": (1e-7, 1, 1e7)}, ValueError, "over 1e12 times another"),
        ({"box": np.inf}, ValueError, "edge 0 of `box` is periodic"),
        ({"box": [[1, 0, 0], [0, 1, 0], [1, 1, 1e-9]]}, ValueError, "one line or plane"),
        ({"box": np.ones((3, 3)), "periodic": (1, 1, 0)}, ValueError, "one line or plane"),
    ],
)
def test_a_bad_box_is_refused(options, error, message):
    with pytest.raises(error, match=message):
        built(cloud(3), **options)


def test_a_displacement_checks_its_grid():
    grid = built(cloud(3), box=2)
    with pytest.raises(TypeError, match="of float32 cannot take a query in float64"):
        offsets_in(grid, cloud(3, dtype=wp.float64))
    with pytest.raises(ValueError, match="not the id of a live HashGrid"):
        wp.launch(displacements, (1, 1), [0, cloud(1), wp.zeros((1, 1), wp.vec3)])
