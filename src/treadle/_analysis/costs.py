"""Whether SIMD code for a kernel would spend its time computing, or moving data."""

from collections.abc import Collection

from treadle._analysis.access.lanes import CONSECUTIVE, UNIFORM, VARYING, Lanes
from treadle._analysis.access.targets import is_float_sum
from treadle._analysis.effects import LOCAL, effects_of
from treadle._ir import ops
from treadle._ir.arithmetic import Arithmetic
from treadle._ir.nodes import Function, Instr, Region
from treadle._ir.scalars import F32

# What one level of loops is taken to multiply the work by.
_TRIPS = 8
# Elements with more components move lane by lane, even where they are consecutive.
_WIDEST_SHUFFLED = 4


def intensity(kernel: Function) -> float:
    """The float32 operations for each number loaded or stored. Zero with loops or atomics."""
    if any(instr.op is ops.LOOP for instr in kernel.body.walk()) or kernel.ops & ops.ATOMICS:
        return 0
    moved = computed = 0
    for instr in kernel.body.walk():
        if instr.op in ops.ACCESSES:
            moved += ops.moved_count(instr)
        if isinstance(instr.op, Arithmetic) and instr.args[0].type is F32:
            computed += 1
    return computed / max(moved, 1)


def mostly_gathers(kernel: Function, rank: int, in_rows: bool, records: Collection[Instr]) -> bool:
    """Whether its loops gather and scatter more numbers than it does operations on floats.

    One lane at a time is then faster: it needs no masks, and keeps its addresses in registers.
    The arithmetic outside the loops counts too, since it may be most of a thread's work. So do the
    float32 sums among the `records`, since only SIMD code adds through windows.
    """
    if ops.LOOP not in kernel.ops or ops.LANE_MIN in kernel.ops:
        return False
    axes = [*[UNIFORM] * (rank - 1), CONSECUTIVE] if in_rows else [VARYING] * rank
    facts = Lanes(kernel, [UNIFORM] * len(kernel.body.params), axes, {})
    effects = effects_of(kernel)

    def gain(instr: Instr, diverges: bool) -> int:
        """Roughly, the operations that SIMD saves on this instruction. It may be negative."""
        if instr.op is ops.CALL:
            return int(instr.attr.size)
        if instr.op in ops.ACCESSES and effects.roots_of(instr.args[0]) != LOCAL:
            spreads = set(map(facts.of, ops.place_of(instr).operands))
            count = ops.moved_count(instr)
            if instr in records and is_float_sum(instr) and ops.moved_type(instr) is F32:
                return count
            if diverges and count > _WIDEST_SHUFFLED and spreads != {UNIFORM}:
                return -2 * count  # Each lane's address is masked too, and idle lanes pay in full.
            if VARYING in spreads:
                return -count
        is_on_floats = isinstance(instr.op, Arithmetic) and instr.args[0].type.is_float
        return int(is_on_floats and facts.of(instr.results[0]) != UNIFORM)

    def totals(region: Region, diverges: bool) -> tuple[int, int]:
        """The gain inside a region's loops, and that outside them."""
        looped = straight = 0
        for instr in region.instrs:
            is_loop = instr.op is ops.LOOP
            for each in instr.regions:
                inner, own = totals(each, diverges or (is_loop and facts.diverges(instr)))
                if is_loop:
                    looped += (inner + own) * _TRIPS
                else:
                    looped += inner
                    straight += own
            straight += gain(instr, diverges)
        return looped, straight

    looped, straight = totals(kernel.body, False)
    return looped + max(straight, 0) < 0
