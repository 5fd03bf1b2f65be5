"""Which integer arguments a kernel's reach may depend on, such as the `n` of `(i + 1) % n`."""

from treadle._analysis.access.nest import scalar_argument_loads
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.nodes import Function, Instr, Value

_COMPARISONS = {op.LT, op.LE, op.EQ, op.NE}
# The operations through which an argument is followed. A hash soon uses another, so its seed, which
# may be new at every call, does not count as steering.
_FOLLOWED = {
    *(op.ADD, op.SUB, op.NEG, op.MUL, op.DIV, op.REM, op.AND, op.MIN, op.MAX, op.ABS, op.CONVERT),
    ops.SELECT,
}
_THREAD = -1


def steering_integers(kernel: Function) -> frozenset[int]:
    """The positions of the parameters without axes that meet `tid` in an index or a comparison."""
    sources: dict[Value, frozenset[int]] = {
        load.results[0]: frozenset([kernel.body.params.index(load.args[0])])
        for load in scalar_argument_loads(kernel)
        if len(load.results) == 1 and load.results[0].type.is_integer
    }
    found = set[int]()

    def of(*values: Value) -> frozenset[int]:
        return frozenset().union(*[sources.get(value, ()) for value in values])

    def visit(instrs: list[Instr]) -> None:
        for instr in instrs:
            if instr.op is ops.LOOP:
                sources[instr.regions[0].params[0]] = of(instr.args[0])
            for region in instr.regions:
                visit(region.instrs)
            if instr.op is ops.TID:
                sources[instr.results[0]] = frozenset([_THREAD])
            elif instr.op is ops.IF:
                for k, result in enumerate(instr.results):
                    sources[result] = of(*[arm.yields[k] for arm in instr.regions])
            elif instr.op in _FOLLOWED and not getattr(instr.results[0].type, "is_float", True):
                sources[instr.results[0]] = of(*instr.args)
            elif (instr.op is ops.INDEX or instr.op in _COMPARISONS) and _THREAD in of(*instr.args):
                found.update(of(*instr.args))

    visit(kernel.body.instrs)
    return frozenset(found - {_THREAD})
