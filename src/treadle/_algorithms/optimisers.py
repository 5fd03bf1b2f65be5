"""Adam and stochastic gradient descent. A step is one launch for each array."""

# Kernel bodies follow the kernel language's type rules.
# mypy: disable-error-code="operator, valid-type, index"

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

from treadle import _library as wp
from treadle._algorithms import operands
from treadle._arrays import array, moves, zeros
from treadle._devices import recording
from treadle._kernel import Kernel, kernel
from treadle._launch import launch_beside
from treadle._types import FLOAT_TYPES, float32, float64, scalar_from_numpy
from treadle._types.factories import scalar_vector_or_matrix


def _working_type(scalar: Any) -> Any:
    """Squared gradients and small steps vanish in float16."""
    return float64 if scalar is float64 else float32


@functools.cache
def _adam_kernel(Stored: Any, Real: Any) -> Kernel:
    @kernel
    def adam(
        gradients: array[Stored],
        means: array[Real],
        squares: array[Real],
        params: array[Stored],
        rate: Real,
        gain1: Real,
        gain2: Real,
        correction: Real,
        eps: Real,
    ) -> None:
        i = wp.tid()
        gradient = Real(gradients[i])
        mean = means[i] + gain1 * (gradient - means[i])
        square = squares[i] + gain2 * (gradient * gradient - squares[i])
        means[i], squares[i] = mean, square
        params[i] = Stored(Real(params[i]) - rate * mean / (wp.sqrt(square * correction) + eps))

    return adam


@functools.cache
def _sgd_kernel(Stored: Any, Real: Any) -> Kernel:
    @kernel
    def sgd(
        gradients: array[Stored],
        velocities: array[Real],
        params: array[Stored],
        rate: Real,
        momentum: Real,
        gain: Real,
        decay: Real,
        nesterov: bool,
        is_first: bool,
    ) -> None:
        i = wp.tid()
        step = Real(gradients[i])
        if decay != 0.0:
            step += decay * Real(params[i])
        if momentum != 0.0:
            velocity = step if is_first else momentum * velocities[i] + gain * step
            velocities[i] = velocity
            step = step + momentum * velocity if nesterov else velocity
        params[i] = Stored(Real(params[i]) - rate * step)

    return sgd


def _state_for(params: Sequence[array] | None) -> list[array]:
    if isinstance(params, array):
        raise TypeError("`params` must be a list of arrays; write [x]")
    state = []
    for param in params or ():
        operands.require_writable(params=param)
        scalar, shape = operands.scalar_of(param.dtype), param.dtype._shape_
        operands.require_type("params", scalar, FLOAT_TYPES)
        real = _working_type(scalar)
        dtype = param.dtype if real is scalar else scalar_vector_or_matrix(shape, real)
        state.append(zeros(param.shape, dtype, param.device))
    return state


def _checked_gradients(params: Sequence[array] | None, grad: Sequence[array]) -> list[array]:
    if params is None:
        raise RuntimeError("there are no parameters to update; call set_params() first")
    if isinstance(grad, array) or len(grad) != len(params):
        raise ValueError(f"`grad` must be a list of {len(params)} arrays, one for each parameter")
    for param, gradient in zip(params, grad, strict=True):
        operands.require_arrays(grad=gradient)
        operands.require_one_device(params=param, grad=gradient)
        if gradient.dtype is not param.dtype or gradient.size != param.size:
            raise ValueError(f"`grad` must match the parameter {param!r}, but holds {gradient!r}")
    return list(grad)


def _update(make: Any, gradient: array, written: Sequence[array], *settings: object) -> None:
    """Launches over all the components. The last of `written` holds the parameters."""
    scalar = scalar_from_numpy(gradient._memory.dtype)
    with recording.operation("an optimiser's step", (), written), contextlib.ExitStack() as stack:
        flat = [stack.enter_context(operands.writing(each._memory, (-1,))) for each in written]
        arguments = (moves.reshaped(gradient._memory, (-1,)), *flat, *settings)
        launch_beside(make(scalar, _working_type(scalar)), flat[-1].size, arguments)


class Adam:
    """Kingma and Ba's Adam, with bias correction.

    Args:
        params: Arrays of any shape, of floats or of vectors or matrices of them.
        lr: The step size.
        betas: How slowly the running means of the gradient and of its square forget.
        eps: Added to the root of the latter before dividing by it.
    """

    def __init__(
        self,
        params: Sequence[array] | None = None,
        lr: float = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-08,
    ) -> None:
        if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"`betas` must be two numbers from 0 to below 1, not {betas!r}")
        self.lr, (self.beta1, self.beta2), self.eps, self.t = lr, betas, eps, 0
        self.m: list[array] = []
        self.v: list[array] = []
        self.set_params(params)

    def set_params(self, params: Sequence[array] | None) -> None:
        """Choose the arrays to update. The running means stay wherever they still fit."""
        self.m, self.v = _carried_over(self.m, params), _carried_over(self.v, params)
        self.params = params

    def reset_internal_state(self) -> None:
        """Start again, as if no step had been taken."""
        for state in (*self.m, *self.v):
            state.zero_()
        self.t = 0

    def step(self, grad: Sequence[array]) -> None:
        """Update the parameters, given a gradient for each."""
        gradients = _checked_gradients(self.params, grad)
        for gradient in gradients:
            moves.needs_host(gradient._memory, "`Adam.step`, which counts its steps,")
        for g, m, v, param in zip(gradients, self.m, self.v, self.params or (), strict=True):
            self.step_detail(g, m, v, self.lr, self.beta1, self.beta2, self.t, self.eps, param)
        self.t += 1

    @staticmethod
    def step_detail(
        g: array,
        m: array,
        v: array,
        lr: float,
        beta1: float,
        beta2: float,
        t: int,
        eps: float,
        params: array,
    ) -> None:
        """Step number `t`, from 0, for one array with the running means `m` and `v`."""
        rate, correction = lr / (1 - beta1 ** (t + 1)), 1 / (1 - beta2 ** (t + 1))
        _update(_adam_kernel, g, (m, v, params), rate, 1 - beta1, 1 - beta2, correction, eps)


class SGD:
    """Gradient descent, with optional momentum.

    Args:
        params: Arrays of any shape, of floats or of vectors or matrices of them.
        lr: The step size.
        momentum: The share of the velocity that carries over to the next step.
        dampening: The share of the gradient that the velocity does not get, after the first step.
        weight_decay: The multiple of the parameters that is added to the gradient.
        nesterov: Whether to look ahead along the velocity.
    """

    def __init__(
        self,
        params: Sequence[array] | None = None,
        lr: float = 0.001,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
    ) -> None:
        self.lr, self.momentum, self.dampening = lr, momentum, dampening
        self.weight_decay, self.nesterov, self.t = weight_decay, nesterov, 0
        self.b: list[array] = []
        self.set_params(params)

    def set_params(self, params: Sequence[array] | None) -> None:
        """Choose the arrays to update. The velocities stay wherever they still fit."""
        self.b, self.params = _carried_over(self.b, params), params

    def reset_internal_state(self) -> None:
        """Start again, as if no step had been taken."""
        for state in self.b:
            state.zero_()
        self.t = 0

    def step(self, grad: Sequence[array]) -> None:
        """Update the parameters, given a gradient for each."""
        gradients = _checked_gradients(self.params, grad)
        if self.momentum and self.t == 0:
            for gradient in gradients:
                what = "the first `SGD.step` with momentum, which differs from the rest,"
                moves.needs_host(gradient._memory, what)
        settings = self.lr, self.momentum, self.dampening, self.weight_decay, self.nesterov
        for g, b, param in zip(gradients, self.b, self.params or (), strict=True):
            self.step_detail(g, b, *settings, self.t, param)
        self.t += 1

    @staticmethod
    def step_detail(
        g: array,
        b: array,
        lr: float,
        momentum: float,
        dampening: float,
        weight_decay: float,
        nesterov: bool,
        t: int,
        params: array,
    ) -> None:
        """Step number `t`, from 0, for one array with the velocity `b`."""
        settings = lr, momentum, 1 - dampening, weight_decay, bool(nesterov), t == 0
        _update(_sgd_kernel, g, (b, params), *settings)


def _carried_over(old: Sequence[array], params: Sequence[array] | None) -> list[array]:
    state = _state_for(params)
    for position, (kept, new) in enumerate(zip(old, state, strict=False)):
        if (kept.dtype, kept.shape, kept.device) == (new.dtype, new.shape, new.device):
            state[position] = kept
    return state
