"""Compiles an operator's results to steps, and runs those on the arrays of any library."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from treadle._arrays import array
from treadle._arrays.memory import on_gpu
from treadle._fields.expressions import Expression, Foreign, Given
from treadle._frontend.lowering import room_to_recurse
from treadle._operators.backends import JaxBackend, NumPyBackend, TreadleBackend
from treadle._operators.planning import Box, Planner, Result
from treadle._operators.writing import ArrayForm, StageLaunch, StageWriter
from treadle._stacks import on_large_stack


class Step(NamedTuple):
    """`made` names the launch's outputs, or else what `function` makes of them."""

    launch: StageLaunch
    made: list[object]
    function: Callable[..., Any] | None = None


class Plan(NamedTuple):
    steps: list[Step]
    results: list[tuple[object, ArrayForm]]  # The name of each, and how to make it if it is empty.


@on_large_stack
def plan_for(name: str, results: Sequence[Result]) -> Plan:
    """An expression is the name of what is stored of it for later steps."""
    with room_to_recurse():
        planner, steps, stored = Planner(results), [], dict[Expression, Box]()
        for stage in planner.stages:
            launched, owner = StageWriter(stored).written(name, stage), stage.owner
            made: list[Any] = [*stage.kept] or [owner]
            if owner is None:
                made = [x.expression if x.shifts is None else (x.expression,) for x in stage.stores]
            stored |= {each: planner.boxes[each] for each in made if each in planner.boxes}
            steps.append(
                Step(launched, made, owner.function if isinstance(owner, Foreign) else None)
            )
    last = {each for step in steps for each in step.made}
    names = [(x,) if (x,) in last else x for x, _ in results]
    blanks = [ArrayForm(x.shape, x.dtype, x.ndim - domain.ndim) for x, domain in results]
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
            return _carried_out(plan, JaxBackend(), dict(zip(arrays, values, strict=True)), {})

        return explicit.for_neighbours(on_jax, [form for _, form in plan.results], *arrays.values())
    if ours := [each for each in arrays.values() if isinstance(each, array) or on_gpu(each)]:
        results = _carried_out(plan, TreadleBackend(ours[0]), arrays, {})
        return [_retyped(x, form) for x, (_, form) in zip(results, plan.results, strict=True)]
    targets = {
        name: target
        for (name, blank), target in zip(plan.results, into, strict=False)
        if target is not None and target.dtype == blank.dtype
        if not any(np.may_share_memory(target, each) for each in arrays.values())
    }
    return _carried_out(plan, NumPyBackend(), arrays, targets)


def _carried_out(
    plan: Plan, backend: NumPyBackend, arrays: dict[object, Any], targets: Mapping[object, Any]
) -> list[Any]:
    results = dict(plan.results)
    last_uses = {each: k for k, step in enumerate(plan.steps) for each in step.launch.inputs}
    for k, (launched, made, function) in enumerate(plan.steps):
        inputs = [backend.viewed(arrays[each], form) for each, form in launched.inputs.items()]
        wanted = [None] * len(launched.outputs) if function else list(map(targets.get, made))
        outputs = backend.launched(launched, inputs, wanted)
        arrays.update(
            zip(made, [backend.applied(function, outputs)] if function else outputs, strict=True)
        )
        for each in launched.inputs.keys() - results.keys():
            if last_uses[each] == k:
                del arrays[each]
    return [arrays[name] if name in arrays else backend.blank(form) for name, form in plan.results]


def _retyped(result: Any, form: ArrayForm) -> Any:
    """A stage may have taken a short dimension for the components of a vector."""
    return array._over(result._memory, form.type.dtype) if isinstance(result, array) else result
