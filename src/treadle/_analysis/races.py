"""Which accesses could race, and which plainly do in any launch of several threads."""

from collections.abc import Iterator, Sequence

from treadle._analysis.access.ownership import owned_axes
from treadle._analysis.access.targets import Group
from treadle._analysis.effects import LOCAL, effects_of
from treadle._analysis.typical_thread import Access, Linear, accesses_of_typical_thread
from treadle._ir import ops
from treadle._ir.nodes import Function, Instr

# Threads that are farther apart than this may well never both be in a launch.
_NEIGHBOURING = 4
_LOCKING = (ops.Update.CAS, ops.Update.EXCHANGE)


def may_race(kernel: Function, groups: Sequence[Group], rank: int) -> set[Instr]:
    """The accesses to memory that is written, unless each thread provably has its own cells."""
    effects, found = effects_of(kernel), set()
    accesses = [x for x in kernel.body.walk() if x.op in ops.ACCESSES]
    for group in groups:
        own = [x for x in accesses if effects.roots_of(x.args[0]) & group.arrays]
        locks = [x for x in own if x.attr in _LOCKING]
        is_apart = bool(own) and not group.overlaps and own[0].args[0] in kernel.body.params
        is_apart = is_apart and owned_axes(own, own[0].args[0], rank) == rank
        is_harmless = is_apart or all(access.op in ops.ATOMICS for access in own)
        found.update(locks if is_harmless else own)
    return {x for x in found if not effects.roots_of(x.args[0]) & LOCAL}


def obvious_races(kernel: Function) -> Iterator[tuple[Instr, int, str]]:
    """Each store that races, with the position of its parameter and the reason."""
    if ops.TID not in kernel.ops or ops.STORE not in kernel.ops or _may_lock(kernel):
        return
    accesses = accesses_of_typical_thread(kernel)
    loads: dict[int, list[Access]] = {}
    for load in (access for access in accesses if access.instr.op is ops.LOAD):
        loads.setdefault(load.parameter, []).append(load)
    for store in (x for x in accesses if x.instr.op is ops.STORE and x.instr.span):
        if all(isinstance(index, Linear) and index.axis is None for index in store.place):
            if store.is_in_every_thread and store.stores_own_value:
                reason = "every thread stores its own value to one cell of"
                yield store.instr, store.parameter, reason
        elif any(_are_neighbours(store, load) for load in loads.get(store.parameter, ())):
            yield store.instr, store.parameter, "a thread reads a cell that its neighbour writes in"


def _may_lock(kernel: Function) -> bool:
    instrs = (instr for function in kernel.reachable() for instr in function.body.walk())
    return ops.FETCH in kernel.ops and any(x.op is ops.FETCH and x.attr in _LOCKING for x in instrs)


def _are_neighbours(store: Access, load: Access) -> bool:
    for ours, theirs in zip(store.place, load.place, strict=True):
        if not (isinstance(ours, Linear) and isinstance(theirs, Linear)):
            return False
        reach = 0 if ours.axis is None else _NEIGHBOURING
        is_parallel = (ours.axis, ours.shared) == (theirs.axis, theirs.shared)
        if not is_parallel or abs(ours.constant - theirs.constant) > reach:
            return False
    return store.place != load.place
