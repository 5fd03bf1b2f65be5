"""What is differentiated: a launch, or a Python function that makes some."""

import contextlib
import dataclasses
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from treadle._arrays import array
from treadle._devices import recording
from treadle._devices.devices import DeviceLike
from treadle._diagnostics import suggest
from treadle._kernel import Kernel
from treadle._launch import launch
from treadle._options import enables_backward
from treadle._runtime.calls import Call
from treadle._types import FLOAT_TYPES, Struct

Mask = Sequence[tuple[str | int, str | int]] | None
Jacobians = dict[tuple[int, int], array]


@dataclasses.dataclass
class SubjectLabels:
    """The names of a function, its inputs and its outputs."""

    key: str
    input_labels: list[str]
    output_labels: list[str]


def kernel_labels(kernel: Kernel, input_count: int) -> SubjectLabels:
    names = [parameter.name for parameter in kernel._parameters]
    return SubjectLabels(kernel.key, names[:input_count], names[input_count:])


def is_disabled(kernel: Kernel) -> bool:
    return not kernel.options.get("enable_backward", enables_backward(kernel._module))


@dataclasses.dataclass
class Subject:
    """`run` returns the outputs. `restored` holds the arrays that each run finds as they were."""

    labels: SubjectLabels
    inputs: Sequence[Any]
    run: Callable[[], Sequence[Any]]
    restored: Sequence[array]
    kernel: Kernel | None = None

    @contextlib.contextmanager
    def evaluating(self) -> Iterator[Callable[[], None]]:
        """Yields what restores the arrays. At the end, so are their gradients."""
        with recording.paused():
            values = _saved(self.restored)
            gradients = _saved(x.grad for x in _arrays_in([*self.inputs, *self.restored]))
            try:
                yield lambda: _restore(values)
            finally:
                _restore(values + gradients)

    def pairs(self, outputs: Sequence[Any], mask: Mask) -> list[tuple[int, int]]:
        """The positions of the inputs and outputs that get a Jacobian."""
        names = self.labels
        chosen = {
            (_position(i, names.input_labels, "input"), _position(o, names.output_labels, "output"))
            for i, o in mask or ()
        }
        return [
            (i, o)
            for i, source in enumerate(self.inputs)
            for o, target in enumerate(outputs)
            if not chosen or (i, o) in chosen
            if _is_differentiable(source) and _is_differentiable(target)
        ]


def subject_for(
    function: Kernel | Callable[..., Any],
    dim: Any,
    inputs: Sequence[Any] | None,
    outputs: Sequence[Any] | None,
    device: DeviceLike,
    block_dim: int | None,
    restore_inputs: bool,
) -> Subject:
    inputs = list(inputs or ())
    if not isinstance(function, Kernel):
        return _python_subject(function, inputs, restore_inputs)
    if not (results := list(outputs or ())):
        raise ValueError("a list of output arguments must be provided as `outputs` for a kernel")
    arrays = _arrays_in([*inputs, *results])
    where = device or (arrays[0].device if arrays else None)

    def run() -> Sequence[Any]:
        launch(function, dim, inputs, results, device=where, block_dim=block_dim)
        return results

    return Subject(kernel_labels(function, len(inputs)), inputs, run, arrays, function)


def _python_subject(function: Callable[..., Any], inputs: list[Any], restore: bool) -> Subject:
    if not callable(function):
        raise TypeError(f"`function` must be a kernel or a Python function, not {function!r}")
    parameters = inspect.signature(function).parameters.values()
    names = [x.name for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
    names += [f"input_{k}" for k in range(len(names), len(inputs))]
    labels = SubjectLabels(getattr(function, "__name__", repr(function)), names[: len(inputs)], [])

    def run() -> Sequence[Any]:
        returned = function(*inputs)
        outputs = [returned] if isinstance(returned, array) else returned
        if not isinstance(outputs, tuple | list):
            raise TypeError(
                f"`{labels.key}` must return an array or a list of them, not {returned!r}"
            )
        labels.output_labels = [f"output_{k}" for k in range(len(outputs))]
        return outputs

    return Subject(labels, inputs, run, _arrays_in(inputs) if restore else ())


def recorded_subject(call: Call) -> Subject:
    """If the launch had only `inputs`, the arrays that it writes stand for its outputs too."""
    assert call.kernel
    labels = kernel_labels(call.kernel, call.input_count)
    inputs, outputs = call.arguments[: call.input_count], call.arguments[call.input_count :]
    if not outputs:
        written = {id(call.values[k]) for k in call.program.written}
        positions = [k for k, x in enumerate(inputs) if id(x) in written]
        outputs = [inputs[k] for k in positions]
        labels.output_labels = [labels.input_labels[k] for k in positions]

    def run() -> Sequence[Any]:
        if (tape := recording.tape()) is None:
            call.submit()
        else:
            tape.record(call, True, False)  # type: ignore[attr-defined]
        return outputs

    return Subject(labels, inputs, run, _arrays_in(call.values), call.kernel)


def _arrays_in(values: Iterable[Any]) -> list[array]:
    found: dict[int, array] = {}
    for value in values:
        for each in _arrays_in(vars(value).values()) if isinstance(value, Struct) else [value]:
            if isinstance(each, array):
                found[id(each)] = each
    return list(found.values())


def _saved(arrays: Iterable[array | None]) -> list[tuple[array, array]]:
    return [(x, x._clone(False)) for x in arrays if x is not None and x._writable]


def _restore(saved: Iterable[tuple[array, array]]) -> None:
    for target, values in saved:
        target.assign(values)


def _is_differentiable(value: Any) -> bool:
    if not isinstance(value, array) or not value.requires_grad:
        return False
    if issubclass(value.dtype, Struct):
        raise TypeError(
            f"{value!r} holds structs, which have no Jacobian; leave it out with "
            "`input_output_mask`"
        )
    return value.dtype._wp_scalar_type_ in FLOAT_TYPES


def _position(which: str | int, names: list[str], kind: str) -> int:
    if which in names:
        return names.index(str(which))
    if not isinstance(which, str) and 0 <= which < len(names):
        return which
    hint = suggest(str(which), names) or f"they are ({', '.join(names)}), counted from 0"
    raise ValueError(f"`input_output_mask` has {which!r}, which is no {kind}; {hint}")
