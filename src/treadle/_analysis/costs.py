"""Whether SIMD code for a kernel would spend its time computing, or moving data."""

from treadle._analysis.access.lanes import CONSECUTIVE, UNIFORM, VARYING, Lanes
from treadle._analysis.effects import LOCAL, effects_of
from treadle._ir import ops
from treadle._ir.arithmetic import Arithmetic
from treadle._ir.nodes import Function, Instr, Region
from treadle._ir.scalars import F32

# What one level of loops is taken to multiply the work by.
_TRIPS = 8


def intensity(kernel: Function) -> float:
    """The operations on float32 for each number that straight code moves. Zero for other code."""
    if any(instr.op is ops.LOOP for instr in kernel.body.walk()) or kernel.ops & ops.ATOMICS:
        return 0
    moved = computed = 0
    for instr in kernel.body.walk():
        if instr.op in ops.ACCESSES:
            moved += len(instr.results) or len(ops.values_of(instr))
        computed += isinstance(instr.op, Arithmetic) and instr.args[0].type is F32
    return computed / max(moved, 1)


def mostly_gathers(kernel: Function, rank: int, in_rows: bool) -> bool:
    """Whether its loops gather and scatter more numbers than they do operations on floats.

    One lane at a time is then faster: it needs no masks, and keeps its addresses in registers.
    """
    if ops.LOOP not in kernel.ops or ops.LANE_MIN in kernel.ops:
        return False
    axes = [*[UNIFORM] * (rank - 1), CONSECUTIVE] if in_rows else [VARYING] * rank
    facts, effects = (
        Lanes(kernel, [UNIFORM] * len(kernel.body.params), axes, {}),
        effects_of(kernel),
    )

    def gain(instr: Instr) -> int:
        if instr.op is ops.CALL:
            return int(instr.attr.size)
        if instr.op in ops.ACCESSES and effects.roots_of(instr.args[0]) != LOCAL:
            if any(facts.of(x) == VARYING for x in ops.place_of(instr).operands):
                return -(len(instr.results) or len(ops.values_of(instr)))
        is_on_floats = isinstance(instr.op, Arithmetic) and instr.args[0].type.is_float
        return int(is_on_floats and facts.of(instr.results[0]) != UNIFORM)

    def total(region: Region, in_loop: bool) -> int:
        gained = 0
        for instr in region.instrs:
            is_loop = instr.op is ops.LOOP
            inner = sum(total(each, in_loop or is_loop) for each in instr.regions)
            gained += inner * (_TRIPS if is_loop else 1) + gain(instr) * in_loop
        return gained

    return total(kernel.body, False) < 0
