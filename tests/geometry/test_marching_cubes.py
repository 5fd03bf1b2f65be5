"""Marching cubes gives closed surfaces in a fixed order, and their vertices have derivatives."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp
from support.central_differences import central_differences
from support.jax_kernels import Ints, assert_same, fails_while_running
from support.surfaces import ball, crossings, is_closed, noise, volume
from treadle import MarchingCubes

BOUNDS = {"lower": np.array([-1, 2, 0.5]), "upper": np.array([3, 2.5, 7])}
ROOM = {"vertex_capacity": 120, "triangle_capacity": 150}
WEIGHTS = noise(120, 3, seed=9)


def extracted(field, *args, **options):
    vertices, indices = MarchingCubes.extract(wp.array(np.float32(field)), *args, **options)
    return vertices.numpy(), indices.numpy()


def weighted(vertices):
    return (vertices * WEIGHTS[: len(vertices)]).sum()


def padded(vertices):
    return np.concatenate([vertices, np.repeat(vertices[:1], 120 - len(vertices), 0)])


@pytest.mark.parametrize("shape", [(2, 2, 2), (5, 2, 9), (3, 17, 2), (12, 11, 37)])
def test_vertices_are_the_crossings_in_the_order_of_their_edges(shape):
    field = noise(*shape)
    vertices, indices = extracted(field, 0.25, **BOUNDS)
    np.testing.assert_allclose(vertices, crossings(field, 0.25, **BOUNDS), 1e-7, 1e-7)
    assert np.unique(indices).tolist() == list(range(len(vertices)))


def test_triangles_are_those_of_the_public_tables_in_the_order_of_their_cells():
    field, expected = noise(6, 5, 7), []
    corners, ranges = np.array(MarchingCubes.CUBE_CORNER_OFFSETS), MarchingCubes.CASE_TO_TRI_RANGE
    for cell in np.ndindex(5, 4, 6):
        values = field[*(cell + corners).T]
        case = (values >= 0) @ 2 ** np.arange(8)
        for edge in MarchingCubes.TRI_LOCAL_INDICES[ranges[case] : ranges[case + 1]]:
            a, b = MarchingCubes.EDGE_TO_CORNERS[edge]
            along = values[a] / (values[a] - values[b])
            expected.append(cell + corners[a] + along * (corners[b] - corners[a]))
    vertices, indices = extracted(field)
    np.testing.assert_allclose(vertices[indices], expected, 1e-6)


@pytest.mark.parametrize("axis", range(3))
def test_every_pair_of_neighbouring_cases_gives_a_closed_surface(axis):
    signs = np.reshape(list(itertools.product([-1, 1], repeat=12)), (-1, 3, 2, 2))
    blocks = np.pad(np.moveaxis(signs, 1, 1 + axis), [(0, 0), *[(1, 1)] * 3], constant_values=1)
    vertices, indices = extracted(np.concatenate(blocks))
    assert is_closed(indices) and volume(vertices, indices) > 0


def test_values_on_the_threshold_are_outside_and_leave_no_holes():
    field = np.pad(np.round(noise(9, 9, 9)), 1)
    vertices, indices = extracted(field)
    assert is_closed(indices) and len(vertices) == len(crossings(field))
    assert [len(x) for x in extracted(np.zeros((3, 3, 3)))] == [0, 0]


def test_a_ball_is_a_sphere_that_faces_outwards():
    vertices, indices = extracted(ball((24, 25, 26), 10))
    assert len(vertices) - len(indices) // 6 == 2
    assert volume(vertices, indices) == pytest.approx(4 / 3 * np.pi * 1000, 0.01)


@pytest.mark.parametrize(
    "inside, outside, along",
    [(-1, np.inf, 0), (-np.inf, 1, 1), (-np.inf, np.inf, 0.5), (-3e38, 3e38, 0.5)],
)
def test_extreme_values_give_finite_vertices(inside, outside, along):
    field = np.full((2, 2, 2), float(outside))
    field[0, 0, 0] = inside
    assert (extracted(field)[0] == along * np.eye(3)).all()


def test_an_object_is_resized_and_reused_on_a_view():
    cubes, field = MarchingCubes(2, 2, 2, **BOUNDS), noise(7, 5, 6)
    assert isinstance(cubes, wp.geometry.IsoSurfaceBase) and cubes.verts is cubes.indices is None
    cubes.resize(4, 5, 6)
    cubes.surface(wp.array(field)[::2, ::-1], 0.0)
    vertices, indices = extracted(field[::2, ::-1], **BOUNDS)
    assert (cubes.verts.numpy() == vertices).all() and cubes.indices.list() == indices.tolist()
    assert cubes.counts.list() == [len(vertices), len(indices) // 3]


def test_older_names_work_and_warn():
    with pytest.warns(DeprecationWarning, match="use `lower`"):
        cubes = MarchingCubes(2, 2, 2, domain_bounds_lower_corner=(1, 2, 3))
    with pytest.warns(DeprecationWarning, match="use `upper`"):
        cubes.domain_bounds_upper_corner = (4, 5, 6)
        assert cubes.lower + cubes.domain_bounds_upper_corner == (1, 2, 3, 4, 5, 6)
    with pytest.warns(DeprecationWarning, match="use `extract`"):
        vertices, _ = cubes.extract_surface_marching_cubes(wp.array(noise(3, 3, 3)), 0.0, 1.0, 2.0)
    np.testing.assert_allclose(vertices.numpy(), crossings(noise(3, 3, 3), 0, 1, 2), 1e-6)
    with pytest.raises(TypeError, match="both `lower` and"):
        MarchingCubes(2, 2, 2, (0, 0, 0), domain_bounds_lower_corner=(0, 0, 0))


def test_a_graph_pads_each_replay_s_surface_to_the_capacity():
    field, cubes = wp.zeros((3, 4, 5)), MarchingCubes(3, 4, 5, **ROOM)
    with wp.ScopedCapture() as capture:
        cubes.surface(field, 0.0)
    for values in noise(3, 4, 5), ball((3, 4, 5), 1), np.ones((3, 4, 5), np.float32):
        field.assign(values)
        wp.capture_launch(capture.graph)
        vertices, indices = extracted(values)
        assert cubes.counts.list() == [len(vertices), len(indices) // 3]
        assert (cubes.verts.numpy() == (padded(vertices) if len(vertices) else 0)).all()
        assert cubes.indices.list() == [*indices, *[0] * (450 - len(indices))]


def test_a_capacity_may_be_met_but_not_passed():
    field = noise(3, 4, 5)
    vertices, triangles = len(crossings(field)), len(extracted(field)[1]) // 3
    exact = extracted(field, vertex_capacity=vertices, triangle_capacity=triangles)
    assert (exact[1] == extracted(field)[1]).all()
    for room in (vertices - 1, triangles), (vertices, triangles - 1):
        with pytest.raises(ValueError, match=f"has {vertices} vertices and {triangles} triangles"):
            extracted(field, **dict(zip(ROOM, room, strict=True)))


def test_a_tape_gives_the_gradient_by_the_field():
    values = noise(3, 4, 5)
    field = wp.array(values, requires_grad=True)
    with wp.Tape() as tape:
        vertices, _ = MarchingCubes.extract(field, **BOUNDS)
    field.fill_(1.0)
    tape.backward(grads={vertices: wp.array(WEIGHTS[: len(vertices)], wp.vec3)})
    expected = central_differences(lambda f: weighted(crossings(f, **BOUNDS)), values)
    np.testing.assert_allclose(field.grad.numpy(), expected, atol=1e-5)


def test_a_tape_passes_through_a_field_that_has_no_grad():
    @wp.kernel
    def add_heights(vertices: wp.array[wp.vec3], total: wp.array[float]):
        total[0] += vertices[wp.tid()].z

    values = np.float32(np.indices((2, 2, 2))[2] - 0.25)
    source, total = wp.array(values, requires_grad=True), wp.zeros(1, requires_grad=True)
    with wp.Tape() as tape:
        wp.copy(field := wp.zeros((2, 2, 2)), source)
        wp.launch(add_heights, 4, [MarchingCubes.extract(field)[0], total])
    tape.backward(total)
    assert (source.grad.numpy() == [-0.75, -0.25]).all()


def surface(
    field: wp.array3d[float], level: float, upper: wp.vec3, out: wp.array[wp.vec3], indices: Ints
):
    found = MarchingCubes.extract(field, level, upper=upper, **ROOM)
    wp.copy(out, found[0])
    wp.copy(indices, found[1])


SURFACE = wp.jax_callable(surface, num_outputs=2, output_dims={"out": 120, "indices": 450})
LEVEL, UPPER = jnp.float32(0.03125), jnp.float32([1, 2, 3])


def test_each_member_of_a_batch_has_its_own_surface_and_gradients():
    def loss(*arguments):
        vertices, indices = SURFACE(*arguments)
        return weighted(vertices), indices

    def reference(field, level, upper):
        return weighted(padded(crossings(field, level, upper=upper)))

    fields, gradient = noise(2, 3, 4, 5), jax.grad(loss, (0, 1, 2), has_aux=True)
    assert "callback" not in str(jax.make_jaxpr(gradient)(fields[0], LEVEL, UPPER))
    slopes, indices = jax.jit(jax.vmap(gradient, (0, None, None)))(fields, LEVEL, UPPER)
    for member, field in enumerate(fields):
        assert_same(indices[member], extracted(field, LEVEL, **ROOM)[1])
        at = [field, float(LEVEL), np.float64(UPPER)]
        for k, slope in enumerate(slopes):
            expected = central_differences(lambda x: reference(*at[:k], x, *at[k + 1 :]), at[k])  # noqa: B023
            np.testing.assert_allclose(slope[member], expected, 1e-5, 1e-5)


def test_forward_mode():
    field, change = noise(2, 3, 4, 5)
    _, tangent = jax.jvp(lambda f: SURFACE(f, LEVEL, UPPER)[0], (field,), (change,))
    ahead, behind = [
        padded(crossings(field + step * np.float64(change), float(LEVEL), upper=UPPER))
        for step in (1e-6, -1e-6)
    ]
    np.testing.assert_allclose(tangent, (ahead - behind) / 2e-6, atol=1e-5)


def test_a_traced_surface_that_does_not_fit_is_an_error():
    with fails_while_running("there is room for 120 and 150"):
        jax.block_until_ready(SURFACE(noise(6, 6, 6), LEVEL, UPPER))


def test_a_capture_needs_capacities():
    field = wp.array(noise(3, 3, 3))
    with pytest.raises(RuntimeError, match="without `vertex_capacity`"), wp.ScopedCapture():
        MarchingCubes.extract(field)


@pytest.mark.parametrize(
    "options, error, message",
    [
        ({"field": noise(2, 2, 2)}, TypeError, "must be a Treadle array"),
        ({"field": wp.zeros((2, 2))}, ValueError, "must be a 3D array"),
        ({"field": wp.zeros((2, 1, 2))}, ValueError, "at least 2 nodes"),
        ({"field": wp.zeros((2, 2, 2), wp.float64)}, TypeError, "wp.float32, not float64"),
        ({"field": wp.full((2, 2, 2), np.nan)}, ValueError, r"NaN at \[0, 0, 0\]"),
        ({"threshold": np.nan}, ValueError, "not NaN"),
        ({"threshold": None}, TypeError, "must be a number"),
        ({"lower": (1, 2)}, ValueError, "three numbers"),
        ({"vertex_capacity": 5}, TypeError, "give both"),
        ({**ROOM, "vertex_capacity": 0}, ValueError, "must be from 1"),
        ({**ROOM, "triangle_capacity": 2**30}, ValueError, "must be from 1"),
        ({**ROOM, "triangle_capacity": 2.5}, TypeError, "must be an integer"),
    ],
)
def test_bad_arguments_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        MarchingCubes.extract(**{"field": wp.zeros((2, 2, 2))} | options)


def test_a_field_must_have_the_object_s_shape():
    with pytest.raises(ValueError, match="call `resize` first"):
        MarchingCubes(2, 2, 3).surface(wp.zeros((2, 2, 2)), 0.0)
