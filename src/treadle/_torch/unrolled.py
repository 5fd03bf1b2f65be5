"""Unrolls a trace into PyTorch's operations."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
import torch

from treadle._functional.callables.cells import Cells
from treadle._functional.callables.function import TracedFunction
from treadle._functional.callables.unrolled import State, Unrolling, changed_by
from treadle._functional.carriers import carrier_of
from treadle._functional.launch import PureLaunch
from treadle._functional.signature import Role
from treadle._kernel import Kernel, kernel
from treadle._library import tid
from treadle._torch.binding import primals_of, seen_by_outer_jvps, with_zeros, without_zeros
from treadle._torch.launches import bind_launch
from treadle._torch.tensors import NUMPY_DTYPES, TORCH_DTYPES, as_tensor, device_of
from treadle._trace.nodes import Branch, Buffer, Custom, Launch, Loop, buffers_in, walk
from treadle._trace.rule_checks import check_linear
from treadle._types import ArrayType, int32, scalar_from_numpy


def unrolled(function: TracedFunction, operands: Sequence[Any]) -> list[Any]:
    device = device_of(operands)
    tensors = [as_tensor(each, device).to(device) for each in operands]
    # A result may be a view of an operand, or be saved for a backward pass.
    results = _TorchUnrolling(function, tensors, device).results()
    return [each.clone(memory_format=torch.contiguous_format) for each in results]


class _TorchUnrolling(Unrolling):
    stop_gradient = ".detach()"

    def __init__(self, function: TracedFunction, operands: Sequence[Any], device: Any) -> None:
        super().__init__(function, operands)
        self._device = device

    def _carrier_of(self, dtype: np.dtype[Any]) -> tuple[tuple[int, ...], np.dtype[Any]]:
        return carrier_of(dtype)

    def _dtype_of(self, value: Any) -> np.dtype[Any]:
        return NUMPY_DTYPES[value.dtype]

    def _broadcast(
        self, values: np.ndarray[Any, Any], shape: tuple[int, ...], unit: np.dtype[Any]
    ) -> Any:
        length = values.itemsize // unit.itemsize
        numbers = np.frombuffer(values.tobytes(), unit).reshape(*values.shape, length)
        return as_tensor(numbers, self._device).expand(*shape, length)

    def _reinterpreted(self, value: Any, dtype: np.dtype[Any]) -> Any:
        return value.reshape(-1).clone().view(TORCH_DTYPES[dtype])

    def _without_derivatives(self, value: Any, message: str) -> Any:
        if not value.is_floating_point():
            return value
        # No backward pass would come back through integers, so it cannot wait for one.
        return _WithoutDerivatives.apply(value, message, torch.is_grad_enabled())

    def _part_of(self, whole: Any, cells: Cells) -> Any:
        if cells.is_packed:  # A view would keep every version of the whole until the backward pass.
            return whole.reshape(-1).narrow(0, cells.offset, math.prod(cells.shape)).clone()
        return self._moved(_gather, Role.OUTPUT, cells, whole)

    def _with_part(self, whole: Any, cells: Cells, part: Any) -> Any:
        if cells.is_packed:
            flat, end = whole.reshape(-1), cells.offset + math.prod(cells.shape)
            return torch.cat([flat[: cells.offset], part.reshape(-1), flat[end:]])
        return self._moved(_scatter, Role.IN_OUT, cells, part, whole)

    def _moved(self, kernel_for: Any, role: Role, cells: Cells, *values: Any) -> Any:
        """PyTorch has no negative strides, and indexes only some types."""
        positions = torch.full((), cells.offset, dtype=torch.int32, device=self._device)
        for extent, stride in zip(cells.shape, cells.strides, strict=True):
            steps = torch.arange(extent, dtype=torch.int32, device=self._device)
            positions = positions[..., None] + steps * stride
        settings, extents = self._function.settings, (math.prod(cells.shape),)
        program = kernel_for(self._dtype_of(values[0]))._program(settings)
        outputs = (extents,) if role is Role.OUTPUT else ()
        launch = PureLaunch(program, (Role.INPUT, Role.INPUT, role), extents, outputs, settings)
        return bind_launch(launch, [each.reshape(-1) for each in (positions, *values)])[0]

    def _bind(self, launch: PureLaunch, operands: list[Any], step: Launch) -> list[Any]:
        return bind_launch(launch, operands)

    def _branch(self, step: Branch, state: State) -> None:
        holds, carried = self._holds(state, step.condition), changed_by(step)
        if _for_any_member(~holds) is False:
            return self.block(step.on_true, state)
        if _for_any_member(holds) is False:
            return self.block(step.on_false, state)
        on_true = self._where(holds, step.on_true, state, carried)
        on_false = self._where(~holds, step.on_false, state, carried)
        state.update(
            zip(
                carried,
                [torch.where(holds, *x) for x in zip(on_true, on_false, strict=True)],
                strict=True,
            )
        )

    def _loop(self, step: Loop, state: State) -> None:
        carried = changed_by(step)
        while goes_on := _for_any_member(holds := self._holds(state, step.condition)):
            if _for_any_member(~holds):
                after = self._where(holds, step.body, state, carried)
                for buffer, value in zip(carried, after, strict=True):
                    state[buffer] = torch.where(holds, value, self._value(state, buffer))
            else:
                self.block(step.body, state)
        if goes_on is None:
            raise NotImplementedError(
                f"`{self._function.name}` uses `capture_while`, whose trips `torch.compile` cannot "
                "count for a derivative or a `vmap`; call it outside the compiled function"
            )

    def _where(
        self, holds: Any, steps: Sequence[Any], state: State, carried: Sequence[Buffer]
    ) -> list[Any]:
        """Runs the steps for all members, but lets derivatives pass only for those that hold."""
        mentioned = set[Buffer]().union(*map(buffers_in, steps))
        inner = {
            buffer: torch.where(holds, x, x.detach()) if x.is_floating_point() else x
            for buffer, x in state.items()
            if x is not None and buffer in mentioned
        }
        self.block(steps, inner := state | inner)
        return self._carry(inner, carried)

    def _custom(self, step: Custom, state: State) -> None:
        given = self._mentioned(step, state)
        stretch = _Stretch(_TorchUnrolling(self._function, (), self._device), step, given)
        results = _WithRule.apply(stretch, *[state[buffer] for buffer in given])
        state.update(zip(stretch.changed, results, strict=True))


class _Stretch:
    """The body of a `custom_jvp` and its rule, as functions of the values that they mention."""

    def __init__(self, unrolling: _TorchUnrolling, step: Custom, given: Sequence[Buffer]) -> None:
        self._unrolling, self._step, self._given = unrolling, step, given
        self.changed = changed_by(step)

    def run(self, values: Sequence[Any]) -> tuple[Any, ...]:
        state = dict(zip(self._given, values, strict=True))
        self._unrolling.block(self._step.body, state)
        return tuple(each.clone() for each in self._unrolling._carry(state, self.changed))

    def tangents(self, saved: Sequence[Any], tangents: Sequence[Any]) -> list[Any]:
        """`saved` has the values, and then the results."""
        after = dict(zip([*self._given, *self.changed], saved, strict=True))
        changes = {x: t for x, t in zip(self._given, tangents, strict=True) if t is not None}
        self._unrolling._apply_rule(self._step, after, changes)
        return [changes[x].clone() if changes.get(x) is not None else None for x in self.changed]

    def cotangents(
        self, saved: Sequence[Any], is_wanted: Sequence[bool], cotangents: Sequence[Any]
    ) -> list[Any]:
        """The rule is linear, so its derivative at zero is its transpose."""
        step, count = self._step, len(self._step.sources)
        if any(type(each) is Loop for each in walk(step.rule)):
            raise NotImplementedError(
                "the rule of a `custom_jvp` uses `capture_while`, which cannot be transposed; use "
                "a Python loop of a fixed length, or forward mode"
            )
        launches = [each for each in walk(step.rule) if type(each) is not Branch]
        check_linear(launches, step.tangents[:count], step.tangents[count:])
        zeros = {k: torch.zeros_like(saved[k]) for k, wanted in enumerate(is_wanted) if wanted}
        seeds = {k: each for k, each in enumerate(cotangents) if each is not None}

        def linear(given: dict[int, Any]) -> dict[int, Any]:
            found = self.tangents(saved, [given.get(k) for k in range(len(is_wanted))])
            return {
                k: torch.zeros_like(x) if found[k] is None else found[k] for k, x in seeds.items()
            }

        found: dict[int, Any] = torch.func.vjp(linear, zeros)[1](seeds)[0] if seeds else {}
        return [found.get(k) for k in range(len(is_wanted))]


class _WithRule(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(stretch: _Stretch, *values: Any) -> tuple[Any, ...]:
        return stretch.run(values)

    @staticmethod
    def setup_context(context: Any, inputs: Sequence[Any], results: Sequence[Any]) -> None:
        context.stretch = inputs[0]
        context.set_materialize_grads(False)
        context.save_for_backward(*inputs[1:], *results)
        context.save_for_forward(*inputs[1:], *results)

    @staticmethod
    def backward(context: Any, *cotangents: Any) -> tuple[Any, ...]:
        is_wanted = context.needs_input_grad[1:]
        return None, *context.stretch.cotangents(context.saved_tensors, is_wanted, cotangents)

    @staticmethod
    def jvp(context: Any, _: None, *tangents: Any) -> tuple[Any, ...]:
        with seen_by_outer_jvps():
            saved = primals_of(context.saved_tensors)
            found = context.stretch.tangents(saved, without_zeros(tangents))
        return with_zeros(found, saved[len(tangents) :], device_of(tangents))


class _WithoutDerivatives(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(value: Any, message: str, is_recording: bool) -> Any:
        return value.clone()

    @staticmethod
    def setup_context(context: Any, inputs: Sequence[Any], result: Any) -> None:
        _, context.message, is_recording = inputs
        if is_recording and context.needs_input_grad[0]:
            raise NotImplementedError(context.message)

    @staticmethod
    def jvp(context: Any, *_: Any) -> NoReturn:
        raise NotImplementedError(context.message)


class _AnyMember(torch.autograd.Function):
    """Reduces a flag over the members of every `vmap`, so that Python can branch on it."""

    @staticmethod
    def forward(flags: Any) -> Any:
        return flags.any()

    @staticmethod
    def setup_context(context: Any, inputs: Sequence[Any], result: Any) -> None:
        pass

    @staticmethod
    def vmap(info: Any, axes: Sequence[Any], flags: Any) -> tuple[Any, None]:
        return _AnyMember.apply(flags), None


def _for_any_member(flag: Any) -> bool | None:
    """None while `torch.compile` traces, when tensors hold nothing."""
    if torch._guards.detect_fake_mode([flag]) is not None:
        return None
    return bool(_AnyMember.apply(flag))


@functools.cache
def _gather(dtype: np.dtype[Any]) -> Kernel:
    Positions: Any = ArrayType(int32, 1)
    Numbers: Any = ArrayType(scalar_from_numpy(dtype), 1)

    def read_view(positions: Positions, whole: Numbers, part: Numbers) -> None:
        part[tid()] = whole[positions[tid()]]

    return kernel(read_view)


@functools.cache
def _scatter(dtype: np.dtype[Any]) -> Kernel:
    Positions: Any = ArrayType(int32, 1)
    Numbers: Any = ArrayType(scalar_from_numpy(dtype), 1)

    def write_view(positions: Positions, part: Numbers, whole: Numbers) -> None:
        whole[positions[tid()]] = part[tid()]

    return kernel(write_view)
