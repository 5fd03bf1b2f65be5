"""`torch.compile`, `torch.export` and graphs."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.autograd import forward_ad

import treadle as wp
from support.cells import Cells
from support.torch_kernels import CASES, Doubles, decay, decayed, drag, ping_pong, random


@pytest.fixture(autouse=True)
def forget_compiled_functions():
    torch.compiler.reset()


def compiled(f, backend="aot_eager", **options):
    return torch.compile(f, fullgraph=True, backend=backend, **options)


def value_and_slopes(f, args):
    args = [x.clone().requires_grad_() for x in args]
    value = f(*args)
    return value, torch.autograd.grad(value, args)


@pytest.mark.parametrize("name", CASES)
def test_a_whole_graph_has_the_right_value_and_gradient(name):
    ours, theirs, _ = case = CASES[name]

    def loss_of(f):
        return lambda *args: sum(x.sin().sum() for x in f(*args))

    f = compiled(loss_of(ours))
    for args in case.arguments(), [-x for x in case.arguments()]:
        expected = value_and_slopes(loss_of(theirs), args)
        torch.testing.assert_close(value_and_slopes(f, args), expected)


def test_inductor_compiles_around_kernels_and_callables():
    step, steps = wp.torch_kernel(decay), wp.torch_callable(ping_pong)

    def loss(x, dt):
        return steps(step(x.t().reshape(-1)[::2].cos(), dt)[0] * 2, dt)[0].square().sum()

    args = random(4, 6), random(seed=1)
    expected = value_and_slopes(loss, args)
    torch.testing.assert_close(value_and_slopes(compiled(loss, "inductor"), args), expected)


@pytest.mark.parametrize("name", ["stencil", "in-out", "ping-pong"])
def test_transformations_compile_too(name):
    ours, theirs, _ = case = CASES[name]

    def slopes_of(f):
        return torch.vmap(torch.func.grad(lambda *args: f(*args)[0].square().sum()))

    batch = case.arguments(3)
    torch.testing.assert_close(compiled(slopes_of(ours))(*batch), slopes_of(theirs)(*batch))


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
@pytest.mark.parametrize("name", ["stencil", "ping-pong"])
def test_forward_mode_compiles(name, backend):
    ours, theirs, _ = case = CASES[name]
    x, gain = case.arguments()

    def by_duals(f, x):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(f(forward_ad.make_dual(x, x.cos()), gain)[0]).tangent

    def hessian(f, x):
        return torch.func.hessian(lambda x: f(x, gain)[0].square().sum())(x)

    for derivative in by_duals, hessian:
        torch.testing.assert_close(compiled(derivative, backend)(ours, x), derivative(theirs, x))


def test_the_older_tracer_is_refused():
    with pytest.raises(NotImplementedError, match="use `torch.compile`"):
        torch.jit.trace(lambda x: CASES["stencil"].ours(x, 2.0)[0], random(3))


def test_a_wrapper_itself_can_be_compiled():
    (y,) = compiled(wp.torch_kernel(decay))(x := random(5), 0.5)
    torch.testing.assert_close(y, decayed(x, 0.5))


def test_a_wrapper_can_be_made_in_a_compiled_function():
    def f(x):
        (y,) = wp.torch_kernel(decay, output_dims=len(x))(x, 0.5)
        return wp.torch_callable(ping_pong)(y, 0.0)[0]

    torch.testing.assert_close(compiled(f)(x := random(5)), decayed(x, 0.5))


def test_one_graph_serves_every_length_and_every_number():
    step, counter = wp.torch_kernel(decay), CompileCounterWithBackend("aot_eager")
    f = compiled(lambda x, dt: step(x, dt, launch_dims=x.shape[0])[0].sum(), counter)
    for length in range(3, 15):
        x, dt = random(length), 1 / length
        expected = value_and_slopes(lambda x, dt=dt: decayed(x, dt).sum(), [x])
        torch.testing.assert_close(value_and_slopes(lambda x, dt=dt: f(x, dt), [x]), expected)
    assert counter.frame_count == 2


@wp.kernel
def add(x: Doubles, count: wp.int8, y: Doubles):
    y[wp.tid()] = x[wp.tid()] + wp.float64(count)


def test_an_integer_that_varies_is_still_checked():
    step = wp.torch_kernel(add)
    f = compiled(lambda x, count: step(x, count)[0])
    for count in range(2, 14):
        assert f(torch.zeros(1).double(), count).item() == count
    with pytest.raises(Exception, match="300.*int8"):
        f(torch.zeros(1).double(), 300)


def test_a_callable_is_compiled_again_for_other_shapes_and_numbers():
    steps = wp.torch_callable(ping_pong)
    f = compiled(lambda x, dt: steps(x, dt)[0])
    for length, dt in (3, 0.5), (4, 0.5), (4, 0.25), (5, 0.125):
        assert torch.equal(f(x := random(length), dt), steps(x, dt)[0])


def test_vectors_by_value_are_read_at_each_call():
    step, x, pull = wp.torch_kernel(drag, 2, in_out_argnames=["v"]), random(2, 3), wp.vec3d(1, 2, 3)
    numbers = np.array([1.0, 2.0, 3.0])
    forms = lambda: pull, lambda: numbers, lambda: (1, 2, x[0, 0])
    for form in forms:
        f = compiled(lambda x, form=form: step(x, form(), v=x))
        for pull.x in 1.0, 5.0:
            numbers[0] = pull.x
            torch.testing.assert_close(f(x), step(x, form(), x))


@wp.struct
class State:
    rate: wp.float64
    x: Doubles


@wp.kernel
def grow(state: State):
    state.x[wp.tid()] *= state.rate * state.x[wp.tid()]


def test_structs_go_in_and_out_and_can_be_made_inside():
    step = wp.torch_kernel(grow, in_out_argnames=["state"])
    (state,) = compiled(lambda state: step(step(state)[0]))(State(2.0, x := random(3)))
    assert state.rate == 2.0
    torch.testing.assert_close(state.x, 8 * x**4)

    def loss(rate, x):
        state = State(1.0, x=x)
        state.rate = rate
        return step(state)[0].x.sum()

    expected = value_and_slopes(lambda rate, x: (rate * x * x).sum(), args := [random(), x])
    torch.testing.assert_close(value_and_slopes(compiled(loss), args), expected)


def test_an_array_from_outside_is_read_at_each_call():
    outside = wp.full(3, 1.0, wp.float64)

    def f(x: Doubles, out: Doubles):
        wp.copy(out, x * outside)

    scale = wp.torch_callable(f)
    run, x = compiled(lambda x: scale(x)[0] + 1), random(3)
    for factor in 2.0, 3.0:
        outside.fill_(factor)
        torch.testing.assert_close(run(x), x * factor + 1)


@wp.kernel
def announce(x: Doubles, y: Doubles):
    wp.printf("at %.1f\n", x[0])
    y[0] = x[0]


def test_a_kernel_that_prints_is_kept_and_a_backward_pass_prints_nothing(capfd):
    step = wp.torch_kernel(announce)
    f = compiled(lambda x: (step(x), step(x + 1)[0].sum())[1])
    value_and_slopes(f, [torch.ones(1).double()])
    assert capfd.readouterr().out == "at 1.0\nat 2.0\n"


def test_a_change_of_settings_reaches_a_compiled_function(monkeypatch):
    step = wp.torch_kernel(decay)
    f = compiled(lambda x: step(x, 1.0)[0])
    infinite = torch.full((2,), torch.inf).double()
    assert f(infinite).isnan().all()
    monkeypatch.setattr(wp.config, "verify_fp", True)
    with pytest.raises(FloatingPointError):
        f(infinite)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.dt, self.step = torch.nn.Parameter(random()), wp.torch_kernel(decay)

    def forward(self, x):
        return self.step(x, self.dt)[0]


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_module_runs_and_has_gradients_at_any_length(strict):
    model, lengths = Model(), ({0: torch.export.Dim("length", max=1000)},)
    exported = torch.export.export(model, (random(4),), dynamic_shapes=lengths, strict=strict)
    module, args = exported.module(), [random(7)]
    expected = value_and_slopes(lambda x: model(x).sum(), args)
    torch.testing.assert_close(value_and_slopes(lambda x: module(x).sum(), args), expected)


def test_a_graph_from_another_process_is_refused():
    exported = torch.export.export(Model(), (random(4),))
    (call,) = [x for x in exported.graph.nodes if getattr(x.target, "namespace", "") == "treadle"]
    with pytest.raises(RuntimeError, match="`decay`, which was traced in another process"):
        call.target("decay#0", [4, 4], torch.device("cpu"), random(4), random())


def launches_by_hand(x):
    y = torch.zeros_like(x)
    wp.launch(decay, len(x), [wp.from_torch(x * 2), 0.5, wp.from_torch(y)])
    return y + 1


def makes_arrays(x):
    a = wp.array(x.numpy(), dtype=wp.float64)
    with wp.Tape() as tape:
        b = wp.zeros_like(a, requires_grad=True)
        wp.launch(decay, len(x), [a * wp.float64(2.0), wp.float64(0.5), b])
    tape.backward(grads={b: wp.ones_like(b)})
    return wp.to_torch(b, requires_grad=False) + wp.length(wp.vec2(0.0, 1.0))


def passes_tensors(x):
    y = torch.zeros_like(x)
    wp.launch(wp.kernel(decay.func), len(x), [x * 2, 0.5, y])
    return y + 1


@pytest.mark.parametrize("f", [launches_by_hand, makes_arrays, passes_tensors])
def test_a_plain_launch_in_a_compiled_function_runs_between_graphs(f):
    run = torch.compile(f, backend="aot_eager")
    for x in random(4), random(4, seed=1), random(6):
        torch.testing.assert_close(run(x), decayed(2 * x, 0.5) + 1)


def test_a_compiled_function_follows_a_helper_whose_cell_is_run_again():
    cells, helper = Cells(), "@wp.func\ndef gain():\n    return {}"
    cells.run(helper.format(1.0))
    cells.run("@wp.kernel\ndef scale(x: wp.array[float]):\n    x[0] *= gain()")
    step = wp.torch_kernel(cells.scale, in_out_argnames=["x"])
    for f in step, compiled(step):
        for factor in 2.0, 3.0:
            cells.run(helper.format(factor))
            assert f(torch.ones(1))[0] == factor


def test_a_second_process_that_meets_pytorchs_caches_gets_its_own_kernels_values(tmp_path):
    program = tmp_path / "program.py"
    program.write_text("""
import sys, torch, treadle as wp
GAIN, COUNT = float(sys.argv[1]), int(sys.argv[2])
@wp.kernel
def scale(x: wp.array[float], y: wp.array[float]):
    y[wp.tid()] = GAIN * x[0] * x[0]
step, x = wp.torch_kernel(scale, launch_dims=COUNT), torch.ones(1, requires_grad=True)
torch.compile(lambda x: step(x)[0], fullgraph=True)(x).backward(torch.ones(COUNT))
assert x.grad == 2 * GAIN * COUNT
""")
    for arguments in ("1", "2"), ("1", "2"), ("3", "4"):
        subprocess.run([sys.executable, program, *arguments], check=True)
