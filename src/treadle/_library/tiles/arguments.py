"""Checks the arguments that tile operations have in common."""

from collections.abc import Sequence
from typing import Any

from treadle._diagnostics import CompileError
from treadle._frontend import arrays
from treadle._frontend.calls import Caller
from treadle._frontend.tiles import Tile
from treadle._frontend.values import Operand, constant_of, describe, is_composite, lift, scalar
from treadle._ir import arithmetic as op
from treadle._ir.nodes import Const, Value
from treadle._ir.scalars import I32, I64
from treadle._types import SCALAR_TYPES, ArrayType, canonical_type, is_generic


def listed(operand: Operand) -> Sequence[Operand]:
    if is_composite(operand):
        return tuple(map(scalar, operand.parts))
    return operand if isinstance(operand, tuple) else (operand,)


def constant(operand: Operand, what: str, kind: Any = int) -> Any:
    if not isinstance(number := constant_of(lift(operand)), kind):
        raise CompileError(
            f"{what} must be known when the kernel compiles, not {describe(operand)}"
        )
    return number


def shape_of(operand: Operand) -> tuple[int, ...]:
    return tuple(constant(extent, "each extent of a tile's `shape`") for extent in listed(operand))


def axis_of(operand: Operand, tile: Tile) -> int:
    axis, ndim = constant(operand, "`axis`"), len(tile.shape)
    if not -ndim <= axis < ndim:
        raise CompileError(f"a tile of shape {tile.shape} has no axis {axis}")
    return int(axis % ndim)


def element_type(dtype: Operand) -> Any:
    element = canonical_type(dtype)
    if element is None or is_generic(element) or isinstance(element, ArrayType):
        raise CompileError(f"`dtype` must be the type of an element, not {describe(dtype)}")
    return element


def offsets_of(caller: Caller, operand: Operand, ndim: int) -> list[Value]:
    """As int32. One that is too large for that stays far outside any array."""
    given = [0] * ndim if operand is None else listed(operand)
    if len(given) != ndim:
        raise CompileError(
            f"`offset` must have {ndim} entries, one for each axis, not {len(given)}"
        )
    builder, offsets = caller.builder, []
    for each in given:
        value = arrays.integer_index(builder, each)
        if value.type is I64:
            value = builder.apply(op.MIN, value, Const(I64, I32.highest))
            value = builder.apply(op.MAX, value, Const(I64, I32.lowest))
        offsets.append(builder.convert(value, I32))
    return offsets


def choice(operand: Operand, what: str, *options: str) -> str:
    if not isinstance(operand, str) or operand not in options:
        raise CompileError(f"`{what}` must be {' or '.join(map(repr, options))}, not {operand!r}")
    return operand


def check_storage(storage: Operand) -> None:
    """It is only a hint."""
    choice(storage, "storage", "register", "shared")


def require_scalars(name: str, tile: Tile, types: Sequence[Any] = SCALAR_TYPES) -> None:
    if tile.dtype not in types:
        kind = "scalars" if types is SCALAR_TYPES else "floats"
        raise CompileError(f"`{name}` needs a tile of {kind}, not {tile.type}")
