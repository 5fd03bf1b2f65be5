"""What must agree. The reference is the program, run directly on the CPU."""

import contextlib
import functools
import importlib.util
import random
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from fuzz.cases import Skip

import treadle as wp
from host_fuzz import in_jax, runs
from host_fuzz.features import (
    CONTROL_FLOW,
    DIFFERENTIABLE_ON_CPU_ONLY,
    NOT_CAPTURABLE,
    NOT_DIFFERENTIABLE,
)
from support import standin

# Of the largest gradient. The two sides have the same terms, and add them in different orders.
_TOLERANCE = 1e-5


def _assert_same_bits(actual, expected):
    for name, array in actual.items():
        assert array.dtype == expected[name].dtype, f"the type differs\nof {name}"
        wrong = array.view(np.uint32) != expected[name].view(np.uint32)
        assert not wrong.any(), (
            f"the {'gradients' if 'grad' in name else 'results'} differ\n{name} at "
            f"{np.argwhere(wrong)[:4].tolist()} is {array[wrong][:4].tolist()}, "
            f"not {expected[name][wrong][:4].tolist()}"
        )


def _finite(results):
    if not all(np.isfinite(array).all() for array in results.values()):
        raise Skip("a value is not finite")
    return results


def _reference(program, inputs):
    return _finite(runs.directly(program, inputs))


def _taped_reference(program, inputs):
    results = _finite(runs.on_a_tape(program, inputs))
    if not any(results[f"{name}.grad"].any() for name in runs.DIFFERENTIATED):
        raise Skip("the gradient is zero")
    return results


def _replays(program):
    """Two sets of inputs with one `dt`, which a capture fixes."""
    first, second = (runs.inputs_for(program, member) for member in range(2))
    return [first, second._replace(dt=first.dt)]


@contextlib.contextmanager
def _on(device, program):
    is_gpu = device != "cpu"
    on_standin = standin.in_use(str(program.seed), is_hasty=program.seed % 2 == 1)
    with on_standin if is_gpu else contextlib.nullcontext():
        with wp.ScopedDevice(device):
            yield


def again(program, device="cpu"):
    inputs = runs.inputs_for(program, 0)
    expected = _reference(program, inputs)
    with _on(device, program):
        _assert_same_bits(runs.directly(program, inputs), expected)


def graph(program, device="cpu"):
    members = _replays(program)
    expected = [_reference(program, inputs) for inputs in members]
    with _on(device, program):
        for pair in zip(runs.replayed(program, members), expected, strict=True):
            _assert_same_bits(*pair)


def jitted(program):
    inputs = runs.inputs_for(program, 0)
    expected = _reference(program, inputs)
    _assert_same_bits(in_jax.jitted(program, inputs), expected)


def jitted_for_gpu(program):
    from support import xla_on_standin

    with standin.in_use(str(program.seed)), xla_on_standin.installed():
        jitted(program)


def vmap(program, library=in_jax):
    rng, names = random.Random(program.seed), runs.Inputs._fields
    mapped = {rng.choice(names), *(name for name in names if rng.random() < 0.5)}
    drawn = [runs.inputs_for(program, member) for member in range(3)]
    members = [drawn[0]._replace(**{n: getattr(each, n) for n in mapped}) for each in drawn]
    expected = [_reference(program, inputs) for inputs in members]
    batch = drawn[0]._replace(**{n: np.stack([getattr(each, n) for each in drawn]) for n in mapped})
    results = library.batched(program, batch, [0 if name in mapped else None for name in names])
    for member, wanted in enumerate(expected):
        _assert_same_bits({name: array[member] for name, array in results.items()}, wanted)


def tape(program, device="cpu"):
    """Recording and `backward` leave the results as they were, and a GPU has the CPU's gradient."""
    inputs = runs.inputs_for(program, 0)
    expected = _taped_reference(program, inputs) | _reference(program, inputs)
    with _on(device, program):
        _assert_same_bits(runs.on_a_tape(program, inputs), expected)


def scribbled_tape(program):
    inputs, others = _replays(program)
    expected = _taped_reference(program, inputs)
    _assert_same_bits(runs.on_a_tape(program, inputs, scribble=others), expected)


def captured_tape(program, device="cpu"):
    members = _replays(program)
    expected = [_taped_reference(program, inputs) for inputs in members]
    with _on(device, program):
        for pair in zip(runs.on_a_captured_tape(program, members), expected, strict=True):
            _assert_same_bits(*pair)


@functools.lru_cache(maxsize=1)
def _jax_gradients(program):
    return in_jax.gradients(program, runs.inputs_for(program, 0))


def grad(program):
    on_tape = _taped_reference(program, runs.inputs_for(program, 0))
    _assert_close_gradients(_jax_gradients(program), on_tape)


def _assert_close_gradients(found, reference):
    names = [name for name in reference if name.endswith(".grad")]
    allowed = _TOLERANCE * max(1.0, *(np.abs(reference[name]).max() for name in names))
    for name in names:
        actual, expected = np.atleast_1d(found[name], reference[name])
        wrong = ~(np.abs(actual - expected) <= allowed)
        assert not wrong.any(), (
            f"the gradients differ\n{name} at {np.argwhere(wrong)[:4].tolist()} is "
            f"{actual[wrong][:4].tolist()}, not {expected[wrong][:4].tolist()}"
        )


def jvp(program):
    """JAX cannot reverse a loop, so there the gradient is the tape's, which has none by `dt`."""
    inputs, other = (runs.inputs_for(program, member) for member in range(2))
    direction = {name: getattr(other, name) for name in (*runs.DIFFERENTIATED, "dt")}
    gradients = _taped_reference(program, inputs)
    if "loop" in program.features:
        direction["dt"] = gradients["dt.grad"] = np.float32(0)
    else:
        gradients = _jax_gradients(program)
    _assert_slope(in_jax.slope(program, inputs, direction), gradients, direction)


def _assert_slope(actual, gradients, direction):
    products = [np.float64(gradients[f"{name}.grad"]) * v for name, v in direction.items()]
    terms = np.concatenate([np.ravel(each) for each in products])
    allowed = _TOLERANCE * np.abs(terms).sum()
    assert abs(actual - terms.sum()) <= allowed, f"the slopes differ\n{actual}, not {terms.sum()}"


def _in_torch():
    return importlib.import_module("host_fuzz.in_torch")


def torch_call(program):
    inputs = runs.inputs_for(program, 0)
    expected = _reference(program, inputs)
    _assert_same_bits(_in_torch().called(program, inputs), expected)


def torch_derivatives(program):
    """Autograd reverses the whole trace, and `torch.func` each launch. A tape has none by `dt`."""
    inputs, other = (runs.inputs_for(program, member) for member in range(2))
    on_tape, in_torch = _taped_reference(program, inputs), _in_torch()
    gradients = in_torch.gradients_by_autograd(program, inputs)
    _assert_close_gradients(gradients, on_tape)
    _assert_close_gradients(in_torch.gradients_by_func(program, inputs), gradients)
    direction = {name: getattr(other, name) for name in (*runs.DIFFERENTIATED, "dt")}
    _assert_slope(in_torch.slope(program, inputs, direction), gradients, direction)


class Comparison(NamedTuple):
    check: Callable
    share: float = 1.0  # Of the programs that suit it. XLA's compiler takes most of the time.
    unsuited: frozenset = frozenset()  # The features that the manual rules out.


def _on_gpu(check):
    return functools.partial(check, device="cuda:0")


_HOST_ONLY = frozenset({"numpy-argument"})
_NOT_ON_A_GPU_TAPE = NOT_DIFFERENTIABLE | DIFFERENTIABLE_ON_CPU_ONLY | _HOST_ONLY
_NOT_ON_A_CAPTURED_TAPE = NOT_DIFFERENTIABLE | NOT_CAPTURABLE | CONTROL_FLOW

COMPARISONS = {
    "eager": Comparison(again),
    "graph": Comparison(graph, 1.0, NOT_CAPTURABLE),
    "gpu": Comparison(_on_gpu(again), 1.0, _HOST_ONLY),
    "gpu-graph": Comparison(_on_gpu(graph), 1.0, NOT_CAPTURABLE),
    "callable": Comparison(jitted, 0.5),
    "gpu-callable": Comparison(jitted_for_gpu, 0.05, frozenset({"outside-grid"})),
    "vmap": Comparison(vmap, 0.2),
    "tape": Comparison(tape, 1.0, NOT_DIFFERENTIABLE),
    "scribbled-tape": Comparison(scribbled_tape, 1.0, NOT_DIFFERENTIABLE),
    "captured-tape": Comparison(captured_tape, 1.0, _NOT_ON_A_CAPTURED_TAPE),
    "gpu-tape": Comparison(_on_gpu(tape), 0.3, _NOT_ON_A_GPU_TAPE),
    "gpu-captured-tape": Comparison(
        _on_gpu(captured_tape), 0.3, _NOT_ON_A_GPU_TAPE | _NOT_ON_A_CAPTURED_TAPE
    ),
    "grad": Comparison(grad, 0.5, NOT_DIFFERENTIABLE | {"loop"}),
    "jvp": Comparison(jvp, 0.2, NOT_DIFFERENTIABLE),
}
IN_TORCH = {
    "torch": Comparison(torch_call),
    "torch-vmap": Comparison(lambda program: vmap(program, _in_torch()), 0.5),
    "torch-derivatives": Comparison(torch_derivatives, 0.5, NOT_DIFFERENTIABLE),
}
if importlib.util.find_spec("torch"):
    COMPARISONS |= IN_TORCH
