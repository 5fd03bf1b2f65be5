"""Which accesses could race, and which plainly do in any launch of several threads."""

from collections.abc import Iterator, Sequence

from treadle._analysis.effects import LOCAL, effects_of
from treadle._analysis.ownership import as_sum, displacement, owned_axes
from treadle._analysis.targets import Group
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.nodes import Const, Function, Instr, Region, Value

# Threads that are farther apart than this may well never both be in a launch.
_NEIGHBOURING = 4


def may_race(kernel: Function, groups: Sequence[Group], rank: int) -> set[Instr]:
    """The accesses to memory that is written, unless each thread provably has its own cells."""
    effects, found = effects_of(kernel), set()
    accesses = [x for x in kernel.body.walk() if x.op in ops.ACCESSES]
    for group in groups:
        own = [x for x in accesses if effects.roots_of(x.args[0]) & group.arrays]
        locks = [x for x in own if x.attr in (ops.Update.CAS, ops.Update.EXCHANGE)]
        is_apart = bool(own) and not group.overlaps and own[0].args[0] in kernel.body.params
        is_apart = is_apart and owned_axes(own, own[0].args[0], rank) == rank
        is_harmless = is_apart or all(access.op in ops.ATOMICS for access in own)
        found.update(locks if is_harmless else own)
    return {x for x in found if not effects.roots_of(x.args[0]) & LOCAL}


def obvious_races(kernel: Function) -> Iterator[tuple[Instr, int, str]]:
    """Each store that races, with the position of its parameter and the reason."""
    if ops.TID not in kernel.ops or ops.STORE not in kernel.ops:
        return
    positions, reach = {param: k for k, param in enumerate(kernel.body.params)}, _Reach(kernel)
    accesses = [x for x in reach.usually if x.op in ops.ACCESSES and x.args[0] in positions]
    loads: dict[Value, list[Instr]] = {}
    for access in accesses:
        loads.setdefault(access.args[0], []).extend([access] * (access.op is ops.LOAD))
    for store in (access for access in accesses if access.op is ops.STORE):
        place = ops.place_of(store)
        if reach.varying.isdisjoint(place.operands):
            if store in reach.always and not reach.varying.isdisjoint(ops.values_of(store)):
                reason = "every thread stores its own value to one cell of"
                yield store, positions[place.array], reason
        elif any(_are_neighbours(store, load) for load in loads[place.array]):
            yield (
                store,
                positions[place.array],
                "a thread reads a cell that its neighbour writes in",
            )


def _are_neighbours(store: Instr, load: Instr) -> bool:
    ours, theirs = (list(map(_offset, ops.place_of(x).indices)) for x in (store, load))
    if store.args[1] != load.args[1] or None in ours or None in theirs or ours == theirs:
        return False
    pairs = [(a, b) for a, b in zip(ours, theirs, strict=True) if a and b]
    return all(a[0] == b[0] and abs(a[1] - b[1]) <= _NEIGHBOURING for a, b in pairs)


def _offset(index: Value) -> tuple[int, int] | None:
    """As `displacement`, but whether or not the index may wrap."""
    if not index.source or index.source.op is not ops.INDEX:
        return None
    base, distance = as_sum(index.source.args[0])
    followed = displacement(base)
    return followed and (followed[0], distance)


class _Reach:
    """What every thread runs, and what all do but those at the edges of a launch."""

    def __init__(self, kernel: Function) -> None:
        self.varying: set[Value] = set()
        self.always: set[Instr] = set()
        self.usually: list[Instr] = []
        self._edge_tests: set[Value] = set()
        self._survey(kernel.body, is_certain=True)

    def _survey(self, region: Region, is_certain: bool) -> None:
        for instr in region.instrs:
            self.usually.append(instr)
            self.always.update([instr] * is_certain)
            inside = [instr, *[each for inner in instr.regions for each in inner.walk()]]
            passed = [value for inner in instr.regions for value in inner.yields]
            if not self.varying.isdisjoint(passed) or any(map(self._varies, inside)):
                self.varying.update(instr.results)
            if self._tests_an_edge(instr):
                self._edge_tests.update(instr.results)
            if instr.op is ops.IF and instr.args[0] in self._edge_tests:
                for arm in instr.regions:
                    self._survey(arm, is_certain=False)
                if all(map(self._is_edge_test, passed)):
                    self._edge_tests.update(instr.results)

    def _varies(self, instr: Instr) -> bool:
        return instr.op is ops.TID or not self.varying.isdisjoint(instr.args)

    def _is_edge_test(self, value: Value) -> bool:
        return isinstance(value, Const) or value in self._edge_tests

    def _tests_an_edge(self, instr: Instr) -> bool:
        if instr.op in (op.AND, op.OR, op.XOR):
            return all(map(self._is_edge_test, instr.args))
        if instr.op not in (op.LT, op.LE):
            return False
        moving = [
            as_sum(arg)[0] for arg in instr.args if arg in self.varying and arg.type.is_integer
        ]
        return len(moving) == 1 and displacement(moving[0]) is not None
