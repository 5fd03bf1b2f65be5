"""What the uses of local arrays allow: a layout that suits SIMD, and leaving out the zeros."""

from collections.abc import Hashable

from treadle._analysis.aliases import Aliases, is_array
from treadle._ir import ops
from treadle._ir.builder import TRUE, ZERO
from treadle._ir.nodes import Const, Function, Instr, Region, Value
from treadle._ir.scalars import I32

_PASSING = (ops.IF, ops.LOOP, ops.SELECT, ops.SHAPE)


def word_sizes(function: Function) -> dict[Value, int]:
    """The local arrays whose lanes can be interleaved, each with the size of its scalars.

    Only this function's own accesses may see such an array, and only as scalars of one size. An
    element's components then need not lie together, so each can have its lanes side by side.
    """
    if ops.ALLOCATE not in function.ops:
        return {}
    of, sizes = Aliases(function).of, dict[Hashable, set[int]]()
    values, exposed = list[Value](), [*function.body.params, *function.body.yields]
    for instr in function.body.walk():
        values += filter(is_array, [*instr.results, *instr.args])
        if instr.op in ops.ACCESSES:
            sizes.setdefault(of(instr.args[0]), set()).add(ops.moved_type(instr).size)
        elif instr.op not in _PASSING and instr.op is not ops.ALLOCATE:
            exposed += [*instr.args, *instr.results]
        elif instr.op is ops.ALLOCATE and instr.attr == ops.UNBOUNDED:
            exposed += instr.results
    fixed = {of(value) for value in exposed if is_array(value)}
    found = {array: min(each) for array, each in sizes.items() if len(each) == 1}
    return {
        value: found[array]
        for value in values
        if (array := of(value)) in found
        and array not in fixed
        and not isinstance(value, Const)
        and value.type.ndim
        and not value.type.element_size % found[array]
    }


def overwritten(region: Region) -> set[Instr]:
    """The allocations whose first use is a loop that stores every element, and reads none."""
    if not any(x.op is ops.ALLOCATE for x in region.instrs):
        return set()
    found, unused = set[Instr](), dict[Value, Instr]()
    for instr in region.instrs:
        inner = [x for each in instr.regions for x in each.walk()]
        passed = [x for each in (instr, *inner) for arm in each.regions for x in arm.yields]
        uses = [*instr.args, *passed, *[arg for each in inner for arg in each.args]]
        if unused:
            for array in unused.keys() & uses:
                allocation = unused.pop(array)
                if uses.count(array) == 1 and _fills(instr, allocation):
                    found.add(allocation)
        if instr.op is ops.ALLOCATE:
            unused[instr.results[0]] = instr
    return found


def _fills(loop: Instr, allocation: Instr) -> bool:
    array, (length, *more) = allocation.results[0], allocation.attr
    if loop.op is not ops.LOOP or more or list(loop.args[:2]) != [Const(I32, length), TRUE]:
        return False
    (body,) = loop.regions
    return body.yields[0] == TRUE and any(
        store.op is ops.STORE
        and ops.place_of(store).operands == (array, ZERO, body.params[0])
        and ops.writes_whole_element(store)
        for store in body.instrs
    )
