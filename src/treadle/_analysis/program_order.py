"""Which instructions may run before which."""

from collections.abc import Iterator

from treadle._ir import ops
from treadle._ir.nodes import Instr, Region


def in_order(region: Region) -> Iterator[list[Instr]]:
    """The instructions in the order that they run, in groups.

    All those inside one loop make a group, since any of them may run after any other. Every other
    instruction is a group by itself.
    """
    for instr in region.instrs:
        if instr.op is ops.LOOP:
            yield list(instr.regions[0].walk())
        elif instr.op is ops.IF:
            for arm in instr.regions:
                yield from in_order(arm)
        else:
            yield [instr]


def in_loops(region: Region) -> set[Instr]:
    """The instructions that may run more than once."""
    return {inner for x in region.walk() if x.op is ops.LOOP for inner in x.regions[0].walk()}
