"""Unrolls a trace into JAX's operations."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.custom_derivatives import SymbolicZero

from treadle._functional.callables.cells import Cells
from treadle._functional.callables.function import TracedFunction
from treadle._functional.callables.unrolled import State, Unrolling, changed_by
from treadle._functional.launch import PureLaunch
from treadle._jax import carriers, primitive
from treadle._jax.callables import guards, views
from treadle._jax.partition import rule
from treadle._pipeline import Program
from treadle._trace.nodes import Branch, Buffer, Custom, Launch, Loop, Step, View
from treadle._types.brain_float import kind_of


def unrolled(function: TracedFunction, *operands: Any) -> list[Any]:
    return _JaxUnrolling(function, operands).results()


def integers_of(program: Program, arguments: Sequence[Any]) -> tuple[tuple[int, int], ...]:
    """The constants among a launch's arguments that its reach may depend on."""
    pairs = enumerate(zip(arguments, program.parameters, strict=True))
    known = [
        (index, np.array(argument, type._numpy_).item())
        for index, (argument, (_, type)) in pairs
        if rule.is_small_integer(type) and not isinstance(argument, View)
    ]
    return rule.steering_only(program.with_values_as_arrays(), known)


class _JaxUnrolling(Unrolling):
    stop_gradient = "jax.lax.stop_gradient"

    def _carrier_of(self, dtype: np.dtype[Any]) -> tuple[tuple[int, ...], np.dtype[Any]]:
        return carriers.carrier_of(dtype)

    def _dtype_of(self, value: Any) -> np.dtype[Any]:
        dtype: np.dtype[Any] = value.dtype
        return dtype

    def _broadcast(
        self, values: np.ndarray[Any, Any], shape: tuple[int, ...], unit: np.dtype[Any]
    ) -> Any:
        numbers = carriers.constant(values, unit)
        axes = range(len(shape) - values.ndim, len(shape) + 1)
        return lax.broadcast_in_dim(numbers, (*shape, numbers.shape[-1]), axes)

    def _reinterpreted(self, value: Any, dtype: np.dtype[Any]) -> Any:
        return carriers.reinterpreted(value, dtype)

    def _without_derivatives(self, value: Any, message: str) -> Any:
        return guards.without_derivatives(value, message)

    def _part_of(self, whole: Any, cells: Cells) -> Any:
        return views.read(whole, cells, self._function.settings)

    def _with_part(self, whole: Any, cells: Cells, part: Any) -> Any:
        return views.updated(whole, cells, part, self._function.settings)

    def _bind(self, launch: PureLaunch, operands: list[Any], step: Launch) -> list[Any]:
        if any(map(rule.may_be_sharded, operands)):
            launch = launch._replace(integers=integers_of(step.program, step.arguments))
        return primitive.bind(launch, operands)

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
        values = super()._carry(state, carried)
        return primitive.varying_alike([*values, *self._operands])[: len(values)]

    def _branch(self, step: Branch, state: State) -> None:
        carried = changed_by(step)
        arms = [self._function_of(arm, state, carried) for arm in (step.on_true, step.on_false)]
        holds = self._holds(state, step.condition)
        values = lax.cond(holds, arms[0], arms[1], self._carry(state, carried))
        state.update(zip(carried, values, strict=True))

    def _loop(self, step: Loop, state: State) -> None:
        carried = changed_by(step)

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
        given, changed = self._mentioned(step, state), changed_by(step)
        function = self._function

        # JAX may call these long after this returns, so they must hold none of its tracers.
        @jax.custom_jvp
        def run(values: list[Any]) -> list[Any]:
            inner = dict(zip(given, values, strict=True))
            unrolling = _JaxUnrolling(function, values)
            unrolling.block(step.body, inner)
            return unrolling._carry(inner, changed)

        def jvp(primals: Any, tangents: Any) -> tuple[list[Any], list[Any]]:
            results = run(*primals)
            after = dict(zip([*given, *changed], [*primals[0], *results], strict=True))
            pairs = zip(given, tangents[0], strict=True)
            changes = {
                x: t for x, t in pairs if kind_of(t.dtype) == "f" and type(t) is not SymbolicZero
            }
            _JaxUnrolling(function, primals[0])._apply_rule(step, after, changes)
            zeros = [SymbolicZero(jax.typeof(result).to_tangent_aval()) for result in results]
            return results, list(map(changes.get, changed, zeros))

        run.defjvp(jvp, symbolic_zeros=True)
        state.update(zip(changed, run([state[x] for x in given]), strict=True))
