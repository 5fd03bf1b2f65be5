"""Chooses the local arrays that lie in a launch's scratch, and not on each thread's stack.

The driver reserves the largest stack that it has met for every thread that the GPU could hold:
270,336 of them on an H100, and for good. Scratch is only for the threads that a launch has.
"""

import math
from collections.abc import Hashable
from typing import NamedTuple

from treadle._analysis.aliases import Aliases
from treadle._analysis.local_layouts import word_sizes
from treadle._ir import ops
from treadle._ir.nodes import Function, Instr, Value

# The arrays on a stack may take this many bytes, which is what a context starts with room for.
_STACK_BYTES = 1024
# The widest access that a kernel makes.
_ALIGNMENT = 16


class ScratchFrame(NamedTuple):
    sizes: dict[Instr, int]  # The bytes of each allocation that lies in scratch.
    # The arrays whose scalars, of this size, lie side by side with those of the rest of the warp.
    # A stack's do too, so that neighbouring threads' accesses coalesce.
    interleaved: dict[Value, int]


def frame_of(kernel: Function) -> ScratchFrame:
    """Which local arrays go to scratch. The smallest stay on the stack.

    Arrays that one variable may hold stay or go together.
    """
    if ops.ALLOCATE not in kernel.ops:
        return ScratchFrame({}, {})
    of, families = Aliases(kernel).of, dict[Hashable, dict[Instr, int]]()
    for instr in kernel.body.walk():
        is_elsewhere = isinstance(instr.attr, ops.Shared) or instr.attr == ops.UNBOUNDED
        if instr.op is ops.ALLOCATE and not is_elsewhere:
            size = math.prod(instr.attr) * instr.results[0].type.element_size
            families.setdefault(of(instr.results[0]), {})[instr] = size
    sizes, total = dict[Instr, int](), 0
    for family in sorted(families.values(), key=lambda each: sum(each.values())):
        total += sum(family.values())
        if total > _STACK_BYTES:
            sizes |= {x: -(-size // _ALIGNMENT) * _ALIGNMENT for x, size in family.items()}
    gone = {of(instr.results[0]) for instr in sizes}
    return ScratchFrame(sizes, {x: size for x, size in word_sizes(kernel).items() if of(x) in gone})
