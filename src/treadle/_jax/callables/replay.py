"""Turns a trace into JAX operations. The state maps each buffer to its present value."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from treadle._jax import primitive
from treadle._jax.callables import guards, outside, steps, views
from treadle._jax.callables.steps import Block, Buffer, Trace, View
from treadle._jax.launch import Launch
from treadle._jax.signature import Role, Signature
from treadle._settings import Settings

# None stands for zeros, which a launch can make more cheaply than it can take them.
State = dict[Buffer, Any]


def replay(
    trace: Trace, signature: Signature, has_side_effect: bool, settings: Settings, *operands: Any
) -> list[Any]:
    """There is an operand for each passed parameter: None if it is static or absent."""
    state: State = dict.fromkeys(buffer for buffer in trace.parameters if buffer)
    state |= {b: x for b, x in zip(trace.parameters, operands, strict=False) if b}
    for span, memory in trace.outside.items():
        state[span] = outside.read(signature.name, span, memory, operands)
    _Replay(signature.name, operands, has_side_effect, settings).block(trace.body, state)
    roles = zip(trace.parameters, signature.roles, strict=True)
    return [_value(state, buffer) for buffer, role in roles if buffer and role is not Role.INPUT]


def _value(state: State, buffer: Buffer) -> Any:
    return jnp.zeros(buffer.shape, buffer.dtype) if state[buffer] is None else state[buffer]


class _Replay:
    def __init__(
        self, name: str, operands: Sequence[Any], has_side_effect: bool, settings: Settings
    ) -> None:
        self._name, self._operands = name, operands
        self._has_side_effect, self._settings = has_side_effect, settings

    def block(self, block: Block, state: State) -> None:
        for step in block.steps:
            match step:
                case steps.Allocate(buffer):
                    state[buffer] = None
                case steps.Fill(target, values) if views.is_whole(target) and not any(
                    values.tobytes()
                ):
                    state[target.buffer] = None
                case steps.Fill(target, values):
                    self._write(state, target, jnp.broadcast_to(values, target.shape))
                case steps.Copy(target, source):
                    self._write(state, target, self._read(state, source))
                case steps.Run():
                    self._launch(step, state)
                case steps.Branch():
                    self._branch(step, state)
                case steps.Loop():
                    self._loop(step, state)

    def _read(self, state: State, view: View) -> Any:
        return self._as(views.read(_value(state, view.buffer), view), view.dtype)

    def _write(self, state: State, view: View, part: Any) -> None:
        buffer = view.buffer
        part = self._as(part, buffer.dtype)
        if views.is_whole(view):
            state[buffer] = part.reshape(buffer.shape)
        else:
            state[buffer] = views.updated(_value(state, buffer), view, part)

    def _as(self, value: Any, dtype: np.dtype[Any]) -> Any:
        if value.dtype == dtype:
            return value
        message = (
            f"`{self._name}` handles floats as integers, as `.view()` and the sorts do, which has "
            "no derivative; sort indices, or use `jax.lax.stop_gradient`"
        )
        return lax.bitcast_convert_type(guards.without_derivatives(value, message), dtype)

    def _launch(self, step: steps.Run, state: State) -> None:
        program = step.program.with_values_as_arrays()
        roles, operands, output_shapes = [], [], []
        for index, argument in enumerate(step.arguments):
            role = Role.IN_OUT if index in program.written else Role.INPUT
            if argument is None:
                role = Role.ABSENT
            elif not isinstance(argument, View):
                operands.append(argument(self._operands) if callable(argument) else argument)
            elif role is Role.IN_OUT and state[argument.buffer] is None:
                role = Role.OUTPUT
                output_shapes.append(argument.shape[: program.parameters[index].type.ndim])
            else:
                operands.append(self._read(state, argument))
            roles.append(role)
        # A kernel that writes nothing is there for what it prints or checks.
        is_check = Role.IN_OUT not in roles and Role.OUTPUT not in roles
        if is_check:  # A call needs a result, and any will do.
            roles[roles.index(Role.INPUT)] = Role.IN_OUT
        launch = Launch(
            program,
            tuple(roles),
            step.extents,
            tuple(output_shapes),
            has_side_effect=self._has_side_effect or program.prints or is_check,
            settings=self._settings,
        )
        for index, result in zip(launch.results, primitive.bind(launch, operands), strict=True):
            if isinstance(target := step.arguments[index], View) and not is_check:
                self._write(state, target, result)

    def _holds(self, state: State, condition: View) -> Any:
        return self._read(state, condition)[0] != 0

    def _function(
        self, block: Block, state: State, carried: Sequence[Buffer]
    ) -> Callable[[list[Any]], list[Any]]:
        def run(values: list[Any]) -> list[Any]:
            inner = state | dict(zip(carried, values, strict=True))
            self.block(block, inner)
            return self._carry(inner, carried)

        return run

    def _carry(self, state: State, carried: Sequence[Buffer]) -> list[Any]:
        """Under `shard_map` these must keep one type, so they vary wherever any operand does."""
        values = [_value(state, buffer) for buffer in carried]
        if not jax.sharding.get_abstract_mesh().manual_axes:
            return values
        present = [operand for operand in self._operands if operand is not None]
        return primitive._vary_alike([*values, *present])[: len(values)]

    def _branch(self, step: steps.Branch, state: State) -> None:
        carried = list(step.on_true.changed | step.on_false.changed)
        arms = [self._function(arm, state, carried) for arm in (step.on_true, step.on_false)]
        holds = self._holds(state, step.condition)
        values = lax.cond(holds, arms[0], arms[1], self._carry(state, carried))
        state.update(zip(carried, values, strict=True))

    def _loop(self, step: steps.Loop, state: State) -> None:
        carried = list(step.body.changed)

        def goes_on(values: list[Any]) -> Any:
            return self._holds(state | dict(zip(carried, values, strict=True)), step.condition)

        body = self._function(step.body, state, carried)
        values = lax.while_loop(goes_on, body, self._carry(state, carried))
        message = (
            f"`{self._name}` uses `capture_while`, which has no reverse-mode derivative; use a "
            "Python loop of a fixed length, or forward mode such as `jax.jacfwd`"
        )
        guarded = [guards.without_reverse_mode(value, message) for value in values]
        state.update(zip(carried, guarded, strict=True))
