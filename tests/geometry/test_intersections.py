"""The tests of `treadle.geometry`, against exact arithmetic on shapes that often just touch."""

import itertools
from fractions import Fraction
from typing import Any

import numpy as np
import pytest

import treadle as wp
from treadle import geometry

VECTORS = pytest.mark.parametrize("vec", [wp.vec3, wp.vec3d])
FLAT = np.float64([[0, 0, 0], [1, 0, 0], [0, 1, 0]])


@wp.kernel
def against_boxes(points: wp.array2d[Any], hits: wp.array2d[bool]):
    i = wp.tid()
    a, b, c, lower, upper = points[i, 0], points[i, 1], points[i, 2], points[i, 3], points[i, 4]
    hits[i, 0] = geometry.intersect_aabb_aabb(wp.min(a, b), wp.max(a, b), lower, upper)
    hits[i, 1] = geometry.intersect_seg_aabb(a, b, lower, upper)
    hits[i, 2] = geometry.intersect_tri_aabb(a, b, c, lower, upper)


@wp.kernel
def against_triangles(points: wp.array2d[Any], ids: wp.array[wp.vec3i], hits: wp.array2d[bool]):
    i = wp.tid()
    a, b, c = points[i, 0], points[i, 1], points[i, 2]
    p, q, r = points[i, 3], points[i, 4], points[i, 5]
    hits[i, 0] = geometry.intersect_seg_tri(p, q, a, b, c, tol=0.0)
    hits[i, 1] = geometry.intersect_tri_tri(a, b, c, p, q, r, tol=0.0)
    hits[i, 2] = geometry.intersect_tri_tri_self(a, b, c, p, q, r, wp.vec3i(0, 1, 2), ids[i], 0.0)


def run(kernel, points, vec, *others):
    hits = wp.zeros((len(points), 3), bool)
    wp.launch(kernel, len(points), [wp.array(points, vec), *others, hits])
    return hits.numpy()


def clipped(polygon, half_spaces):
    """The corners of what is left where `dot(normal, p - origin) >= 0` for each."""
    polygon = [np.array([Fraction(x) for x in p]) for p in polygon.tolist()]
    for normal, origin in half_spaces:
        normal, origin, kept = normal.astype(object), origin.astype(object), []
        heights = [normal @ (p - origin) for p in polygon]
        for k, (p, height) in enumerate(zip(polygon, heights, strict=True)):
            if heights[k - 1] * height < 0:
                kept.append(p + (polygon[k - 1] - p) * (height / (height - heights[k - 1])))
            if height >= 0:
                kept.append(p)
        polygon = kept
    return polygon


def normal_of(corners):
    return np.cross(corners[1] - corners[0], corners[2] - corners[0])


def sides_of(corners):
    normal = normal_of(corners)
    walls = [(np.cross(normal, corners[k] - corners[k - 1]), corners[k]) for k in range(3)]
    return [(normal, corners[0]), (-normal, corners[0]), *walls]


@pytest.fixture(scope="module")
def boxes():
    points = np.random.default_rng(0).integers(-2, 3, (500, 5, 3))
    points[:, 3:].sort(1)
    points[::7, 1], points[::5, 2] = points[::7, 0], points[::5, 0]
    expected, axes = [], np.eye(3, dtype=int)
    for a, b, c, lower, upper in points:
        walls = [*[(x, lower) for x in axes], *[(-x, upper) for x in axes]]
        overlap = (np.maximum(np.minimum(a, b), lower) <= np.minimum(np.maximum(a, b), upper)).all()
        expected.append(
            [overlap, *[bool(clipped(np.array(x), walls)) for x in ([a, b], [a, b, c])]]
        )
    return points, np.array(expected)


@pytest.fixture(scope="module")
def triangles():
    random, cases = np.random.default_rng(1), []
    while len(cases) < 600:
        vertices = random.integers(-2, 3, (6, 3))
        if len(cases) % 3 == 0:
            vertices[:, random.integers(3)] = 0
        ids = random.permutation(6)[:3] if len(cases) % 2 else np.arange(3, 6)
        a, b, shared = vertices[:3], vertices[ids], vertices[ids[ids < 3]].astype(object)
        if normal_of(a).any() and normal_of(b).any():
            common = clipped(b, sides_of(a))
            beyond = common if len(shared) != 1 else [p for p in common if (p != shared[0]).any()]
            if len(shared) == 2:
                beyond = [p for p in common if normal_of([*shared, p]).any()]
            hits = [bool(x) for x in (clipped(b[:2], sides_of(a)), common, beyond)]
            cases.append(([*a, *b], ids, hits))
    return [np.array(each) for each in zip(*cases, strict=True)]


@VECTORS
@pytest.mark.parametrize("scale, shift", [(1, 0), (2.0**-100, 0), (2.0**100, 0), (0.25, 4096)])
def test_answers_are_exact_on_a_lattice_at_any_scale(boxes, triangles, vec, scale, shift):
    points, expected = boxes
    assert (run(against_boxes, points * scale + shift, vec) == expected).all()
    assert expected.any(0).all() and not expected.all(0).any()
    points, ids, expected = triangles
    ids = wp.array(ids, wp.vec3i)
    assert (run(against_triangles, points * scale + shift, vec, ids) == expected).all()
    assert expected.any(0).all() and not expected.all(0).any()


@VECTORS
def test_a_shared_corner_is_contact_whatever_the_rounding(vec):
    random = np.random.default_rng(2)
    for own, other in itertools.product(range(3), repeat=2):
        points = random.normal(size=(300, 6, 3)) * 100
        points[:, 3 + other] = points[:, own]
        hits = run(against_triangles, points, vec, wp.full(300, wp.vec3i(3, 4, 5)))
        assert hits[:, 1:].all() and (other == 2 or hits[:, 0].all())
        points[:, 3], points[:, 4] = points[:, own], points[:, own] + 1
        assert run(against_boxes, points, vec)[:, 0 if own < 2 else 2 :].all()


@VECTORS
def test_no_segment_slips_between_two_triangles(vec):
    random = np.random.default_rng(3)
    a, b, side, through = random.normal(size=(4, 2000, 3))
    on_edge = a + (b - a) * random.uniform(0.1, 0.9, (2000, 1))
    ends, ids = [on_edge + through, on_edge - through, a], wp.full(2000, wp.vec3i(3, 4, 5))
    halves = [a, b, a + side], [b, a, a - side]
    hits = [run(against_triangles, np.stack([*x, *ends], 1), vec, ids)[:, 0] for x in halves]
    assert (hits[0] | hits[1]).all()


@VECTORS
def test_the_tolerance_is_a_volume_and_does_not_widen_a_triangle(vec):
    def meet(lift, *tol, scale=1.0, slide=0.0):
        a, b = [[vec(p * scale) for p in x] for x in (FLAT, FLAT + [slide, 0, lift])]
        ids = wp.vec3i(0, 1, 2), wp.vec3i(3, 4, 5)
        (answer,) = {
            geometry.intersect_tri_tri(*a, *b, *tol),
            geometry.intersect_seg_tri(*b[:2], *a, *tol),
            geometry.intersect_tri_tri_self(*a, *b, *ids, *tol),
        }
        return answer

    assert meet(9e-7) is True and meet(1.1e-6) is False and not meet(1e-20, 0.0)
    assert meet(-0.124, wp.float64(0.125)) and not meet(0.125, wp.float32(0.125))
    assert meet(0.124, 1.0, scale=2) and not meet(0.125, 1.0, scale=2)
    assert meet(0.1, 0.5, slide=1) and not meet(0.1, 0.5, slide=1.001)
    rounded = float(np.float32(1e-6))  # It is just below the default.
    assert meet(rounded) and not meet(rounded, wp.float32(1e-6))


@VECTORS
def test_the_builtin_has_the_default_tolerance_but_shrinks_it_for_small_triangles(vec):
    for scale in 1, 1e-4:
        for lift, meets in (9e-7, 1), (1.1e-6, 0):
            corners = np.concatenate([FLAT, FLAT + [0, 0, lift]]) * scale
            assert wp.intersect_tri_tri(*map(vec, corners)) == meets


def test_a_triangle_of_no_area_and_a_nan_meet_no_triangle():
    line, ids = [[-1, 0, 0], [1, 0, 0], [0, 0, 0]], wp.full(3, wp.vec3i(3, 4, 5))
    points = np.array([[*line, *FLAT], [*FLAT, *FLAT * np.nan], [*FLAT * np.nan, *FLAT]])
    assert not run(against_triangles, points, wp.vec3, ids).any()


def test_points_must_have_one_precision():
    with pytest.raises((TypeError, wp.CompileError), match="intersect_seg_aabb"):
        geometry.intersect_seg_aabb(wp.vec3(), wp.vec3d(), wp.vec3(), wp.vec3())


@pytest.mark.parametrize(
    "name, feature",
    [("IsoSurfaceNets", "surface nets"), ("swept_volume_sdf", "swept volumes")],
)
def test_the_rest_of_the_module_says_that_it_is_missing(name, feature):
    with pytest.raises(AttributeError, match=f"does not support {feature}"):
        getattr(geometry, name)
    with pytest.raises(ImportError, match=f"does not support {feature}"):
        exec(f"from treadle.geometry import {name}")
