"""`launch(…, adjoint=True)`: the backward pass of one launch, without a tape."""

import copy
from collections.abc import Sequence
from typing import Any, cast

from treadle._arrays import array, indexedarray
from treadle._devices import recording
from treadle._pipeline import Parameter
from treadle._runtime import blocks, resolving
from treadle._runtime.arguments import arguments_for, blame
from treadle._runtime.calls import Call, converted, flattened
from treadle._trace.cotangents import Cotangents, has_floats
from treadle._trace.interpreter import interpret
from treadle._trace.nodes import Derivative, reads
from treadle._trace.recorder import Recorder
from treadle._trace.reverse import reverse
from treadle._types import ArrayType


def launch_adjoint(call: Call, adj_inputs: Sequence[Any], adj_outputs: Sequence[Any]) -> None:
    """Differentiates at the values that the arrays hold now. An adjoint of None means `.grad`."""
    given, cotangents = _given_adjoints(call, adj_inputs, adj_outputs), Cotangents()
    recorder = Recorder(cast(Any, recording.capture()))
    call = blocks.to_differentiate(recorder.with_host_data(call))
    call, _, _ = resolving.for_derivative(call, recorder.bound, takes_all_named=False)
    # Copies, since one array may be passed twice with an adjoint for each.
    values = [copy.copy(x) if k in given else x for k, x in enumerate(call.values)]
    recorder.emit(step := recorder.step_for(call._replace(values=values)))
    step.derivative = Derivative.REPLAYED
    steps: list[Any] = recorder.trace()
    for position, adjoint in given.items():
        cotangents.give(steps[0].arguments[position], adjoint)
    active = [
        x.array for x in map(cotangents.visible, reads(steps[0])) if x and x.array is not None
    ]
    with recording.operation(
        f"the adjoint of `{call.program.name}`", list(call.arrays.values()), active
    ):
        interpret(reverse(steps, cotangents, everything_matters=True))


def _given_adjoints(
    call: Call, adj_inputs: Sequence[Any], adj_outputs: Sequence[Any]
) -> dict[int, array]:
    assert call.kernel
    name, parameters = call.kernel.key, call.kernel._parameters
    if not len(adj_inputs) + len(adj_outputs):
        return {}
    if len(adj_inputs) + len(adj_outputs) != len(parameters):
        raise TypeError(
            f"kernel `{name}` takes {len(parameters)} arguments, but `adj_inputs` and "
            f"`adj_outputs` hold {len(adj_inputs) + len(adj_outputs)}; pass an adjoint or None for "
            "each"
        )
    passed = arguments_for(name, parameters, adj_inputs, adj_outputs)
    for k, primal in enumerate(call.arguments):
        if isinstance(primal, indexedarray) and isinstance(passed[k], array):
            passed[k] = primal._choosing_from(passed[k])  # The adjoint of its `data`.
    adjoints = flattened(name, parameters, passed)
    given = {}
    for k, value in call.arrays.items():
        parameter, type = call.program.parameters[k]
        assert isinstance(type, ArrayType)
        if adjoints[k] is not None and has_floats(type.dtype._numpy_):
            given[k] = converted(
                name, Parameter(f"adj_{parameter}", type), adjoints[k], True, call.device
            )
            if given[k].shape != value.shape:
                problem = f"expected the shape {value.shape}, but got {given[k].shape}"
                raise blame(name, ValueError(problem), f"adj_{parameter}")
    return given
