"""Cuts a derivative down to what its wanted arrays and its results need.

Unlike ordinary dead code, this includes stores that nothing reads afterwards, prints, and checks:
the function that was differentiated has seen to those.
"""

from collections.abc import Hashable, Iterable, Sequence

from treadle._analysis.aliases import Aliases, is_array
from treadle._analysis.program_order import in_order
from treadle._ir import ops
from treadle._ir.nodes import Effect, Function, Instr, Value
from treadle._passes.dead_code import needed_by, reduced_to


def pruned(
    function: Function,
    wanted: Iterable[int],
    overlaps: Sequence[tuple[int, int]] = (),
    reports: bool = False,
) -> Function:
    """`wanted` holds the positions of the array parameters whose final contents matter.

    With `reports`, prints and checks stay.
    """
    aliases = Aliases(function, overlaps)
    edges: dict[Value | Instr, list[Value | Instr]] = {}
    latest: dict[Hashable, Instr] = {}
    for group in in_order(function.body):
        # Whatever shares a loop may come before anything else in it.
        for instr in group:
            for array in map(aliases.of, _written(instr)):
                edges.setdefault(instr, []).extend([latest[array]] if array in latest else ())
                latest[array] = instr
        for instr in group:
            writers = [latest.get(aliases.of(array)) for array in _read(instr)]
            edges.setdefault(instr, []).extend(filter(None, writers))
    roots: list[Value | Instr] = list(function.body.yields)
    roots += filter(None, [latest.get(aliases.of(function.body.params[k])) for k in wanted])
    for instr in function.body.walk():
        if instr.op is ops.FETCH:
            # It sees all that earlier threads did.
            edges[instr].append(latest[aliases.of(instr.args[0])])
        elif reports and instr.op in (ops.PRINT, ops.CHECK):
            roots.append(instr)
        elif instr.op is ops.CHECK and ops.WRAP in function.ops:
            # It may be all that shows an address to be good, or a resource not to have been
            # rebuilt.
            roots.append(instr)
    return reduced_to(function, needed_by(function.body, roots, edges), demote=False)


def _written(instr: Instr) -> Sequence[Value]:
    if instr.op is ops.PULLBACK:
        return list(filter(is_array, instr.args[len(instr.args) // 2 :]))
    if instr.op is ops.CALL and instr.attr.effect is Effect.WRITES:
        return list(filter(is_array, instr.args))
    return instr.args[:1] if instr.op in ops.ACCESSES and instr.op.effect is Effect.WRITES else ()


def _read(instr: Instr) -> Sequence[Value]:
    if instr.op in (ops.PULLBACK, ops.CALL):
        return list(filter(is_array, instr.args))
    return instr.args[:1] if instr.op in (ops.LOAD, ops.FETCH) else ()
