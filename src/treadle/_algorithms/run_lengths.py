"""Run-length encoding. Atomics hand out slots in thread order, so the runs come out in order."""

# Kernel bodies follow the kernel language's type rules.
# mypy: disable-error-code="operator"

import numpy as np

from treadle import _library as wp
from treadle._algorithms import operands
from treadle._arrays import array, moves
from treadle._arrays.memory import Memory
from treadle._devices import recording
from treadle._kernel import kernel
from treadle._launch import launch_beside
from treadle._types import int32

_UNCOUNTED = "`runlength_encode` without `run_count`"


@kernel(deterministic=True)
def _find_runs(values: array[int], found: array[int], starts: array[int]) -> None:
    i = wp.tid()
    if i == 0 or values[i] != values[i - 1]:
        starts[wp.atomic_add(found, 0, 1)] = i


@kernel
def _describe_runs(
    values: array[int],
    found: array[int],
    starts: array[int],
    run_values: array[int],
    run_lengths: array[int],
) -> None:
    run = wp.tid()
    if run < found[0]:
        end = starts[run + 1] if run + 1 < found[0] else len(values)
        run_values[run] = values[starts[run]]
        run_lengths[run] = end - starts[run]


def runlength_encode(
    values: array,
    run_values: array,
    run_lengths: array,
    run_count: array | None = None,
    value_count: int | None = None,
) -> int | array:
    """Describe each run of equal values: [7, 7, 7, 2] has the values [7, 2] and lengths [3, 1].

    Every array holds int32. `run_values` and `run_lengths` need room for `value_count` runs, which
    by default is the size of `values`.

    Returns:
        The number of runs; or `run_count`, if it is given, with that number as its first element.
    """
    outputs = {"run_values": run_values, "run_lengths": run_lengths}
    if run_count is not None:
        outputs["run_count"] = run_count
    operands.require_arrays(values=values)
    operands.require_writable(**outputs)
    operands.require_one_device(values=values, **outputs)
    operands.require_type("values", values.dtype, (int32,))
    count = operands.checked_count("value_count", value_count, values.size)
    for name, out in outputs.items():
        operands.require_type(name, out.dtype, (int32,))
        if out.size < (needed := 1 if name == "run_count" else count):
            raise RuntimeError(f"`{name}` needs room for {needed} elements, but has {out.size}")

    if run_count is None:
        moves.needs_host(values._memory, _UNCOUNTED)
    with recording.operation("`runlength_encode`", (values,), list(outputs.values())):
        runs = _encode(values, count, run_values, run_lengths)
        if run_count is not None:
            moves.copy(run_count._memory[(0,) * (run_count.ndim - 1)][:1], runs)
    return int(moves.on_host(runs, _UNCOUNTED)[0]) if run_count is None else run_count


def _encode(values: array, count: int, run_values: array, run_lengths: array) -> Memory:
    row = operands.leading(values._memory, count)
    if any(np.may_share_memory(row, out._memory) for out in (run_values, run_lengths)):
        row = moves.copied(row)
    found = moves.scratch((1,), np.int32, True, values.device)
    starts = moves.scratch((count,), np.int32, device=values.device)
    launch_beside(_find_runs, count, (row, found, starts))
    most_runs = int(found[0]) if moves.is_at_hand(found) else count
    with (
        operands.writing_leading(run_values._memory, most_runs) as firsts,
        operands.writing_leading(run_lengths._memory, most_runs) as lengths,
    ):
        launch_beside(_describe_runs, most_runs, (row, found, starts, firsts, lengths))
    return found
