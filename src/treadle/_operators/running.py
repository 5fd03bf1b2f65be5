"""Compiles an operator's results to steps, and runs those on the arrays of any library."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from treadle._arrays import array, empty
from treadle._arrays.memory import device_of, on_gpu
from treadle._devices import recording
from treadle._fields.expressions import Expression, Foreign, Given
from treadle._frontend.lowering import room_to_recurse
from treadle._jax.api import jax_kernel
from treadle._launch import launch
from treadle._operators.planning import Box, Planner, Result
from treadle._operators.writing import Output, Writer, Written
from treadle._stacks import on_large_stack


class Step(NamedTuple):
    """`made` names the launch's outputs, or else what `function` makes of them."""

    launch: Written
    made: list[object]
    function: Callable[..., Any] | None = None


class Plan(NamedTuple):
    steps: list[Step]
    results: list[tuple[object, Output]]  # The name of each, and how to make it if it is empty.


@on_large_stack
def plan_for(name: str, results: Sequence[Result]) -> Plan:
    """An expression is the name of what is stored of it for later steps."""
    with room_to_recurse():
        planner, steps, stored = Planner(results), [], dict[Expression, Box]()
        for stage in planner.stages:
            launched, owner = Writer(stored).written(name, stage), stage.owner
            made: list[Any] = [*stage.kept] or [owner]
            if owner is None:
                made = [x.expression if x.shifts is None else (x.expression,) for x in stage.stores]
            stored |= {each: planner.boxes[each] for each in made if each in planner.boxes}
            steps.append(
                Step(launched, made, owner.function if isinstance(owner, Foreign) else None)
            )
    last = {each for step in steps for each in step.made}
    names = [(x,) if (x,) in last else x for x, _ in results]
    blanks = [Output(x.shape, x.dtype, x.ndim - domain.ndim) for x, domain in results]
    return Plan(steps, list(zip(names, blanks, strict=True)))


def run(
    plan: Plan, library: Any, given: Mapping[Expression, Any], into: Sequence[Any]
) -> list[Any]:
    """`into` has a NumPy array or None for each result, which the result may be put in."""
    arrays: dict[object, Any] = dict(given.items())
    for each in (*[x for step in plan.steps for x in step.launch.inputs], *dict(plan.results)):
        if isinstance(each, Given) and each not in arrays:
            arrays[each] = each.array
    if library is not np:
        from treadle._jax.partition import explicit  # It imports JAX.

        def on_jax(*values: Any) -> list[Any]:
            return _carried_out(plan, _Jax(), dict(zip(arrays, values, strict=True)), {})

        return explicit.for_neighbours(on_jax, [form for _, form in plan.results], *arrays.values())
    if ours := [each for each in arrays.values() if isinstance(each, array) or on_gpu(each)]:
        results = _carried_out(plan, _Treadle(ours[0]), arrays, {})
        return [_retyped(x, form) for x, (_, form) in zip(results, plan.results, strict=True)]
    targets = {
        name: target
        for (name, blank), target in zip(plan.results, into, strict=False)
        if target is not None and target.dtype == blank.dtype
        if not any(np.may_share_memory(target, each) for each in arrays.values())
    }
    return _carried_out(plan, _NumPy(), arrays, targets)


def _carried_out(
    plan: Plan, memory: "_NumPy", arrays: dict[object, Any], targets: Mapping[object, Any]
) -> list[Any]:
    results = dict(plan.results)
    last_uses = {each: k for k, step in enumerate(plan.steps) for each in step.launch.inputs}
    for k, (launched, made, function) in enumerate(plan.steps):
        inputs = [memory.viewed(arrays[each], form) for each, form in launched.inputs.items()]
        wanted = [None] * len(launched.outputs) if function else list(map(targets.get, made))
        outputs = memory.launched(launched, inputs, wanted)
        arrays.update(
            zip(made, [memory.applied(function, outputs)] if function else outputs, strict=True)
        )
        for each in launched.inputs.keys() - results.keys():
            if last_uses[each] == k:
                del arrays[each]
    return [arrays[name] if name in arrays else memory.blank(form) for name, form in plan.results]


def _retyped(result: Any, form: Output) -> Any:
    """A stage may have taken a short dimension for the components of a vector."""
    return array._over(result._memory, form.type.dtype) if isinstance(result, array) else result


class _NumPy:
    def viewed(self, values: Any, form: Output) -> Any:
        """As the kernel's parameter has it."""
        values = np.asarray(values, form.dtype)
        if (
            form.components
            and not values[(0,) * (values.ndim - form.components)].flags.c_contiguous
        ):
            values = np.ascontiguousarray(values)
        return values[None] if len(form.shape) == form.components else values

    def blank(self, form: Output) -> Any:
        return np.empty(form.shape, form.dtype)

    def applied(self, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        return np.asarray(function(*operands))

    def launched(self, written: Written, inputs: list[Any], wanted: Sequence[Any]) -> list[Any]:
        outputs = []
        for form, target in zip(written.outputs, wanted, strict=True):
            fits = target is not None and (target.flags.c_contiguous or not form.components)
            outputs.append(target if fits else self.blank(form))
            if form.start is not None:
                outputs[-1][...] = form.start
        views = list(map(self.viewed, outputs, written.outputs))
        # As NumPy's own functions, it runs at once, and no tape or graph sees it.
        with recording.replaced_by(None):
            launch(
                written.kernel, written.extents, [*inputs, *written.numbers], views, device="cpu"
            )
        return outputs


class _Jax(_NumPy):
    def __init__(self) -> None:
        self._jnp = sys.modules["jax"].numpy

    def viewed(self, values: Any, form: Output) -> Any:
        values = self._jnp.asarray(values, form.dtype)
        return values[None] if len(form.shape) == form.components else values

    def blank(self, form: Output) -> Any:
        return self._jnp.full(form.shape, form.start or 0, form.dtype)

    def applied(self, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        return function(*operands)

    def launched(self, written: Written, inputs: list[Any], wanted: Sequence[Any]) -> list[Any]:
        forms = {f"out{k}": form for k, form in enumerate(written.outputs)}
        starts = {name: self.viewed(self.blank(x), x) for name, x in forms.items() if x.start}
        call = jax_kernel(written.kernel, len(forms), in_out_argnames=list(starts))
        shapes = {name: form.extents for name, form in forms.items() if name not in starts}
        outputs = call(
            *inputs,
            *written.numbers,
            **starts,
            launch_dims=written.extents,
            output_dims=shapes or None,
        )
        return [x.reshape(form.shape) for x, form in zip(outputs, written.outputs, strict=True)]


class _Treadle(_NumPy):
    """For arrays on a GPU, and those of a function that is being recorded."""

    def __init__(self, model: Any) -> None:
        self._device = model.device if isinstance(model, array) else device_of(model)

    def viewed(self, values: Any, form: Output) -> Any:
        memory = values._memory if isinstance(values, array) else values
        if isinstance(memory, np.ndarray) and not isinstance(values, array):
            return array(super().viewed(memory, form), form.type.dtype, device=self._device)
        return array._over(
            memory[None] if len(form.shape) == form.components else memory, form.type.dtype
        )

    def blank(self, form: Output) -> Any:
        made = empty(form.extents, form.type.dtype, self._device)
        if form.start is not None:
            made.fill_(form.start.item())
        is_lone = len(form.shape) == form.components
        memory = made._memory.reshape(form.shape) if is_lone else made._memory
        return array._over(memory, form.type.dtype)

    def applied(self, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        raise TypeError("This operator uses a function that only NumPy and JAX fields have.")

    def launched(self, written: Written, inputs: list[Any], wanted: Sequence[Any]) -> list[Any]:
        outputs = list(map(self.blank, written.outputs))
        views = list(map(self.viewed, outputs, written.outputs))
        launch(
            written.kernel, written.extents, [*inputs, *written.numbers], views, device=self._device
        )
        return outputs
