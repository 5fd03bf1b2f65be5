"""Turns a trace into a framework's operation for each step, so that its transformations see all.

The state maps each buffer to its present value, whose type is the carrier of the buffer's.
"""

import abc
import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from treadle._functional.callables.cells import Cells, cells_of, unit_for
from treadle._functional.callables.function import TracedFunction
from treadle._functional.callables.overlaps import without_overlaps
from treadle._functional.callables.programs import windowed
from treadle._functional.carriers import BYTE
from treadle._functional.launch import PureLaunch
from treadle._functional.signature import Role
from treadle._trace.nodes import (
    Allocate,
    Branch,
    Buffer,
    Copy,
    Custom,
    Fill,
    Launch,
    Loop,
    Step,
    View,
    allocated_in,
    buffers_in,
    walk,
    writes,
    written_in,
)
from treadle._trace.prune import has_effect
from treadle._types import ArrayType, scalar_from_numpy

# None stands for zeros, which a launch can make more cheaply than it can take them.
State = dict[Buffer, Any]


class Unrolling(abc.ABC):
    """A subclass supplies the framework's operations, and its ways to branch and loop."""

    stop_gradient: ClassVar[str]  # For messages.

    def __init__(self, function: TracedFunction, operands: Sequence[Any]) -> None:
        self._function, self._operands = function, operands

    def results(self) -> list[Any]:
        pairs = zip(self._function.arguments, self._operands, strict=True)
        state = {x: self._carried_as(value, x.shape, x.dtype) for x, value in pairs}
        self.block(self._function.steps, state)
        return [self._value(state, buffer) for buffer in self._function.results]

    @abc.abstractmethod
    def _carrier_of(self, dtype: np.dtype[Any]) -> tuple[tuple[int, ...], np.dtype[Any]]: ...

    @abc.abstractmethod
    def _dtype_of(self, value: Any) -> np.dtype[Any]: ...

    @abc.abstractmethod
    def _broadcast(
        self, values: np.ndarray[Any, Any], shape: tuple[int, ...], unit: np.dtype[Any]
    ) -> Any:
        """The bytes of each of the `values` make up one more axis, of `unit`s."""

    @abc.abstractmethod
    def _reinterpreted(self, value: Any, dtype: np.dtype[Any]) -> Any:
        """The same bytes, in any shape."""

    @abc.abstractmethod
    def _without_derivatives(self, value: Any, message: str) -> Any:
        """The same value, but differentiating through it raises."""

    @abc.abstractmethod
    def _part_of(self, whole: Any, cells: Cells) -> Any:
        """Those numbers in order, in any shape."""

    @abc.abstractmethod
    def _with_part(self, whole: Any, cells: Cells, part: Any) -> Any:
        """All the numbers in order, in any shape."""

    @abc.abstractmethod
    def _bind(self, launch: PureLaunch, operands: list[Any], step: Launch) -> list[Any]:
        """`step` is the same launch, with its parameters' own types."""

    @abc.abstractmethod
    def _branch(self, step: Branch, state: State) -> None: ...

    @abc.abstractmethod
    def _loop(self, step: Loop, state: State) -> None: ...

    @abc.abstractmethod
    def _custom(self, step: Custom, state: State) -> None: ...

    def _constant(self, values: np.ndarray[Any, Any], shape: tuple[int, ...]) -> Any:
        """Broadcast, in their carrier."""
        tail, unit = self._carrier_of(values.dtype)
        return self._broadcast(values, shape, unit).reshape(shape + tail)

    def _value(self, state: State, buffer: Buffer) -> Any:
        value = state.get(buffer)
        return self._constant(np.zeros((), buffer.dtype), buffer.shape) if value is None else value

    def block(self, steps: Sequence[Step], state: State) -> None:
        for step in steps:
            match step:
                case Allocate(buffer):
                    state[buffer] = None
                case Fill(target, values) if target.is_whole and not any(values.tobytes()):
                    state[target.buffer] = None
                case Fill(target, values):
                    unit = unit_for(self._carrier_of, target.buffer, target)
                    self._write(state, target, self._broadcast(values, target.shape, unit))
                case Copy(target, source):
                    self._write(state, target, self._read(state, source))
                case Launch():
                    self._launch(step, state)
                case Branch():
                    self._branch(step, state)
                case Loop():
                    self._loop(step, state)
                case Custom():
                    self._custom(step, state)

    def _opaque(self, value: Any) -> Any:
        message = (
            f"`{self._function.name}` handles floats as integers, as `.view()`, the sorts and "
            "structs with several types of floats do, which has no derivative; sort indices, or "
            f"use `{self.stop_gradient}`"
        )
        return self._without_derivatives(value, message)

    def _as(self, value: Any, dtype: np.dtype[Any]) -> Any:
        if self._dtype_of(value) == dtype:
            return value
        return self._reinterpreted(self._opaque(value), dtype)

    def _carried_as(self, value: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        tail, unit = self._carrier_of(dtype)
        return self._as(value, unit).reshape(shape + tail)

    def _read(self, state: State, view: View) -> Any:
        """Its bytes in order, in any shape and type."""
        unit = unit_for(self._carrier_of, view.buffer, view)
        whole = self._as(self._value(state, view.buffer), unit)
        return whole if view.is_whole else self._part_of(whole, cells_of(view, whole))

    def _write(self, state: State, view: View, part: Any) -> None:
        buffer = view.buffer
        if not view.is_whole:
            unit = unit_for(self._carrier_of, buffer, view)
            whole = self._as(self._value(state, buffer), unit)
            part = self._with_part(whole, cells_of(view, whole), self._as(part, unit))
        state[buffer] = self._carried_as(part, buffer.shape, buffer.dtype)

    def _launch(self, step: Launch, state: State) -> None:
        program, arguments, is_opaque = without_overlaps(step, self._carrier_of)
        roles, operands, output_shapes = [], [], []
        for index, (argument, (_, type)) in enumerate(
            zip(arguments, program.parameters, strict=True)
        ):
            role = Role.IN_OUT if index in program.written else Role.INPUT
            if argument is None or index not in program.used:
                role = Role.ABSENT
            elif not isinstance(argument, View):
                operands.append(self._constant(np.array(argument, type._numpy_), type._shape_))
            elif role is Role.IN_OUT and state.get(argument.buffer) is None:
                role = Role.OUTPUT
                output_shapes.append(argument.shape[: type.ndim])
            elif not argument.size:
                operands.append(self._constant(np.zeros((), argument.dtype), argument.shape))
            else:
                operands.append(
                    self._carried_as(self._read(state, argument), argument.shape, argument.dtype)
                )
            roles.append(role)
        if is_opaque:
            operands = list(map(self._opaque, operands))
        # A call needs a result, and any will do.
        if Role.IN_OUT not in roles and Role.OUTPUT not in roles:
            program, roles = (
                windowed(program, ArrayType(scalar_from_numpy(BYTE), 1), ()),
                [*roles, Role.OUTPUT],
            )
            arguments, output_shapes = [*arguments, None], [(1,)]
        launch = PureLaunch(
            program.with_values_as_arrays(),
            tuple(roles),
            step.extents,
            tuple(output_shapes),
            self._function.settings,
            has_side_effect=self._function.has_side_effect or has_effect(step),
        )
        plain = dataclasses.replace(step, program=program, arguments=arguments)
        results = dict(zip(launch.results, self._bind(launch, operands, plain), strict=True))
        # Windows' arrays come last, and may have other arguments in their gaps.
        for index in sorted(results.keys() & program.written, reverse=True):
            if arguments[index].size:
                self._write(state, arguments[index], results[index])

    def _holds(self, state: State, condition: View) -> Any:
        return (self._as(self._read(state, condition), BYTE) != 0).any()

    def _carry(self, state: State, carried: Sequence[Buffer]) -> list[Any]:
        return [self._value(state, buffer) for buffer in carried]

    def _mentioned(self, step: Custom, state: State) -> list[Buffer]:
        """Those that have values. In the state's order, so that it is the same in every process."""
        mentioned = buffers_in(step)
        return [x for x, value in state.items() if x in mentioned and value is not None]

    def _apply_rule(self, step: Custom, state: State, changes: State) -> None:
        """Takes the tangents in `changes` from before the body to after it. It omits zeros."""
        pairs = zip(step.sources, step.tangents, strict=False)
        seeds = [(source, tangent) for source, tangent in pairs if source.buffer in changes]
        for source, tangent in seeds:
            self._write(state, tangent, self._read(changes, source))
        for view in (view for each in walk([*step.body, step]) for view in writes(each)):
            if view.is_whole:
                changes.pop(view.buffer, None)
            elif view.buffer in changes and view.size:
                self.block([Fill(view, np.zeros((), view.dtype))], changes)
        if seeds:
            self.block(step.rule, state)
            for target, tangent in zip(
                step.targets, step.tangents[len(step.sources) :], strict=True
            ):
                if state.get(tangent.buffer) is not None:
                    self._write(changes, target, self._read(state, tangent))


def changed_by(step: Branch | Loop | Custom) -> list[Buffer]:
    """The rule of a `Custom` does not count."""
    if type(step) is Custom:
        step = dataclasses.replace(step, rule=[])
    made = allocated_in([step])
    return [buffer for buffer in written_in([step]) if buffer not in made]
