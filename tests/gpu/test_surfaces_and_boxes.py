"""Marching cubes, intersections and periodic grids give the same bits on both devices."""

import numpy as np
import pytest

import treadle as wp
from support.graphs import run_or_replay
from support.periodic_boxes import SKEWED, find_neighbours, soft_energy
from support.surfaces import noise


def assert_same_on_both(compute):
    results = []
    for device in "cpu", "cuda:0":
        with wp.ScopedDevice(device):
            arrays = compute()
        assert all(x.device == device and x.numpy().any() for x in arrays)
        results.append([x.numpy().tobytes() for x in arrays])
    assert results[0] == results[1]


@wp.kernel
def spread(vertices: wp.array[wp.vec3], total: wp.array[float]):
    total[0] += wp.length_sq(vertices[wp.tid()])


@pytest.mark.parametrize("is_captured", [False, True])
def test_a_surface_and_its_gradient(is_captured):
    def compute():
        room = {"vertex_capacity": 400, "triangle_capacity": 600} if is_captured else {}
        cubes = wp.MarchingCubes(5, 6, 7, upper=(1, 2, 3), **room)
        field, total = wp.array(noise(5, 6, 7), requires_grad=True), wp.zeros(1, requires_grad=True)

        def differentiate():
            with wp.Tape() as tape:
                cubes.surface(field, 0.0)
                wp.launch(spread, len(cubes.verts), [cubes.verts, total])
            tape.backward(total)

        run_or_replay(differentiate, is_captured)
        return cubes.verts, cubes.indices, cubes.counts, field.grad

    assert_same_on_both(compute)


def test_a_surface_that_does_not_fit_is_an_error():
    field = wp.array(noise(5, 6, 7), device="cuda:0")
    with pytest.raises(ValueError, match="there is room for 3 and 2"):
        wp.MarchingCubes.extract(field, vertex_capacity=3, triangle_capacity=2)
        wp.synchronize()


@wp.kernel
def meetings(points: wp.array2d[wp.vec3], hits: wp.array2d[bool]):
    i = wp.tid()
    a, b, c = points[i, 0], points[i, 1], points[i, 2]
    p, q, r = points[i, 3], points[i, 4], points[i, 5]
    hits[i, 0] = wp.geometry.intersect_tri_tri(a, b, c, p, q, r)
    hits[i, 1] = wp.geometry.intersect_seg_tri(p, q, a, b, c)
    hits[i, 2] = wp.geometry.intersect_tri_aabb(a, b, c, wp.min(p, q), wp.max(p, q))
    hits[i, 3] = wp.geometry.intersect_seg_aabb(a, b, wp.min(p, q), wp.max(p, q))


def test_intersections():
    def compute():
        hits = wp.zeros((200, 4), bool)
        wp.launch(meetings, 200, [wp.array(np.round(noise(200, 6, 3)) / 3, wp.vec3), hits])
        return (hits,)

    assert_same_on_both(compute)


@pytest.mark.parametrize("is_captured", [False, True])
def test_a_periodic_grid_its_forces_and_its_stress(is_captured):
    def compute():
        x = wp.array(4 * noise(40, 3), wp.vec3, requires_grad=True)
        box, grid = wp.array([SKEWED], wp.mat33, requires_grad=True), wp.HashGrid(4, 4, 4)
        energy, met = wp.zeros(1, requires_grad=True), wp.zeros((40, 40), int)

        def differentiate():
            with wp.Tape() as tape:
                grid.build(x, 1.5, box=box)
                wp.launch(soft_energy, 40, [grid.id, x, 1.5, energy])
            tape.backward(energy)
            grid.build(x, 1.0, box=SKEWED, periodic=(True, False, True))
            wp.launch(find_neighbours, 40, [grid.id, x, 3.0, met])

        run_or_replay(differentiate, is_captured)
        wp.synchronize()
        return energy, met, x.grad, box.grad

    assert_same_on_both(compute)


def test_a_box_on_another_device_is_refused():
    grid, x = wp.HashGrid(2, 2, 2, "cuda:0"), wp.zeros(3, wp.vec3, device="cuda:0")
    with pytest.raises(RuntimeError, match="`box` is on cpu"):
        grid.build(x, 1.0, box=wp.ones(3, device="cpu"))
