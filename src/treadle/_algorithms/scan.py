"""Prefix sums in three steps: total each block, scan the totals, then scan each block.

The size of a block is fixed, so floats are grouped in the same way on any number of threads. A few
cores do better to leave it to one, which reads the values just once and groups them alike.

On a CPU, a dense array of scalars is scanned in SIMD lanes, in one of two ways. Each lane moves a
*run* of scalars at once, which costs far less than gathering them one by one.
"""

# Kernel bodies follow the kernel language's type rules.
# mypy: disable-error-code="operator, valid-type"

import functools
from typing import Any, NamedTuple

import numpy as np

from treadle import _library as wp
from treadle import config
from treadle._algorithms import operands, pullbacks
from treadle._arrays import array, array2d, moves
from treadle._arrays.memory import Memory, device_of
from treadle._devices import recording
from treadle._devices.devices import CPU, DeviceLike, get_device
from treadle._frontend import func
from treadle._kernel import Kernel, kernel
from treadle._launch import launch_beside
from treadle._library.primitives import lane_min
from treadle._types import concrete_type, float32, float64, int32, int64, type_name, vector

# Not a power of two, or the blocks in neighbouring lanes would compete for one set of the cache.
BLOCK = 4112

_SCALARS = (int32, int64, float32, float64)
# The three steps are over twice the work of one pass, and take three launches.
FEWEST_THREADS, FEWEST_BLOCKS = 4, 32
# The bytes in a run, where each lane has its own block, and where lanes take neighbouring runs.
_RUN_IN_BLOCK, _RUN_IN_ORDER = 16, 32
# Any fewer would leave too many lanes idle.
FEWEST_BLOCKS_IN_LANES = 16


class _ScanKernels(NamedTuple):
    total_blocks: Kernel
    scan_totals: Kernel
    scan_blocks: Kernel
    scan_alone: Kernel
    total_type: Any


@functools.cache
def _kernels(scalar: Any, length: int) -> _ScanKernels:
    wide = float64 if scalar is float32 else scalar
    Element, Total = vector(length, scalar), vector(length, wide)

    @kernel
    def total_blocks(values: array[Element], totals: array[Total]) -> None:
        block = wp.tid()
        total = Total()
        for k in range(BLOCK):
            total += Total(values[block * BLOCK + k])
        totals[block] = total

    @kernel
    def scan_totals(totals: array[Total]) -> None:
        for block in range(1, len(totals)):
            totals[block] = totals[block - 1] + totals[block]

    @func
    def scan_block(values: Any, block: int, before: Any, inclusive: bool, out: Any) -> Any:
        # In views, the indices cannot be negative, which spares most of their checks.
        terms, sums, total = values[block * BLOCK :], out[block * BLOCK :], Total()
        # Grouped as in the other steps, so that a block starts exactly where the last one ended.
        for k in range(min(BLOCK, len(terms))):
            following = total + Total(terms[k])
            sums[k] = Element(before + wp.where(inclusive, following, total))
            total = following
        return before + total

    @kernel
    def scan_blocks(
        values: array[Element], totals: array[Total], inclusive: bool, out: array[Element]
    ) -> None:
        block = wp.tid()
        scan_block(values, block, totals[block - 1] if block > 0 else Total(), inclusive, out)

    @kernel
    def scan_alone(
        values: array[Element], first: array[Total], inclusive: bool, out: array[Element]
    ) -> None:
        before = first[0] if first else Total()
        for block in range((len(values) - 1) // BLOCK + 1):
            before = scan_block(values, block, before, inclusive, out)

    return _ScanKernels(total_blocks, scan_totals, scan_blocks, scan_alone, wide._numpy_)


@functools.cache
def _lane_kernels(scalar: Any) -> tuple[Kernel, Kernel]:
    """The first and last steps, for whole blocks that are rows of runs."""
    Run = vector(_RUN_IN_BLOCK // scalar._size_, scalar)
    Total = float64 if scalar is float32 else scalar

    @func
    def runs_in(blocks: Any) -> Any:
        # A kernel that asks about its lanes keeps them, however little arithmetic it does.
        return lane_min(blocks.shape[1])

    @kernel
    def total_rows(values: array2d[Run], totals: array[Total]) -> None:
        block, total = wp.tid(), Total(0)
        for k in range(runs_in(values)):
            run = values[block, k]
            for c in range(len(run)):
                total += Total(run[c])
        totals[block] = total

    @kernel
    def scan_rows(
        values: array2d[Run], totals: array[Total], inclusive: bool, out: array2d[Run]
    ) -> None:
        block, total = wp.tid(), Total(0)
        before = totals[block - 1] if block > 0 else Total(0)
        for k in range(runs_in(values)):
            run = values[block, k]
            for c in range(len(run)):
                following = total + Total(run[c])
                run[c] = scalar(before + wp.where(inclusive, following, total))
                total = following
            out[block, k] = run

    return total_rows, scan_rows


@functools.cache
def _slot_kernel(scalar: Any) -> Kernel:
    Run = vector(_RUN_IN_ORDER // scalar._size_, scalar)

    @kernel(deterministic=True)
    def scan_runs(
        values: array[Run], total: array[scalar], inclusive: bool, out: array[Run]
    ) -> None:
        run = values[wp.tid()]
        sums = run
        for c in range(1, len(run)):
            sums[c] += sums[c - 1]
        before = wp.atomic_add(total, 0, sums[-1])
        out[wp.tid()] = Run(before) + wp.where(inclusive, sums, sums - run)

    return scan_runs


def _scan_by_slots(values: Memory, out: Memory, scalar: Any, inclusive: bool) -> None:
    """Integers may be grouped in any way, and an atomic's results are a scan in thread order."""
    run = _RUN_IN_ORDER // values.itemsize
    end = len(values) // run * run
    terms, sums = values[:end].reshape(-1, run), out[:end].reshape(-1, run)
    total = moves.scratch((1, 1), scalar._numpy_, zeroed=True)
    launch_beside(_slot_kernel(scalar), len(terms), (terms, total[0], inclusive, sums))
    _scan_rest(values[end:], out[end:], scalar, inclusive, total)


def _scan_blocks_in_lanes(values: Memory, out: Memory, scalar: Any, inclusive: bool) -> None:
    kernels, (total_rows, scan_rows) = _kernels(scalar, 1), _lane_kernels(scalar)
    blocks = len(values) // BLOCK
    end, shape = blocks * BLOCK, (blocks, -1, _RUN_IN_BLOCK // values.itemsize)
    terms, sums = values[:end].reshape(shape), out[:end].reshape(shape)
    totals = moves.scratch((blocks, 1), kernels.total_type)
    launch_beside(total_rows, blocks, (terms, totals[:, 0]))
    launch_beside(kernels.scan_totals, 1, (totals,))
    launch_beside(scan_rows, blocks, (terms, totals[:, 0], inclusive, sums))
    _scan_rest(values[end:], out[end:], scalar, inclusive, totals[-1:])


def _scan_rest(values: Memory, out: Memory, scalar: Any, inclusive: bool, before: Memory) -> None:
    if len(values):
        launch_beside(_kernels(scalar, 1).scan_alone, 1, (values, before, inclusive, out))


def scan(values: Memory, out: Memory, scalar: Any, inclusive: bool) -> None:
    """Scans along the first of two axes. `out` may be `values`."""
    count, length = values.shape
    kernels, blocks = _kernels(scalar, length), operands.block_count(count, BLOCK)
    is_dense = values.flags.c_contiguous and out.flags.c_contiguous
    if blocks > 1 and length == 1 and is_dense and device_of(out) is CPU:
        # Slots are counted ahead on other cores only if the launch leaves its terms alone.
        if scalar in (int32, int64) and not np.may_share_memory(values, out):
            return _scan_by_slots(values, out, scalar, inclusive)
        if count >= FEWEST_BLOCKS_IN_LANES * BLOCK:
            return _scan_blocks_in_lanes(values, out, scalar, inclusive)
    is_worth_sharing = config.num_threads >= FEWEST_THREADS and blocks >= FEWEST_BLOCKS
    if blocks == 1 or (moves.is_at_hand(out) and not is_worth_sharing):
        return launch_beside(kernels.scan_alone, 1, (values, None, inclusive, out))
    totals = moves.scratch((blocks - 1, length), kernels.total_type, device=device_of(out))
    launch_beside(kernels.total_blocks, blocks - 1, (values, totals))
    launch_beside(kernels.scan_totals, 1, (totals,))
    launch_beside(kernels.scan_blocks, blocks, (values, totals, inclusive, out))


def array_scan(
    in_array: array, out_array: array, inclusive: bool = True, temp_storage: array | None = None
) -> None:
    """Write the running sums of `in_array`, in row-major order, to `out_array`.

    Args:
        in_array: Scalars or vectors of int32, int64, float32 or float64. Integers wrap, and
            floats are summed in float64.
        out_array: An array of the same size and type. It may be `in_array`.
        inclusive: Whether each sum includes its own element. If not, the first is zero.
        temp_storage: Has no effect.
    """
    operands.require_arrays(in_array=in_array)
    operands.require_writable(out_array=out_array)
    operands.require_one_device(in_array=in_array, out_array=out_array)
    if in_array.size != out_array.size:
        raise RuntimeError(
            f"`in_array` and `out_array` must have one size, not {in_array.size} and "
            f"{out_array.size}"
        )
    if (dtype := in_array.dtype) is not out_array.dtype:
        raise RuntimeError(
            f"`in_array` and `out_array` must have one dtype, not {type_name(dtype)} and "
            f"{type_name(out_array.dtype)}"
        )
    if not in_array.size:
        return
    scalar = operands.scalar_of(dtype)
    operands.require_type("in_array", scalar, _SCALARS)
    shape = (in_array.size, dtype._length_)
    pullback = functools.partial(
        pullbacks.of_scan, lambda values, out: scan(values, out, scalar, bool(inclusive))
    )
    with (
        recording.operation("`array_scan`", (in_array,), (out_array,), pullback),
        operands.writing(out_array._memory, shape) as out,
    ):
        values = operands.safe_from(moves.reshaped(in_array._memory, shape), out)
        scan(values, out, scalar, bool(inclusive))


def array_scan_temp_storage_size(count: int, dtype: Any, device: DeviceLike = None) -> int:
    """The bytes that `array_scan` needs in `temp_storage`: none, since it takes its own."""
    get_device(device)
    operands.require_type("dtype", operands.scalar_of(concrete_type(dtype)), _SCALARS)
    operands.count_within_int32(count)
    return 0
