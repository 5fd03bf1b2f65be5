"""Finds the local arrays that a reversed loop can fill again, so that their loads need no log.

    loop:
      %a = allocate()
      loop: store(%a, …)                     A tile that each trip loads, and then multiplies by.
      loop: mul(load(%a, …), %tangent)

Reversing a trip starts by running its coefficients again. That leaves such an array as every load
saw it, since all its stores come before them.
"""

from collections import Counter
from collections.abc import Hashable

from treadle._analysis.aliases import ANY_ADDRESS, is_array
from treadle._analysis.program_order import in_loops
from treadle._autodiff.activity import Activity
from treadle._ir import ops
from treadle._ir.nodes import Function


def refilled_arrays(function: Function, activity: Activity) -> set[Hashable]:
    """The arrays that can be filled again, each as its representative in `Aliases`."""
    of, instrs = activity.aliases.of, list(function.body.walk())
    repeated = in_loops(function.body)
    allocations = [x for x in instrs if x.op is ops.ALLOCATE]
    sources = Counter(of(x.results[0]) for x in allocations)
    passed = [x for each in function.body.with_nested() for x in (*each.params, *each.yields)]
    passed += [x for instr in instrs if instr.op in (ops.PULLBACK, ops.FETCH) for x in instr.args]
    found = {
        of(x.results[0]) for x in allocations if x in repeated and x.results[0] not in activity
    }
    found -= {of(ANY_ADDRESS), *map(of, filter(is_array, passed))}
    found = {array for array in found if sources[array] == 1}
    for region in function.body.with_nested():
        own = found.intersection(of(x.results[0]) for x in region.instrs if x.op is ops.ALLOCATE)
        if not own:
            continue
        loaded: set[Hashable] = set()
        for instr in region.instrs:
            accesses = [x for x in instr.walk() if x.op in ops.ACCESSES]
            loaded.update(of(x.args[0]) for x in accesses if x.op is ops.LOAD)
            found -= own & loaded & {of(x.args[0]) for x in accesses if x.op is not ops.LOAD}
    return found
