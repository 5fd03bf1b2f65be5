"""Dense Jacobians: a row from each backward pass, or a column from each central difference."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from treadle._arrays import array
from treadle._devices.devices import DeviceLike
from treadle._kernel import Kernel
from treadle._trace.tape import Tape
from treadle.autograd._plots import plot_blocks
from treadle.autograd._subjects import Jacobians, Mask, Subject, is_disabled, subject_for

Matrices = dict[tuple[int, int], np.ndarray[Any, Any]]
"""With a row for each scalar of the output, and a column for each scalar of the input."""


def jacobian(
    function: Kernel | Callable[..., Any],
    dim: int | Sequence[int] | None = None,
    inputs: Sequence[Any] | None = None,
    outputs: Sequence[Any] | None = None,
    input_output_mask: Mask = None,
    device: DeviceLike = None,
    max_blocks: int = 0,
    block_dim: int | None = None,
    max_outputs_per_var: int = -1,
    plot_jacobians: bool = False,
    metadata: object = None,
    restore_inputs: bool = True,
) -> Jacobians:
    """The Jacobian of each output by each input, for the arrays that have `requires_grad`.

    Args:
        function: A kernel, or a Python function of `inputs` that returns an array or a list.
        dim, inputs, outputs, device, block_dim: As for `launch`. A Python function uses only
            `inputs`. The device is by default that of the arrays.
        input_output_mask: The pairs to compute, each by position or by name. The default is all.
        max_outputs_per_var: If positive, only that many rows are computed, and the rest are NaN.
        plot_jacobians: Whether to show them with Matplotlib.
        restore_inputs: Whether to undo a Python function's writes to its inputs. A kernel's arrays
            are always left as they were.
        max_blocks, metadata: No effect.

    Returns:
        For each `(input position, output position)`, an array with the input's dtype. It has a row
        for each scalar of the output, and a column for each element of the input.
    """
    subject = subject_for(function, dim, inputs, outputs, device, block_dim, restore_inputs)
    matrices = by_backward_passes(subject, input_output_mask, max_outputs_per_var)
    return _presented(subject, matrices, plot_jacobians)


def jacobian_fd(
    function: Kernel | Callable[..., Any],
    dim: int | Sequence[int] | None = None,
    inputs: Sequence[Any] | None = None,
    outputs: Sequence[Any] | None = None,
    input_output_mask: Mask = None,
    device: DeviceLike = None,
    max_blocks: int = 0,
    block_dim: int | None = None,
    max_inputs_per_var: int = -1,
    eps: float = 1e-4,
    plot_jacobians: bool = False,
    metadata: object = None,
    restore_inputs: bool = True,
) -> Jacobians:
    """As `jacobian`, by central differences with the step `eps`, or the least that moves the input.

    If `max_inputs_per_var` is positive, only that many scalars of each input are moved, and the
    other columns are NaN.
    """
    subject = subject_for(function, dim, inputs, outputs, device, block_dim, restore_inputs)
    matrices = by_differences(subject, input_output_mask, max_inputs_per_var, eps)
    return _presented(subject, matrices, plot_jacobians)


def _presented(subject: Subject, matrices: Matrices, plot: bool) -> Jacobians:
    if plot:
        plot_blocks(matrices, subject.labels)
    jacobians = {}
    for pair, matrix in matrices.items():
        like = subject.inputs[pair[0]]
        values = matrix.reshape(len(matrix), like.size, *like.dtype._shape_)
        jacobians[pair] = array(values, dtype=like.dtype, device=like.device)
    return jacobians


def _scalar_count(x: array) -> int:
    return int(x._memory.size)


def _blank(subject: Subject, outputs: Sequence[Any], mask: Mask) -> Matrices:
    return {
        (i, o): np.full((_scalar_count(outputs[o]), _scalar_count(subject.inputs[i])), np.nan)
        for i, o in subject.pairs(outputs, mask)
    }


def _first(count: int, limit: int) -> range:
    return range(min(count, limit) if limit > 0 else count)


def by_backward_passes(subject: Subject, mask: Mask, most_rows: int) -> Matrices:
    if subject.kernel and is_disabled(subject.kernel):
        raise ValueError(
            f"kernel `{subject.kernel.key}` must have its backward pass enabled to compute "
            "Jacobians; remove `enable_backward=False`, or use `jacobian_fd`"
        )
    with subject.evaluating():
        with Tape() as tape:
            outputs = subject.run()
        matrices = _blank(subject, outputs, mask)
        arrays = [x for i, o in matrices for x in (subject.inputs[i], outputs[o])]
        if matrices:
            tape.backward()  # Only so that the tape knows which gradients to zero.
        for array_in_use in arrays:
            tape.get_adjoint(array_in_use)
        for o in sorted({o for _, o in matrices}):
            target, sources = outputs[o], [i for i, other in matrices if other == o]
            for row in _first(_scalar_count(target), most_rows):
                tape.zero()
                seed = np.zeros(target._memory.shape, target._memory.dtype)
                seed.flat[row] = 1
                target.grad.assign(seed)
                tape.backward()
                for i in sources:
                    matrices[i, o][row] = subject.inputs[i].grad.numpy().ravel()
        tape.zero()
    return matrices


def by_differences(subject: Subject, mask: Mask, most_columns: int, eps: float) -> Matrices:
    if not 0 < eps < math.inf:
        raise ValueError(f"`eps` must be a positive number, not {eps!r}")
    with subject.evaluating() as restore:
        matrices = _blank(subject, subject.run(), mask)

        def moved(source: array, column: int, step: float, wanted: list[int]) -> Any:
            """Where the scalar was put, and the outputs there."""
            restore()
            before = source.numpy().flat[column]
            there = type(before)(float(before) + step)
            if there == before:
                there = np.nextafter(before, type(before)(step * math.inf))
            _set(source, column, there)
            try:
                outputs = subject.run()
                return float(there), [outputs[o].numpy().astype(float).ravel() for o in wanted]
            finally:
                _set(source, column, before)

        for i in sorted({i for i, _ in matrices}):
            source, wanted = subject.inputs[i], [o for other, o in matrices if other == i]
            for column in _first(_scalar_count(source), most_columns):
                low, below = moved(source, column, -eps, wanted)
                high, above = moved(source, column, eps, wanted)
                with np.errstate(all="ignore"):
                    for o, a, b in zip(wanted, above, below, strict=True):
                        matrices[i, o][:, column] = (a - b) / (high - low)
    return matrices


def _set(target: array, position: int, number: Any) -> None:
    values = target.numpy().copy()
    values.flat[position] = number
    target.assign(values)
