"""Finds the loads that see a local array's final contents, which therefore need no log."""

from collections.abc import Hashable

from treadle._analysis.aliases import ANY_ADDRESS, is_array
from treadle._analysis.effects import effects_of
from treadle._analysis.program_order import in_loops, in_order
from treadle._autodiff.activity import Activity
from treadle._autodiff.forward import refusal
from treadle._ir import ops
from treadle._ir.nodes import Function, Instr, Value


def settled_loads(function: Function, activity: Activity) -> tuple[set[Instr], list[Instr]]:
    """Those loads, and the allocations of their arrays, none of which runs more than once.

    Refuses a `func_grad` that reads a local array before its last store, since its loads have no
    log.
    """
    of, instrs = activity.aliases.of, list(function.body.walk())
    others = {of(ANY_ADDRESS), *map(of, filter(is_array, function.body.params))}
    allocations = [x for x in instrs if x.op is ops.ALLOCATE and x.results[0] not in activity]
    local = {of(x.results[0]) for x in allocations} - others
    readers: dict[Hashable, list[Instr]] = {array: [] for array in local}
    for group in in_order(function.body):
        for instr in group:
            for array in local.intersection(map(of, _read(instr))):
                readers[array].append(instr)
        # A loop's writes may follow any of its loads.
        for instr in group:
            if instr.op in ops.ACCESSES and instr.op is not ops.LOAD:
                readers.get(of(instr.args[0]), []).clear()
    for allocation in in_loops(function.body).intersection(allocations):
        readers.get(of(allocation.results[0]), []).clear()
    for rule in (x for x in instrs if x.op is ops.PULLBACK):
        if any(rule not in readers[array] for array in local.intersection(map(of, _read(rule)))):
            reason = "its `func_grad` reads a local array that changes later, or is made in a loop"
            raise refusal(rule, reason, "pass the function the numbers that its rule needs")
    kept = [x for x in allocations if readers.get(of(x.results[0]))]
    return {reader for each in readers.values() for reader in each}, kept


def _read(instr: Instr) -> list[Value]:
    if instr.op is ops.PULLBACK:
        loaded = effects_of(instr.attr).by(ops.LOAD, ops.FETCH)
        return [x for k, x in enumerate(instr.args[: len(instr.args) // 2]) if loaded >> k & 1]
    return [instr.args[0]] if instr.op is ops.LOAD else []
