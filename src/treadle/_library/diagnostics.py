"""Printing from kernels, and checks on their values."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from treadle._diagnostics import CompileError
from treadle._frontend import intrinsic, operators
from treadle._frontend.calls import Caller
from treadle._frontend.tiles import Tile
from treadle._frontend.values import (
    Operand,
    Typed,
    coerce,
    describe,
    is_array,
    is_composite,
    is_literal,
    is_scalar,
    is_tile,
    members,
    scalar,
    typed,
)
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.nodes import Const, Value
from treadle._ir.ops import Failure
from treadle._ir.scalars import BOOL, F64, I64, scalar_type
from treadle._types import Matrix, float64, int64, is_struct_type, type_name, uint64

__all__ = ["expect_eq", "expect_near", "expect_neq", "print", "printf"]

# Text, or a value and the printf conversion for it, which may be empty.
_Piece = str | tuple[Value, str]

_VALUES_AT_ONCE = 32
_LARGEST_PRINTED_TILE = 1024
_CONVERSION = re.compile(r"%([-+ #0]*\d*(?:\.\d*)?)(?:hh|h|ll|l|j|z|t|L)?(.?)", re.S | re.ASCII)


def _template(pieces: Sequence[_Piece]) -> tuple[str, list[Value]]:
    text = ""
    values: list[Value] = []
    for piece in pieces:
        if isinstance(piece, str):
            text += ops.escaped(piece)
        else:
            value, conversion = piece
            text += f"{{{len(values)}:{conversion}}}" if conversion else f"{{{len(values)}}}"
            values.append(value)
    return text, values


def _write(caller: Caller, pieces: Sequence[_Piece]) -> None:
    for start in range(0, len(pieces), _VALUES_AT_ONCE):
        text, values = _template(pieces[start : start + _VALUES_AT_ONCE])
        caller.builder.emit(ops.PRINT, values, (), text)


def _listed(caller: Caller, title: str, items: Sequence[tuple[str, Operand]]) -> Iterator[_Piece]:
    yield f"{title}("
    for position, (label, item) in enumerate(items):
        yield f", {label}" if position else label
        yield from _shown(caller, item, "; ")
    yield ")"


def _shown(caller: Caller, operand: Operand, row_break: str = "\n") -> Iterator[_Piece]:
    if is_tile(operand):
        tile = Tile(caller.builder, operand)
        if tile.type.size > _LARGEST_PRINTED_TILE:
            hint = "print a slice of it, or store it in an array"
            raise CompileError(
                f"a tile to print may have {_LARGEST_PRINTED_TILE} elements", hint=hint
            )
        for position, index in enumerate(itertools.product(*map(range, tile.shape))):
            yield "" if not position else " " if index[-1] else row_break
            yield from _shown(caller, tile[index], "; ")
    elif is_array(operand):
        yield f"array(dtype={type_name(operand.type.dtype)}, shape="
        shape = [caller.builder.shape(operand.value, axis) for axis in range(operand.type.ndim)]
        yield from _shown(caller, tuple(map(scalar, shape)))
        yield ")"
    elif isinstance(operand, tuple):
        yield from _listed(caller, "", [("", item) for item in operand])
    elif isinstance(operand, Typed) and is_struct_type(operand.type):
        fields = [(f"{name}=", value) for name, value in members(operand).items()]
        yield from _listed(caller, type_name(operand.type), fields)
    elif isinstance(operand, Typed):
        width = operand.type._shape_[1] if is_composite(operand, Matrix) else len(operand.parts)
        for position, part in enumerate(operand.parts):
            yield "" if not position else " " if position % width else row_break
            yield part, ""
    else:
        yield f"{operand:g}" if isinstance(operand, float) else str(operand)


@intrinsic
def print(caller: Caller, *values: Any, sep: str = " ", end: str = "\n") -> None:
    """Print values of any type. Lines appear in thread order, when the launch ends."""
    pieces: list[_Piece] = []
    for position, value in enumerate(values):
        pieces += [sep if position else "", *_shown(caller, value)]
    _write(caller, [*pieces, end])


def _converted(caller: Caller, flags: str, letter: str, operand: Operand) -> _Piece:
    if re.search(r"\d{5}", flags):
        raise CompileError(f"the width or precision of `%{flags}{letter}` is too large")
    if letter == "s" and isinstance(operand, str):
        return f"%{flags}s" % operand
    if is_literal(operand):
        is_float = isinstance(operand, float) or letter in "aefgAEFG"
        operand = coerce(operand, float64 if is_float else int64 if operand < 2**63 else uint64)
    if not is_scalar(operand) or letter not in (
        "aefgAEFG" if operand.value.type.is_float else "cdiouxXp"
    ):
        raise CompileError(f"`%{flags}{letter}` cannot print {describe(operand)}")
    value = operand.value
    if letter in "ouxXp":
        value = caller.builder.convert(value, scalar_type("u", max(value.type.bits, 32)))
    elif not value.type.is_float:
        value = caller.builder.convert(value, I64)
    return value, "%#x" if letter == "p" else f"%{flags}{letter}"


@intrinsic
def printf(caller: Caller, fmt: str, *args: Any) -> None:
    """Print as C's `printf` does. The format is checked against the arguments' types."""
    if not isinstance(fmt, str):
        raise CompileError(f"the format must be a string, not {describe(fmt)}")
    first, *rest = _CONVERSION.split(fmt)
    conversions = list(zip(rest[::3], rest[1::3], rest[2::3], strict=True))
    if (wanted := sum(letter != "%" for _, letter, _ in conversions)) != len(args):
        raise CompileError(f"the format takes {wanted} values, but there are {len(args)}")
    pieces, remaining = [first], iter(args)
    for flags, letter, text in conversions:
        piece = "%" if letter == "%" else _converted(caller, flags, letter or "?", next(remaining))
        pieces += [piece, text]
    _write(caller, pieces)


def _pairs(name: str, a: Operand, b: Operand) -> list[tuple[Value, Value]]:
    if isinstance(a, Typed) and isinstance(b, Typed) and a.type is b.type:
        if all(not isinstance(part.type, tuple) for part in a.parts):
            return list(zip(a.parts, b.parts, strict=True))
    if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b):
        return [pair for x, y in zip(a, b, strict=True) for pair in _pairs(name, x, y)]
    if is_composite(a) != is_composite(b):
        raise operators.mismatch(name, a, b)
    return list(zip(*operators.align(name, a, b)[1], strict=True))


def _expect(caller: Caller, name: str, a: Operand, b: Operand, tolerance: Operand = None) -> None:
    """Names the first pair of components that differ."""
    builder, pairs = caller.builder, _pairs(name, a, b)
    for position, (x, y) in enumerate(pairs):
        where = f" in component {position}" if len(pairs) > 1 else ""
        holds, text, values = builder.apply(op.EQ, x, y), "", [x, y]
        if tolerance is not None:
            wide = [builder.convert(value, F64) for value in (x, y)]
            limit = Const(F64, tolerance) if is_literal(tolerance) else typed(tolerance).value
            distance = builder.apply(op.ABS, builder.apply(op.SUB, *wide))
            is_near = builder.apply(op.LE, distance, builder.convert(limit, F64))
            holds, text = builder.apply(op.OR, holds, is_near), " to within {2}"
            values.append(limit)
        digits = ":%.17g" if x.type is F64 else ":%.9g" if x.type.is_float else ""
        message = f"`{name}` failed{where}: {{0{digits}}} is not {{1{digits}}}{text}"
        builder.check(holds, Failure("AssertionError", message), *values)


@intrinsic
def expect_eq(caller: Caller, a: Any, b: Any) -> None:
    """Raise `AssertionError` from the launch unless two values are equal."""
    _expect(caller, "expect_eq", a, b)


@intrinsic
def expect_near(caller: Caller, a: Any, b: Any, tolerance: Any = 1.0e-6) -> None:
    """Raise `AssertionError` from the launch if any components differ by more than `tolerance`."""
    _expect(caller, "expect_near", a, b, tolerance)


@intrinsic
def expect_neq(caller: Caller, a: Any, b: Any) -> None:
    """Raise `AssertionError` from the launch if two values are equal."""
    differ: Value = Const(BOOL, False)
    for pair in _pairs("expect_neq", a, b):
        differ = caller.builder.apply(op.OR, differ, caller.builder.apply(op.NE, *pair))
    caller.builder.check(
        differ, Failure("AssertionError", "`expect_neq` failed: the values are equal")
    )
