"""Chooses how many threads share a SIMD group."""

from typing import NamedTuple

from treadle._analysis.costs import intensity, mostly_gathers
from treadle._analysis.effects import LOCAL, effects_of
from treadle._analysis.liveness import most_live_values
from treadle._analysis.local_arrays import has_growing_arrays, local_bytes
from treadle._analysis.strategies import Method
from treadle._ir import ops
from treadle._ir.nodes import Function
from treadle._passes.reorder.steps import Step

# Past this many instructions, SIMD code takes too long to compile for what it gains.
_LARGEST_VECTORISED = 6000
# The same for values that are live together, as the components of a long vector are.
_MOST_LIVE_VECTORS = 1000
# Below this, a kernel has registers to spare for a second group, which hides latency.
_LARGEST_DOUBLED = 150
# Straight code that is mostly arithmetic gains up to this size, though it spills.
_LARGEST_INTERLEAVED = 400
# The operations for each number moved that make it so, and that repay doubling again.
_INTENSE, _VERY_INTENSE = 6, 16
_MOST_LANES = 32
# Past this, the pointers of lanes that gather and scatter no longer fit in registers.
_MOST_SCATTERING_LANES = 16
# Past this, a whole group's local arrays would crowd the cache.
_MOST_LOCAL_BYTES = 4096
# All lanes walk their tiles together, so those gain from SIMD even beyond the first cache.
_MOST_TILE_BYTES = 48 * 1024


class Width(NamedTuple):
    lanes: int
    reason: str


def needs_one_lane(kernel: Function, has_tiles: bool) -> str | None:
    if ops.PRINT in kernel.ops:
        return "it prints"
    if has_growing_arrays(kernel):
        return "it keeps a log of what a loop overwrites"
    if effects_of(kernel).exposed & LOCAL:
        return "it takes the address of a local array, and those of lanes are interleaved"
    if local_bytes(kernel) > (_MOST_TILE_BYTES if has_tiles else _MOST_LOCAL_BYTES):
        return "its local arrays are large"
    return None


def best_width(
    kernel: Function, rank: int, in_rows: bool, native: int, has_tiles: bool, methods: set[Method]
) -> Width:
    """`native` lanes fill a register. `methods` are those of the kernel's atomics."""
    size = total_size(kernel)
    if size > _LARGEST_VECTORISED:
        return Width(1, f"its {size} instructions would be slow to compile as SIMD code")
    if max(map(most_live_values, kernel.reachable())) > _MOST_LIVE_VECTORS:
        return Width(1, "it holds too many values at once")
    if not has_tiles and mostly_gathers(kernel, rank, in_rows):
        return Width(1, "its loops move more data lane by lane than they compute with")
    # With more axes, rows may be too short for a wider group.
    if rank == 1 and kernel.size <= _LARGEST_INTERLEAVED and not has_tiles:
        work = intensity(kernel)
        if work >= _VERY_INTENSE and kernel.size <= _LARGEST_DOUBLED and 4 * native <= _MOST_LANES:
            return Width(4 * native, "four registers' worth hides the latency of its arithmetic")
        if work >= _INTENSE:
            return Width(2 * native, "two registers' worth hides the latency of its arithmetic")
    if in_rows and size <= _LARGEST_DOUBLED and not has_tiles:
        if ops.LOOP in kernel.ops:
            return Width(2 * native, "two registers' worth keeps its loops busy")
        if methods == {Method.RECORDS} and 2 * native <= _MOST_SCATTERING_LANES:
            return Width(2 * native, "two registers' worth halves the work of noting its sums")
    return Width(native, "that fills a register")


def width_of_gather(step: Step, native: int) -> Width:
    if step.has_long_sums and step.kernel.size <= _LARGEST_DOUBLED:
        return Width(2 * native, "two registers' worth keeps its sums busy")
    return Width(native, "that fills a register")


def total_size(kernel: Function) -> int:
    return sum(function.size for function in kernel.reachable())
