"""Atomic updates of array cells."""

from treadle._diagnostics import CompileError
from treadle._frontend.references import Reference
from treadle._frontend.values import Typed, machine_type
from treadle._ir import ops
from treadle._ir.builder import Builder
from treadle._ir.nodes import Value
from treadle._ir.ops import Update
from treadle._types import type_name

_KINDS = {
    Update.ADD: "iuf",
    Update.MIN: "iuf",
    Update.MAX: "iuf",
    Update.AND: "biu",
    Update.OR: "biu",
    Update.XOR: "biu",
    Update.EXCHANGE: "biuf",
    Update.CAS: "biuf",
}


def update(builder: Builder, target: Reference, kind: Update, *operands: Typed) -> Typed:
    """Gives the old value. If nothing uses that, removing dead code leaves an `accumulate`."""
    if not hasattr(target.type, "_wp_scalar_type_"):
        raise CompileError(
            f"there are no atomics on {type_name(target.type)}", hint="update its fields"
        )
    type = machine_type(target.type)
    if type.kind not in _KINDS[kind] or (kind is Update.CAS and target.type._shape_):
        raise CompileError(f"there is no atomic `{kind.value}` of {type_name(target.type)}")
    old: list[Value] = []
    for cell in target.cells() or ():
        run = slice(len(old), len(old) + cell.type._length_)
        values = [part for operand in operands for part in operand.parts[run]]
        old += builder.emit(
            ops.FETCH, (*cell.place.operands, *values), (type,) * cell.type._length_, kind
        )
    return Typed(target.type, old)
