"""Sums of the structs in tiles, field by field.

Only floats and integers of 32 bits or more add, as in Warp. Other fields keep the left operand's
value.
"""

from typing import Any

from treadle._frontend import operators
from treadle._frontend.atomics import update
from treadle._frontend.references import Reference
from treadle._frontend.values import Typed, machine_type, members
from treadle._ir.builder import Builder
from treadle._ir.ops import Update
from treadle._types import ArrayType, is_struct_type


def _adds(type: Any) -> bool:
    if isinstance(type, ArrayType):
        return False
    return machine_type(type).is_float or machine_type(type).size >= 4


def sum_of_fields(builder: Builder, symbol: str, a: Typed, b: Typed) -> Typed:
    """`symbol` is `+` or `-`."""
    if not is_struct_type(a.type):
        return operators.componentwise(builder, symbol, a, b) if _adds(a.type) else a
    pairs = zip(members(a).values(), members(b).values(), strict=True)
    return Typed(a.type, [x for pair in pairs for x in sum_of_fields(builder, symbol, *pair).parts])


def update_fields(builder: Builder, symbol: str, target: Reference, amount: Typed) -> Typed:
    """The same in place, atomically for each field. It gives the old value."""
    if is_struct_type(amount.type):
        fields = members(amount).items()
        olds = [update_fields(builder, symbol, target.field(builder, k), x) for k, x in fields]
        return Typed(amount.type, [part for old in olds for part in old.parts])
    if not _adds(amount.type):
        return target.read()
    signed = operators.unary(builder, "-", amount) if symbol == "-" else amount
    return update(builder, target, Update.ADD, signed)
