"""The arguments, options and results of `torch_kernel`."""

import copy
import inspect
import pickle
import subprocess
import sys
from typing import Any

import cloudpickle
import jax
import numpy as np
import pytest
import torch

import treadle as wp
from support.torch_kernels import Doubles, decay, decayed, deposit, drag, ping_pong, random
from treadle._torch.tensors import TORCH_DTYPES
from treadle._types import SCALAR_TYPES

STEP = wp.torch_kernel(decay)


def test_importing_treadle_imports_neither_library_and_pytorchs_layer_needs_no_jax():
    program = """
import sys, treadle as wp
assert not {"jax", "torch"} & set(sys.modules)
import torch
from support.torch_kernels import CASES
for case in CASES["stencil"], CASES["ping-pong"]:
    x, gain = case.arguments()
    case.ours(x.requires_grad_(), gain)[0].sum().backward()
assert "jax" not in sys.modules and "torch._dynamo" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=__file__.rsplit("/", 2)[0])


@pytest.mark.parametrize("kind", ["kernel", "callable"])
def test_the_options_are_those_for_jax(kind):
    ours, theirs = (getattr(wp, f"{library}_{kind}") for library in ("torch", "jax"))
    assert inspect.signature(ours) == inspect.signature(theirs)


def test_values_and_gradients_have_the_bits_that_they_have_in_jax():
    args = random(50, 3), random(3), random(50, 3, seed=1)
    seeds = [random(50, 3, seed=2), random(50, seed=3)]
    options = {"num_outputs": 2, "in_out_argnames": ["v"]}
    results, pull_back = torch.func.vjp(wp.torch_kernel(drag, **options), *args)
    with jax.enable_x64(True):
        theirs, their_pull_back = jax.vjp(
            wp.jax_kernel(drag, **options), *[x.numpy() for x in args]
        )
        expected = *theirs, *their_pull_back([x.numpy() for x in seeds])
    for found, wanted in zip((*results, *pull_back(seeds)), expected, strict=True):
        assert np.array_equal(found, wanted)


@wp.kernel
def where_it_is(x: wp.array2d[float], address: wp.array[wp.uint64]):
    address[0] = x.ptr


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: torch.compile(f, backend="aot_eager")])
def test_a_contiguous_tensor_is_not_copied(wrap):
    f, whole = wrap(wp.torch_kernel(where_it_is, launch_dims=1, output_dims=1)), torch.ones(4, 3)
    for x in whole, whole[1:], torch.nn.Parameter(whole):
        assert f(x)[0].item() == x.data_ptr()


class Subclass(torch.Tensor):
    pass


def misaligned(x):
    return torch.frombuffer(bytearray(b"?" + x.numpy().tobytes()), dtype=x.dtype, offset=1)


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x.repeat_interleave(2)[::2],
        lambda x: torch.complex(x, -x).conj().imag,
        lambda x: torch._neg_view(-x),
        lambda x: x.as_subclass(Subclass),
        misaligned,
        lambda x: x.numpy(),
        lambda x: wp.from_torch(x),
    ],
)
def test_an_array_may_have_any_layout_or_be_another_librarys(form):
    for x in random(3), random(5), random(5, seed=1):
        assert torch.equal(STEP(form(x), 0.5)[0], STEP(x, 0.5)[0])


def test_tensors_without_memory():
    assert STEP(torch._efficientzerotensor(2, dtype=torch.float64), 1.0)[0].tolist() == [0, 0]
    assert STEP(random(0), 1.0)[0].shape == (0,)
    (y,) = STEP(random(3).to("meta"), 1.0)
    assert (y.shape, y.device.type) == ((3,), "meta")


def test_each_call_sees_its_own_numbers_and_options():
    x = random(4)
    for dt in 0.5, 1, 0.25, np.float32(2), wp.float64(3), torch.tensor(4.0), torch.tensor(5), True:
        torch.testing.assert_close(STEP(x, dt)[0], decayed(x, float(dt)))
    for count in 1, 2, (3,), [4], 1:
        (y,) = STEP(dt=0.5, x=x, launch_dims=count, output_dims={"y": 5})
        assert len(y) == 5 and y.count_nonzero() == np.prod(count)
    count = torch.tensor(1)
    assert [len(STEP(x, 0.5, launch_dims=count.add_(1))[0]) for _ in range(2)] == [2, 3]


@wp.kernel
def copy_value(value: Any, x: wp.array[Any], out: wp.array[Any]):
    out[wp.tid()] = x[wp.tid()]
    out[0] = x.dtype(value)


def test_zero_keeps_its_sign():
    f = wp.torch_kernel(copy_value)
    assert [f(zero, torch.ones(1))[0].signbit().item() for zero in (0.0, -0.0)] == [False, True]


@pytest.mark.parametrize("scalar", SCALAR_TYPES)
def test_a_generic_kernel_takes_every_type(scalar):
    x = torch.tensor([0, 0, 1]).to(TORCH_DTYPES[scalar._numpy_])
    (out,) = wp.torch_kernel(copy_value)(scalar(1), x)
    assert out.dtype is x.dtype and out.double().tolist() == [1, 0, 1]


def test_a_generic_kernel_keeps_a_python_floats_digits_and_finds_components():
    f = wp.torch_kernel(copy_value)
    assert f(0.3, random(2))[0][0] == 0.3
    assert f(2.0, torch.zeros(2, 3))[0].tolist() == [[2, 2, 2], [0, 0, 0]]


@wp.kernel
def shift(x: wp.array[float], offset: wp.array[float], count: wp.int8, y: wp.array[float]):
    y[wp.tid()] = x[wp.tid()] + float(count)
    if offset:
        y[wp.tid()] += offset[0]


def test_an_input_may_be_absent():
    f, x = wp.torch_kernel(shift), torch.zeros(1)
    assert [f(x, offset, 1)[0].item() for offset in (None, x + 2, None, x + 3)] == [1, 3, 1, 4]


def test_an_integer_that_does_not_fit_is_refused_even_in_a_tensor():
    f, x = wp.torch_kernel(shift), torch.zeros(1)
    assert torch.vmap(f, (None, None, 0))(x, None, torch.tensor([1, 2]))[0].tolist() == [[1], [2]]
    assert f(x, None, 1)[0] == 1
    for count in 300, torch.tensor(300):
        with pytest.raises((OverflowError, AssertionError), match="`count`.*int8"):
            f(x, None, count)
    for count in 1.5, torch.tensor(1.5):
        with pytest.raises(TypeError, match="`count`"):
            f(x, None, count)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: STEP(x.float(), 1.0), TypeError, r"`x`.*\.to\(torch.float64\)"),
        (lambda x: STEP(x[None], 1.0), TypeError, "1-D tensor.*`torch.vmap`"),
        (lambda x: STEP([1.0], 1.0), TypeError, "`x`: expected an array"),
        (lambda x: STEP(STEP(x, 1.0), 1.0), TypeError, "returns a list, so unpack it"),
        (lambda x: STEP(x, x), TypeError, "`dt`.*tensor of shape"),
        (lambda x: STEP(x), TypeError, "from PyTorch, but got no `dt`"),
        (lambda x: STEP(x, 1.0, x), TypeError, "are returned, not passed"),
        (lambda x: STEP(x, 1.0, dim=3), TypeError, "launch_dims"),
        (lambda x: STEP(x, 1.0, vmap_method="?"), ValueError, "vmap_method"),
        (lambda x: STEP(x.to_sparse(), 1.0), TypeError, "to_dense"),
        (lambda x: STEP(x, 1.0, launch_dims=4), IndexError, "thread 3: index 3 is out of bounds"),
        (lambda x: wp.torch_kernel(drag)(x[None], x, x[None]), TypeError, "`v`.*in_out_argnames"),
        (lambda x: wp.torch_kernel(ping_pong), TypeError, "torch_kernel takes a function decor"),
        (lambda x: wp.torch_callable(decay), TypeError, "for a kernel, use torch_kernel"),
        (lambda x: STEP(wp.fields.as_field([I], x.numpy()), 1.0), TypeError, "takes no fields"),
        (lambda x: STEP(x, 1.0, output_dims=wp.fields.domain({I: 3})), TypeError, "or domains"),
        (
            lambda x: wp.torch_kernel(shift)(x.float(), x.float().to("meta"), 1),
            RuntimeError,
            "is on cpu",
        ),
    ],
)
def test_a_mistake_is_named(call, error, message):
    STEP(x := random(3), 1.0)
    with pytest.raises(error, match=message):
        call(x)


I = wp.fields.Dimension("I")  # noqa: E741


def test_a_backward_pass_sees_the_values_of_its_call_or_refuses():
    dt, numbers = random().requires_grad_(), np.array([1.0, 2.0])
    (y,) = STEP(numbers, dt)
    numbers[:] = 0
    assert torch.autograd.grad(y.sum(), dt)[0] == -4
    (y,) = STEP(x := random(2), dt)
    x.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_a_backward_pass_keeps_only_what_it_reads():
    mass, grid, saved = random(4).requires_grad_(), random(2).requires_grad_(), []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        (total,) = wp.torch_kernel(deposit, in_out_argnames=["grid"])(mass, grid)
    assert [x.shape for x in saved] == [mass.shape]
    total.mul_(2).sum().backward()
    assert grid.grad.tolist() == [2, 2]


@wp.kernel
def square_and_root(x: Doubles, square: Doubles, root: Doubles, count: wp.array[int]):
    square[0], root[0] = x[0] * x[0] + x[0], wp.pow(x[0], wp.float64(0.25))
    count[0] = 1


def both(x: Doubles, square: Doubles, root: Doubles, count: wp.array[int]):
    wp.launch(square_and_root, 1, [x, square, root, count])


@pytest.mark.parametrize("f", [wp.torch_kernel(square_and_root, 3), wp.torch_callable(both, 3)])
def test_an_unused_result_has_no_part_in_a_gradient(f):
    square, _, count = f(x := torch.zeros(1).double().requires_grad_())
    assert torch.autograd.grad(square.sum(), x)[0] == 1 and not count.requires_grad
    assert torch.func.grad(lambda x: f(x)[0].sum())(x) == 1


@wp.struct
class State:
    rate: wp.float64
    pull: wp.vec2d
    x: Doubles


@wp.kernel
def grow(state: State):
    state.x[wp.tid()] = state.x[wp.tid()] * state.rate + state.pull[1]


def test_a_struct_is_a_pytree_whose_members_all_have_gradients():
    step = wp.torch_kernel(grow, in_out_argnames=["state"])
    state = State(random() * 0 + 2, torch.tensor([0.0, 1.0]).double(), torch.ones(3).double())
    assert step(state)[0].x.tolist() == [3, 3, 3] and state.x.tolist() == [1, 1, 1]
    slope = torch.func.grad(lambda state: step(state)[0].x.sum())(state)
    assert (slope.rate, slope.pull.tolist(), slope.x.tolist()) == (3, [0, 3], [2, 2, 2])
    states = torch.utils._pytree.tree_map(lambda x: torch.stack([x, 2 * x]), state)
    assert torch.vmap(step)(states)[0].x[:, 0].tolist() == [3, 10]
    rate = torch.nn.Parameter(random())
    step(State(rate, (0, 1), state.x))[0].x.sum().backward()
    assert rate.grad == 3


def test_a_launch_still_takes_a_struct_whose_number_came_as_a_tensor():
    state = State(torch.tensor(2.0).double(), torch.ones(2).double(), wp.ones(2, wp.float64))
    wp.launch(grow, 2, [state])
    assert state.x.numpy().tolist() == [3, 3]


@wp.kernel
def row_sums(x: wp.array2d[float], out: wp.array[float]):
    row, lane = wp.tid()
    wp.tile_store(out, wp.tile_sum(wp.tile(x[row, lane] * x[row, lane])), offset=row)


def test_blocks_are_real():
    f, x = wp.torch_kernel(row_sums, output_dims=2, block_dim=8), torch.ones(2, 8)
    assert f(x)[0].tolist() == [8, 8]
    assert torch.equal(torch.func.grad(lambda x: f(x)[0].sum())(x), 2 * x)


@wp.kernel
def crowding(grid: wp.uint64, x: wp.array[wp.vec3], out: wp.array[float]):
    i = wp.tid()
    for j in wp.hash_grid_query(grid, x[i], 1.0):
        out[i] += wp.length_sq(x[i] - x[j])


def test_a_backward_pass_sees_the_grid_of_its_call_or_refuses():
    x = torch.tensor([[0.0, 0, 0], [0.5, 0, 0], [5, 5, 5]], requires_grad=True)
    f, grid = wp.torch_kernel(crowding), wp.HashGrid(8, 8, 8)
    grid.build(wp.from_torch(x.detach(), wp.vec3), 1.0)
    (by_value,), (by_id,) = f(grid, x), f(grid.id, x)
    assert by_value.tolist() == by_id.tolist() == [0.25, 0.25, 0]
    compiled = torch.compile(lambda x: f(grid, x)[0], fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(x), by_value)
    assert torch.autograd.grad(by_id.sum(), x, retain_graph=True)[0][0, 0] == -2
    grid.build(wp.full(3, wp.vec3(5.0)), 1.0)
    assert torch.autograd.grad(by_value.sum(), x)[0][0, 0] == -2
    with pytest.raises(RuntimeError, match="built again"):
        by_id.sum().backward()
    assert torch.equal(compiled(x), f(grid, x)[0])
    compiled(x).sum().backward()


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.step, self.steps = wp.torch_kernel(decay), wp.torch_callable(ping_pong)
        self.generic, self.dt = wp.torch_kernel(copy_value), torch.nn.Parameter(random())

    def forward(self, x):
        return self.generic(0.5, self.steps(self.step(x, self.dt)[0], self.dt)[0])[0]


@pytest.mark.parametrize(
    "copied", [copy.deepcopy, *[lambda x, m=m: m.loads(m.dumps(x)) for m in (pickle, cloudpickle)]]
)
def test_a_model_can_be_copied_before_and_after_a_call(copied):
    model, x = Model(), random(3)
    before, expected = copied(model), model(x)
    assert torch.equal(before(x), expected) and torch.equal(copied(model)(x), expected)
