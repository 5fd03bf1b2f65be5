"""Chooses how many threads share a SIMD group."""

from typing import NamedTuple

from treadle._analysis.access.lanes import UNIFORM, Lanes
from treadle._analysis.access.targets import is_float_sum
from treadle._analysis.costs import intensity, mostly_gathers
from treadle._analysis.effects import LOCAL, effects_of
from treadle._analysis.liveness import most_live_values
from treadle._analysis.local_arrays import has_growing_arrays, local_bytes
from treadle._analysis.strategies import Method, Strategy
from treadle._ir import ops
from treadle._ir.nodes import Function, Instr
from treadle._ir.scalars import F32
from treadle._llvm.target import Target
from treadle._passes.reorder.jobs import Gather

# Past this many instructions, SIMD code takes too long to compile for what it gains.
_LARGEST_VECTORISED = 12_000
# The same for values that are live together, as the components of a long vector are.
_MOST_LIVE_VECTORS = 1000
# Below this, a kernel has registers to spare for a second group, which hides latency.
_LARGEST_DOUBLED = 150
# Straight code that is mostly arithmetic gains up to this size, though it spills.
_LARGEST_INTERLEAVED = 400
# The operations for each number moved that make it so, and that repay doubling again.
_INTENSE, _VERY_INTENSE = 6, 16
_MOST_LANES = 32
# A recurrence gains up to this size, and from four registers' worth if it has this few values.
_LARGEST_RECURRENCE, _MOST_QUADRUPLED = 600, 3
# Past this, the pointers of lanes that gather and scatter no longer fit in registers.
_MOST_SCATTERING_LANES = 16
# Past this, a whole group's local arrays would crowd the cache.
_MOST_LOCAL_BYTES = 4096
# All lanes walk their tiles together, so those gain from SIMD even beyond the cache.
_MOST_TILE_BYTES, _MOST_GROUP_BYTES = 256 << 10, 1 << 20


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


def within_stack(width: Width, kernel: Function) -> Width:
    room = max(_MOST_GROUP_BYTES // max(local_bytes(kernel), 1), 1)
    if width.lanes <= room:
        return width
    return Width(1 << (room.bit_length() - 1), "the tiles of more would crowd the stack")


def best_width(
    kernel: Function,
    rank: int,
    in_rows: bool,
    native: int,
    has_tiles: bool,
    strategies: dict[Instr, Strategy],
) -> Width:
    """`native` lanes fill a register."""
    size, methods = total_size(kernel), {strategy.method for strategy in strategies.values()}
    records = {atomic for atomic, x in strategies.items() if x.method is Method.RECORDS}
    if size > _LARGEST_VECTORISED:
        return Width(1, f"its {size} instructions would be slow to compile as SIMD code")
    if max(map(most_live_values, kernel.reachable())) > _MOST_LIVE_VECTORS:
        return Width(1, "it holds too many values at once")
    if not has_tiles and mostly_gathers(kernel, rank, in_rows, records):
        return Width(1, "its loops move more data lane by lane than they compute with")
    # With more axes, rows may be too short for a wider group.
    if rank == 1 and kernel.size <= _LARGEST_INTERLEAVED and not has_tiles:
        work = intensity(kernel)
        if work >= _VERY_INTENSE and kernel.size <= _LARGEST_DOUBLED and 4 * native <= _MOST_LANES:
            return Width(4 * native, "four registers' worth hides the latency of its arithmetic")
        if work >= _INTENSE:
            return Width(2 * native, "two registers' worth hides the latency of its arithmetic")
    # Lanes that walk their own stretches of memory together have less in common if there are more.
    walks_together = {ops.LOOP, ops.LANE_MIN} <= kernel.ops
    if rank == 1 and not has_tiles and not walks_together and (chain := _recurrence_in(kernel)):
        if chain <= _MOST_QUADRUPLED and 4 * native <= _MOST_LANES:
            return Width(4 * native, "four registers' worth hides the latency of its recurrence")
        return Width(2 * native, "two registers' worth hides the latency of its recurrence")
    if in_rows and size <= _LARGEST_DOUBLED and not has_tiles:
        if ops.LOOP in kernel.ops and (methods or not walks_together):
            return Width(2 * native, "two registers' worth keeps its loops busy")
        if methods == {Method.RECORDS} and 2 * native <= _MOST_SCATTERING_LANES:
            return Width(2 * native, "two registers' worth halves the work of noting its sums")
        sums = [ops.values_of(x) for x in kernel.body.walk() if is_float_sum(x)]
        if methods == {Method.PARTIALS} and sum(map(len, sums)) == 1:
            return Width(2 * native, "two registers' worth hides the latency of its sum")
    return Width(native, "that fills a register")


def _recurrence_in(kernel: Function) -> int:
    """The most floats that a loop carries, if one's trips wait on each other, and else zero.

    That is, if an add is not all that lies between a carried value and its next. The lanes must
    stay together in it, and the kernel must be small enough to compile so wide.
    """
    if ops.LOOP not in kernel.ops or ops.FETCH in kernel.ops or kernel.size > _LARGEST_RECURRENCE:
        return 0
    lanes, most, has_chain = Lanes.in_rows(kernel, 1), 0, False
    for loop in (instr for instr in kernel.body.walk() if instr.op is ops.LOOP):
        (body,) = loop.regions
        if lanes.diverges(loop):
            continue
        carried = {x for x in body.params if x.type is F32 and lanes.of(x) != UNIFORM}
        made = {x.source for x in body.yields}
        has_chain |= any(x not in made and not carried.isdisjoint(x.args) for x in body.walk())
        most = max(most, len(carried))
    return most if has_chain else 0


def width_of_gather(kernel: Function, gather: Gather, native: int) -> Width:
    # With more axes, rows may be too short for a wider group. Loops are better run for several
    # rows.
    is_straight = all(instr.op is not ops.LOOP for instr in kernel.body.walk())
    if len(gather.sources[0].maps) <= (2 if is_straight else 1) and len(gather.components) == 1:
        return Width(2 * native, "two registers' worth hides the latency of its sum")
    return Width(native, "its sums fill the registers")


def room_for(width: Width, target: Target) -> int:
    """How many bytes of each thread half of the SIMD registers hold. Operands need the rest."""
    registers = 16 if target.has_mask_registers or target.triple.startswith("aarch64") else 8
    return registers * target.lanes * 4 // width.lanes


def total_size(kernel: Function) -> int:
    return sum(function.size for function in kernel.reachable())
