"""A resource is a struct of arrays: JAX takes it as a value, and its floats have derivatives."""

import jax
import numpy as np
import pytest

import treadle as wp
from support.grid_kernels import around, gather
from support.jax_kernels import Floats, assert_same, fails_while_running
from treadle._library.handles import record_type, resource
from treadle._library.hash_grid import Grid
from treadle._library.nearest_image import GridWithBox
from treadle._runtime.resources import Resource

pytestmark = pytest.mark.filterwarnings("error:.*Python callback")

Points = wp.array[wp.vec3]
NEAR = np.float32([[0.5, 0.5, 0.5], [0.6, 0.5, 0.5], [4.5, 0.5, 0.5]])
FAR = np.float32([[0.5, 0.5, 0.5], [4.6, 0.5, 0.5], [4.5, 0.5, 0.5]])
X = np.float32([1, 10, 100])


@wp.struct
class Heights:
    KIND, NAME = 1000, "Terrain"

    count: int
    heights: Floats


class Terrain(Resource):
    """The least resource that holds floats, as a mesh does."""

    LAYOUT = Heights

    def __init__(self):
        super().__init__(wp.get_device(), ())

    def build(self, heights):
        members = self._room_for(lengths := {"heights": len(heights)})
        wp.copy(members.arrays["heights"], heights)
        self._publish(members, lengths, count=len(heights))
        return self

    def _lengths_in_use(self, record):
        return {"heights": record["count"]}


@wp.kernel
def squared_heights(terrain: wp.uint64, out: Floats):
    height = resource(terrain, Heights).heights[wp.tid()]
    out[wp.tid()] = height * height


@wp.kernel
def heights_by_ids(terrains: wp.array[wp.uint64], out: Floats):
    out[wp.tid()] = resource(terrains[wp.tid()], Heights).heights[wp.tid()]


@wp.struct
class Scene:
    grid: wp.uint64
    points: Points


@wp.kernel
def gather_in(scene: Scene, x: Floats, out: Floats):
    out[wp.tid()] = around(scene.grid, scene.points[wp.tid()], x)


def built(points):
    grid = wp.HashGrid(8, 8, 8)
    grid.build(points, 1.0)
    return grid


def test_floats_behind_an_id_have_gradients_on_a_tape():
    x, y = (wp.array(values, float, requires_grad=True) for values in (X, -X))
    squares, picked = wp.zeros(3), wp.zeros(3)
    with wp.Tape() as tape:
        first, second = Terrain().build(x), Terrain().build(y)
        wp.launch(squared_heights, 3, [first.id, squares])
        ids = wp.array([first.id, second.id, second.id], wp.uint64)
        wp.launch(heights_by_ids, 3, [ids, picked])
    tape.backward(grads={squares: wp.ones(3), picked: wp.ones(3)})
    assert (x.grad.list(), y.grad.list()) == ([3, 20, 200], [0, 1, 1])


def test_floats_behind_an_id_have_derivatives_in_a_callable():
    def function(x: Floats, out: Floats):
        terrain = Terrain().build(x)
        wp.launch(squared_heights, 3, [terrain.id, out])

    assert_same(jax.grad(lambda x: wp.jax_callable(function)(x)[0].sum())(X), 2 * X)


def test_the_derivative_by_a_resource_is_a_resource():
    f, terrain = wp.jax_kernel(squared_heights, launch_dims=3), Terrain().build(wp.array(X))
    gradient = jax.grad(lambda terrain: f(terrain)[0].sum(), allow_int=True)(terrain)
    assert isinstance(gradient, Terrain)
    assert_same(jax.tree.leaves(gradient)[-1], 2 * X)


def test_a_grid_is_a_value_under_jit_and_vmap():
    grid, f = built(NEAR), wp.jax_kernel(gather)
    jitted = jax.jit(lambda grid, points: f(grid.id, points, X)[0])
    first = jitted(grid, NEAR)
    grid.build(FAR, 1.0)
    assert (first.tolist(), jitted(grid, FAR).tolist()) == ([11, 11, 100], [1, 110, 110])
    grids = jax.tree.map(lambda *leaves: np.stack(leaves), built(NEAR), grid)
    assert jax.vmap(jitted)(grids, np.stack([NEAR, FAR])).tolist() == [[11, 11, 100], [1, 110, 110]]


def test_a_grid_may_be_a_field_of_a_struct():
    out = jax.jit(wp.jax_kernel(gather_in))(Scene(grid=built(NEAR), points=NEAR), X)
    assert out[0].tolist() == [11, 11, 100]


@pytest.mark.parametrize("mode", [wp.JaxCallableGraphMode.JAX, wp.JaxCallableGraphMode.NONE])
def test_a_callable_takes_a_grid(mode):
    def function(grid: wp.uint64, points: Points, x: Floats, out: Floats):
        wp.launch(gather, 3, [grid, points, x, out])

    f = jax.jit(wp.jax_callable(function, graph_mode=mode))
    assert f(built(NEAR), NEAR, X)[0].tolist() == [11, 11, 100]
    assert f(built(FAR), FAR, X)[0].tolist() == [1, 110, 110]


def test_a_grid_that_was_never_built_is_empty():
    assert wp.jax_kernel(gather)(wp.HashGrid(2, 2, 2), NEAR, X)[0].tolist() == [0, 0, 0]


def test_a_function_with_its_own_gradient_may_query_a_traced_grid():
    @wp.func
    def ruled(grid: wp.uint64, point: wp.vec3, value: float):
        return value

    @wp.func_grad(ruled)
    def _(grid: wp.uint64, point: wp.vec3, value: float, cotangent: float):
        for _j in wp.hash_grid_query(grid, point, 0.4):
            wp.adjoint[value] += cotangent

    @wp.kernel
    def apply(grid: wp.uint64, points: Points, x: Floats, out: Floats):
        out[wp.tid()] = ruled(grid, points[wp.tid()], x[wp.tid()])

    def function(points: Points, x: Floats, out: Floats):
        grid = built(points)
        wp.launch(apply, 3, [grid.id, points, x, out])

    gradient = jax.grad(lambda x: wp.jax_callable(function)(NEAR, x)[0].sum())(X)
    assert gradient.tolist() == [2, 2, 1]


def test_a_captured_tape_follows_later_builds_until_the_grid_outgrows_its_arrays():
    grid, points = built(NEAR), wp.array(NEAR, wp.vec3)
    x, out = wp.array(X, requires_grad=True), wp.zeros(3, requires_grad=True)
    with wp.ScopedCapture() as capture:
        with wp.Tape() as tape:
            wp.launch(gather, 3, [grid.id, points, x, out])
        tape.backward(grads={out: wp.array(X)})
    points.assign(FAR)
    grid.build(points, 1.0)
    wp.capture_launch(capture.graph)
    assert x.grad.list() == [1, 110, 110]
    grid.build(np.full((5000, 3), 2.5, np.float32), 1.0)
    with pytest.raises(RuntimeError, match="has moved to larger arrays"):
        wp.capture_launch(capture.graph)


def test_mistakes_with_a_resource_are_explained():
    grid = built(NEAR)
    with pytest.raises(TypeError, match="parameter `points`: a HashGrid goes where"):
        wp.jax_kernel(gather)(grid, grid, X)
    with fails_while_running("not the id of a live HashGrid"):
        jax.block_until_ready(wp.jax_kernel(gather)(Terrain(), NEAR, X))
    with pytest.raises(TypeError, match="has become a JAX value"):
        jax.jit(lambda grid: grid.build(NEAR, 1.0))(grid)
    with pytest.raises(TypeError, match="parameter `grid`: expected uint64"):
        wp.launch(gather, 3, [grid, NEAR, X, wp.zeros(3)])


def test_a_grid_s_record_is_where_exported_kernels_read_it():
    offsets = {name: field.offset for name, field in record_type(Grid)._fields_.items()}
    assert (Grid.KIND, list(offsets.values())) == (1, [0, 8, 12, 16, 28, 32, 40, 48, 56, 64, 136])
    whole = {name: field.offset for name, field in record_type(GridWithBox)._fields_.items()}
    assert whole == offsets | {"lattice32": 152, "lattice64": 160}
