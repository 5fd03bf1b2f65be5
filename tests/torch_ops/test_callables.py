"""What is particular to `torch_callable`."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import treadle as wp
from support.torch_kernels import CASES, Doubles, cube, decay, decayed, ping_pong, random
from treadle._torch import binding


def slopes(f, x):
    """By autograd, which reverses the whole trace, and by `torch.func`, which goes step by step."""
    leaf = x.clone().requires_grad_()
    (whole,) = torch.autograd.grad(f(leaf)[0].sum(), leaf)
    torch.testing.assert_close(whole, torch.func.grad(lambda x: f(x)[0].sum())(x))
    return whole


def test_a_function_is_traced_once_for_each_shape_and_python_number():
    traces = []

    def f(x: Doubles, dt: wp.float64, out: Doubles):
        traces.append(len(x))
        wp.launch(decay, len(x), [x, dt, out])

    step = wp.torch_callable(f)
    for length, dt in (3, 0.5), (3, 0.5), (4, 0.5), (4, 1.0), (4, random()), (4, random(seed=1)):
        torch.testing.assert_close(step(x := random(length), dt)[0], decayed(x, dt))
    assert traces == [3, 4, 4, 4]
    wp.clear_jax_callable_graph_cache(step)
    assert step.graph_cache_size == 0


@pytest.mark.parametrize("name", ["ping-pong", "trajectory", "rows", "strided"])
def test_a_call_and_its_backward_pass_are_one_operator_each(name):
    names = []

    class Noting(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            names.append(operator.namespace)
            return operator(*args, **kwargs or {})

    with Noting():
        CASES[name].ours(*[x.requires_grad_() for x in CASES[name].arguments()])[0].sum().backward()
    assert names.count("treadle") == 2


@wp.kernel
def advance_row(rows: wp.array2d[wp.float64], t: int, gain: wp.float64):
    rows[t + 1, wp.tid()] = gain * wp.sin(rows[t, wp.tid()])


def test_a_backward_pass_saves_only_the_rows_that_steps_write():
    def f(gain: wp.float64, rows: wp.array2d[wp.float64]):
        for t in range(len(rows) - 1):
            wp.launch(advance_row, rows.shape[1], [rows, t, gain])

    rows, gain, sizes = random(50, 16), random().requires_grad_(), []

    class Noting(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            if operator.namespace == "treadle":
                sizes.append(binding._by_key[args[0]]._graph._workspace_size)
            return operator(*args, **kwargs or {})

    (result,) = wp.torch_callable(f, in_out_argnames=["rows"])(gain, rows)
    with Noting():
        result.backward(rows)
    assert 0 < max(sizes) < 3 * rows.nbytes


@wp.kernel
def halve(x: Doubles, flag: wp.array[int]):
    x[0] *= wp.float64(0.5)
    flag[0] = int(x[0] > wp.float64(1.0))


def until_small(x: Doubles):
    flag = wp.ones(1, int)
    wp.capture_while(flag, lambda: wp.launch(halve, 1, [x, flag]))


def test_a_loop_makes_each_members_own_trips():
    f, batch = (
        wp.torch_callable(until_small, in_out_argnames=["x"]),
        torch.tensor([[3.0], [12.0]]).double(),
    )
    assert [f(x)[0].item() for x in batch] == torch.vmap(f)(batch)[0].ravel().tolist() == [0.75] * 2
    assert slopes(f, batch[1]) == 1 / 16
    for jacobian in torch.func.jacfwd, torch.func.jacrev:
        assert torch.vmap(jacobian(f))(batch)[0].ravel().tolist() == [1 / 4, 1 / 16]
    compiled = torch.compile(f, fullgraph=True, backend="aot_eager")
    assert compiled(batch[1])[0] == 0.75
    with pytest.raises(Exception, match="`capture_while`, whose trips"):
        compiled(batch[1].clone().requires_grad_())


def test_a_rule_takes_the_place_of_the_derivative_and_must_be_linear():
    def with_rule(rule):
        def f(x: Doubles, out: Doubles):
            wp.custom_jvp(lambda: wp.launch(cube, len(x), [x, out]), rule, [x], [out])

        return wp.torch_callable(f)

    assert slopes(with_rule(lambda dx, dy: wp.copy(dy, dx)), random(2)).tolist() == [1, 1]
    with pytest.raises(wp.CompileError, match="linear"):
        slopes(with_rule(lambda dx, dy: wp.launch(cube, 2, [dx, dy])), random(2))


def test_floats_that_pass_as_integers_refuse_derivatives():
    def through_integers(x: Doubles, out: Doubles):
        wp.copy(out.view(wp.int64), wp.clone(x.view(wp.int64)))

    g, x = wp.torch_callable(through_integers), random(2, 3)
    assert torch.equal(torch.vmap(g)(x)[0], x) and torch.equal(g(x[0])[0], x[0])
    for derivative in (
        slopes,
        lambda g, x: torch.func.jacfwd(g)(x),
        lambda g, x: torch.func.jacrev(torch.vmap(g))(x[None]),
    ):
        with pytest.raises(NotImplementedError, match=r"floats as integers.*\.detach\(\)"):
            derivative(g, x[0])


@wp.kernel
def crowding(grid: wp.uint64, x: wp.array[wp.vec3], out: wp.array[float]):
    i = wp.tid()
    for j in wp.hash_grid_query(grid, x[i], 1.0):
        out[i] += wp.length_sq(x[i] - x[j])


def test_each_member_and_each_backward_pass_has_its_own_grid():
    def f(x: wp.array[wp.vec3], out: wp.array[float]):
        grid = wp.HashGrid(8, 8, 8)
        grid.build(x, 1.0)
        wp.launch(crowding, len(x), [grid.id, x, out])

    x, step = torch.tensor([[0.0, 0, 0], [0.5, 0, 0], [5, 5, 5]]), wp.torch_callable(f)
    assert slopes(step, x)[:, 0].tolist() == [-2, 2, 0]
    found = torch.vmap(step)(torch.stack([x, x.flip(0)]))[0]
    assert found.tolist() == [[0.25, 0.25, 0], [0, 0.25, 0.25]]


@wp.kernel
def distance(mesh: wp.uint64, out: wp.array[float]):
    query = wp.mesh_query_point_no_sign(mesh, wp.vec3(0.25, 0.25, 2.0), 10.0)
    out[0] = wp.mesh_eval_position(mesh, query.face, query.u, query.v).z


def test_a_mesh_that_is_built_inside_has_gradients_by_its_points():
    def f(points: wp.array[wp.vec3], out: wp.array[float]):
        mesh = wp.Mesh(points, wp.array([0, 1, 2], int))
        wp.launch(distance, 1, [mesh.id, out])

    found = slopes(
        wp.torch_callable(f, output_dims=1), torch.tensor([[0.0, 0, 0], [1, 0, 0], [0, 1, 0]])
    )
    assert found[:, 2].sum() == 1


def test_a_backward_pass_sees_an_outside_array_as_its_call_did():
    gain = torch.full((2,), 3.0).double()

    def f(x: Doubles, out: Doubles):
        wp.copy(out, x * shared)

    shared, step = wp.from_torch(gain), wp.torch_callable(f)
    (y,) = step(x := random(2).requires_grad_())
    gain.fill_(5.0)
    assert torch.autograd.grad(y.sum(), x)[0].tolist() == [3, 3]
    assert torch.equal(torch.vmap(step)(x[None])[0][0], 5 * x)


@wp.struct
class State:
    rate: wp.float64
    x: Doubles


def test_a_struct_goes_in_and_out():
    def f(state: State):
        wp.launch(decay, len(state.x), [wp.clone(state.x), state.rate, state.x])

    rate, x = random().requires_grad_(), random(3)
    (state,) = wp.torch_callable(f, in_out_argnames=["state"])(State(rate, x))
    torch.testing.assert_close(state.x, expected := decayed(x, rate))
    torch.testing.assert_close(*[torch.autograd.grad(y.sum(), rate) for y in (state.x, expected)])


def test_a_function_that_needs_the_host_runs_in_python_without_derivatives():
    def f(x: Doubles, scale: wp.float64, out: Doubles):
        out.assign(np.sort(x.numpy()) * scale)

    step, x = wp.torch_callable(f), random(2, 3)
    with pytest.warns(RuntimeWarning, match="`.numpy\\(\\)` needs the host"):
        assert torch.equal(step(x[0], 2.0)[0], 2 * x[0].sort().values)
    scales = torch.tensor([2.0, 4.0]).double()
    assert torch.equal(torch.vmap(step)(x, scales)[0], scales[:, None] * x.sort().values)
    compiled = torch.compile(step, fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(x[1], 2.0)[0], 2 * x[1].sort().values)
    with pytest.raises(NotImplementedError, match="callback, which has no derivatives"):
        slopes(lambda x: step(x, 2.0), x[0])


def test_the_callback_can_be_asked_for():
    step = wp.torch_callable(ping_pong, graph_mode=wp.JaxCallableGraphMode.NONE)
    assert torch.equal(step(x := random(3), 0.5)[0], CASES["ping-pong"].ours(x, 0.5)[0])


@wp.kernel
def announce(x: Doubles, y: Doubles):
    wp.printf("at %.1f\n", x[0])
    y[0] = x[0] * x[0]


@pytest.mark.parametrize("has_branch", [False, True])
def test_a_backward_pass_prints_nothing(capfd, has_branch):
    def f(x: Doubles, out: Doubles):
        wp.launch(announce, 1, [x, between := wp.empty_like(x)])
        wp.launch(cube, 1, [between, out])
        if has_branch:
            wp.capture_if(wp.zeros(1, int), out.zero_)

    x = torch.ones(1).double().requires_grad_()
    wp.torch_callable(f)(x)[0].backward()
    assert x.grad == 6 and capfd.readouterr().out == "at 1.0\n"


def test_writing_to_an_input_is_refused():
    def f(x: Doubles, out: Doubles):
        x.zero_()

    with pytest.raises(TypeError, match="writes to its input `x`, but a call leaves its inputs"):
        wp.torch_callable(f)(random(2))
