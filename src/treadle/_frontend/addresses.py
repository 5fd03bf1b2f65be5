"""`address_of`. A variable whose address is taken lives in a local array of one element."""

from typing import Any, NoReturn

from treadle._diagnostics import CompileError
from treadle._frontend import storage
from treadle._frontend.references import Cell, Reference
from treadle._frontend.values import Operand, Typed, default_type, is_array, is_tile, scalar
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.builder import ZERO, Builder
from treadle._ir.nodes import Buffer
from treadle._ir.scalars import I64, U64


def address_of(place: Any) -> NoReturn:
    """In a kernel, the address of a variable, an array's element, or a part of one, as a uint64.

    No derivative passes through an address.
    """
    raise RuntimeError("`address_of` works only in a kernel or in a function that one calls")


def has_address(value: Operand) -> bool:
    return bool(default_type(value)) and not (is_array(value) or is_tile(value))


def new_cell(builder: Builder, type: Any) -> Cell:
    with builder.outermost():
        (array,) = builder.emit(ops.ALLOCATE, (), (Buffer(type._size_, 1),), (1,))
    return Cell(builder, type, ops.Place(array, ZERO, [ZERO]))


def address(builder: Builder, place: Operand) -> Typed:
    if not isinstance(place, Cell):
        is_whole_array = is_array(place.read() if isinstance(place, Reference) else place)
        raise CompileError(
            "`address_of` needs what is addressable: a variable, an array's element, or a part "
            "of one",
            hint="a whole array has `ptr`" if is_whole_array else None,
        )
    array, offset, indices = place.place
    start, *rest = storage.descriptor(builder, array)
    total = builder.apply(op.ADD, start, builder.convert(offset, I64))
    for index, stride in zip(indices, rest[len(indices) :], strict=True):
        step = builder.apply(op.MUL, builder.convert(index, I64), stride)
        total = builder.apply(op.ADD, total, step)
    return scalar(builder.convert(total, U64))
