"""Turns a trace into a JAX operation for each step, so that JAX's transformations see them all.

The state maps each buffer to its present value, whose type is the carrier of the buffer's.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.custom_derivatives import SymbolicZero

from treadle._jax import carriers, primitive
from treadle._jax.callables import guards, views
from treadle._jax.callables.function import TracedFunction
from treadle._jax.callables.overlaps import without_overlaps
from treadle._jax.callables.programs import windowed
from treadle._jax.callables.views import unit_for
from treadle._jax.carriers import carrier_of
from treadle._jax.launch import JaxLaunch
from treadle._jax.partition import rule
from treadle._jax.signature import Role
from treadle._pipeline import Program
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
from treadle._types.brain_float import kind_of

# None stands for zeros, which a launch can make more cheaply than it can take them.
State = dict[Buffer, Any]

_BYTE = np.dtype(np.uint8)


def unrolled(function: TracedFunction, *operands: Any) -> list[Any]:
    unrolling = _Unrolling(function, operands)
    pairs = zip(function.arguments, operands, strict=True)
    state = {
        buffer: unrolling.carried_as(value, buffer.shape, buffer.dtype) for buffer, value in pairs
    }
    unrolling.block(function.steps, state)
    return [_value(state, buffer) for buffer in function.results]


def integers_of(program: Program, arguments: Sequence[Any]) -> tuple[tuple[int, int], ...]:
    """The constants among a launch's arguments that its reach may depend on."""
    pairs = enumerate(zip(arguments, program.parameters, strict=True))
    known = [
        (index, np.array(argument, type._numpy_).item())
        for index, (argument, (_, type)) in pairs
        if rule.is_small_integer(type) and not isinstance(argument, View)
    ]
    return rule.steering_only(program.with_values_as_arrays(), known)


def _constant(values: np.ndarray[Any, Any], shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    """The bytes of `values`, broadcast, in the carrier of `dtype`."""
    tail, unit = carrier_of(dtype)
    numbers = carriers.constant(values, unit)
    return lax.broadcast_in_dim(
        numbers, (*shape, numbers.shape[-1]), range(len(shape) - values.ndim, len(shape) + 1)
    ).reshape(shape + tail)


def _value(state: State, buffer: Buffer) -> Any:
    if (value := state.get(buffer)) is None:
        return _constant(np.zeros((), buffer.dtype), buffer.shape, buffer.dtype)
    return value


class _Unrolling:
    def __init__(self, function: TracedFunction, operands: Sequence[Any]) -> None:
        self._function, self._operands = function, operands

    def block(self, steps: Sequence[Step], state: State) -> None:
        for step in steps:
            match step:
                case Allocate(buffer):
                    state[buffer] = None
                case Fill(target, values) if target.is_whole and not any(values.tobytes()):
                    state[target.buffer] = None
                case Fill(target, values):
                    numbers = carriers.constant(values, unit_for(target.buffer, target))
                    shape, first = (
                        (*target.shape, numbers.shape[-1]),
                        len(target.shape) - values.ndim,
                    )
                    self._write(
                        state,
                        target,
                        lax.broadcast_in_dim(numbers, shape, range(first, len(shape))),
                    )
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
            "use `jax.lax.stop_gradient`"
        )
        return guards.without_derivatives(value, message)

    def _as(self, value: Any, dtype: np.dtype[Any]) -> Any:
        return value if value.dtype == dtype else carriers.reinterpreted(self._opaque(value), dtype)

    def carried_as(self, value: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        tail, unit = carrier_of(dtype)
        return self._as(value, unit).reshape(shape + tail)

    def _read(self, state: State, view: View) -> Any:
        """Its bytes in order, in any shape and type."""
        whole = self._as(_value(state, view.buffer), unit_for(view.buffer, view))
        return views.read(whole, views.cells_of(view, whole), self._function.settings)

    def _write(self, state: State, view: View, part: Any) -> None:
        buffer = view.buffer
        if not view.is_whole:
            whole = self._as(_value(state, buffer), unit := unit_for(buffer, view))
            cells = views.cells_of(view, whole)
            part = views.updated(whole, cells, self._as(part, unit), self._function.settings)
        state[buffer] = self.carried_as(part, buffer.shape, buffer.dtype)

    def _launch(self, step: Launch, state: State) -> None:
        program, arguments, is_opaque = without_overlaps(step)
        roles, operands, output_shapes = [], [], []
        for index, (argument, (_, type)) in enumerate(
            zip(arguments, program.parameters, strict=True)
        ):
            role = Role.IN_OUT if index in program.written else Role.INPUT
            if argument is None or index not in program.used:
                role = Role.ABSENT
            elif not isinstance(argument, View):
                operands.append(
                    _constant(np.array(argument, type._numpy_), type._shape_, type._numpy_)
                )
            elif role is Role.IN_OUT and state.get(argument.buffer) is None:
                role = Role.OUTPUT
                output_shapes.append(argument.shape[: type.ndim])
            elif not argument.size:
                operands.append(
                    _constant(np.zeros((), argument.dtype), argument.shape, argument.dtype)
                )
            else:
                operands.append(
                    self.carried_as(self._read(state, argument), argument.shape, argument.dtype)
                )
            roles.append(role)
        if is_opaque:
            operands = list(map(self._opaque, operands))
        # A call needs a result, and any will do.
        if Role.IN_OUT not in roles and Role.OUTPUT not in roles:
            program, roles = (
                windowed(program, ArrayType(scalar_from_numpy(_BYTE), 1), ()),
                [*roles, Role.OUTPUT],
            )
            arguments, output_shapes = [*arguments, None], [(1,)]
        launch = JaxLaunch(
            program.with_values_as_arrays(),
            tuple(roles),
            step.extents,
            tuple(output_shapes),
            self._function.settings,
            has_side_effect=self._function.has_side_effect or has_effect(step),
        )
        if any(map(rule.may_be_sharded, operands)):
            launch = launch._replace(integers=integers_of(program, arguments))
        results = dict(zip(launch.results, primitive.bind(launch, operands), strict=True))
        # Windows' arrays come last, and may have other arguments in their gaps.
        for index in sorted(results.keys() & program.written, reverse=True):
            if arguments[index].size:
                self._write(state, arguments[index], results[index])

    def _holds(self, state: State, condition: View) -> Any:
        return (self._as(self._read(state, condition), _BYTE) != 0).any()

    def _function_of(
        self, steps: Sequence[Step], state: State, carried: Sequence[Buffer]
    ) -> Callable[[list[Any]], list[Any]]:
        def run(values: list[Any]) -> list[Any]:
            inner = state | dict(zip(carried, values, strict=True))
            self.block(steps, inner)
            return self._carry(inner, carried)

        return run

    def _carry(self, state: State, carried: Sequence[Buffer]) -> list[Any]:
        """Under `shard_map` these must keep one type, so they vary wherever any operand does."""
        values = [_value(state, buffer) for buffer in carried]
        return primitive.varying_alike([*values, *self._operands])[: len(values)]

    def _branch(self, step: Branch, state: State) -> None:
        carried = _changed_by(step)
        arms = [self._function_of(arm, state, carried) for arm in (step.on_true, step.on_false)]
        holds = self._holds(state, step.condition)
        values = lax.cond(holds, arms[0], arms[1], self._carry(state, carried))
        state.update(zip(carried, values, strict=True))

    def _loop(self, step: Loop, state: State) -> None:
        carried = _changed_by(step)

        def goes_on(values: list[Any]) -> Any:
            return self._holds(state | dict(zip(carried, values, strict=True)), step.condition)

        body = self._function_of(step.body, state, carried)
        values = lax.while_loop(goes_on, body, self._carry(state, carried))
        message = (
            f"`{self._function.name}` uses `capture_while`, which has no reverse-mode derivative; "
            "use a Python loop of a fixed length, or forward mode such as `jax.jacfwd`"
        )
        guarded = [guards.without_reverse_mode(value, message) for value in values]
        state.update(zip(carried, guarded, strict=True))

    def _custom(self, step: Custom, state: State) -> None:
        # In the state's order, so that the program's text is the same in every process.
        mentioned = buffers_in(step)
        given = [x for x, value in state.items() if x in mentioned and value is not None]
        changed = _changed_by(dataclasses.replace(step, rule=[]))
        function = self._function

        # JAX may call these long after this returns, so they must hold none of its tracers.
        @jax.custom_jvp
        def run(values: list[Any]) -> list[Any]:
            inner, unrolling = dict(zip(given, values, strict=True)), _Unrolling(function, values)
            unrolling.block(step.body, inner)
            return unrolling._carry(inner, changed)

        def jvp(primals: Any, tangents: Any) -> tuple[list[Any], list[Any]]:
            results = run(*primals)
            after = dict(zip([*given, *changed], [*primals[0], *results], strict=True))
            pairs = zip(given, tangents[0], strict=True)
            changes = {
                x: t for x, t in pairs if kind_of(t.dtype) == "f" and type(t) is not SymbolicZero
            }
            _Unrolling(function, primals[0])._apply_rule(step, after, changes)
            zeros = [SymbolicZero(jax.typeof(result).to_tangent_aval()) for result in results]
            return results, list(map(changes.get, changed, zeros))

        run.defjvp(jvp, symbolic_zeros=True)
        state.update(zip(changed, run([state[x] for x in given]), strict=True))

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


def _changed_by(step: Branch | Loop | Custom) -> list[Buffer]:
    made = allocated_in([step])
    return [buffer for buffer in written_in([step]) if buffer not in made]
