"""C's literals, its implicit conversions, and its operators on numbers."""

import re
from typing import Any

from treadle._diagnostics import CompileError
from treadle._frontend import operators
from treadle._frontend.calls import Caller
from treadle._frontend.values import (
    Operand,
    Typed,
    describe,
    is_composite,
    is_scalar,
    machine_type,
    scalar,
)
from treadle._ir.builder import Builder
from treadle._ir.nodes import Const
from treadle._ir.scalars import F32, F64, I32, I64, U32, U64, Scalar
from treadle._types import SCALAR_TYPES, type_name

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")

_INTEGER = re.compile(r"(0x[\da-f]{1,64}|0b[01]{1,256}|\d{1,64})(u?(?:ll?)?|ll?u)")
_DECIMAL = re.compile(r"((?:\d+\.\d*|\.\d+)(?:e[-+]?\d+)?|\d+e[-+]?\d+)(f?)")
_HEXADECIMAL = re.compile(r"(0x(?:[\da-f]+\.?[\da-f]*|\.[\da-f]+)p[-+]?\d+)(f?)")


def literal(text: str) -> Typed:
    token = text.lower().replace("'", "")
    try:
        for pattern, read in ((_DECIMAL, float), (_HEXADECIMAL, float.fromhex)):
            if match := pattern.fullmatch(token):
                return scalar(Const(F32 if match[2] else F64, read(match[1])))
        if match := _INTEGER.fullmatch(token):
            digits, suffix = match.groups()
            number = int(digits, 8 if digits[0] == "0" and digits.isdigit() else 0)
            kinds = "u" if "u" in suffix else "iu" if digits[0] == "0" else "i"
            for type in (I64, U64) if "l" in suffix else (I32, U32, I64, U64):
                if type.kind in kinds and number <= type.highest:
                    return scalar(Const(type, number))
    except (OverflowError, ValueError):
        pass
    raise CompileError(f"`{text}` is not a number that any type here can hold")


def is_number(operand: Operand) -> bool:
    return isinstance(operand, Typed) and is_scalar(operand)


def converted(builder: Builder, operand: Operand, type: Any) -> Typed:
    """As by assignment."""
    if is_number(operand) and type in SCALAR_TYPES:
        return scalar(builder.convert(operand.value, machine_type(type)))
    if isinstance(operand, Typed) and operand.type is type:
        return operand
    raise CompileError(f"{describe(operand)} cannot be converted to {type_name(type)}")


def _promoted(type: Scalar) -> Scalar:
    return I32 if not type.is_float and type.size < 4 else type


def promoted(builder: Builder, operand: Operand) -> Operand:
    if not is_number(operand):
        return operand
    return scalar(builder.convert(operand.value, _promoted(operand.value.type)))


def in_common_type(builder: Builder, *numbers: Typed) -> list[Typed]:
    """The usual arithmetic conversions."""
    types = (_promoted(number.value.type) for number in numbers)
    common = max(types, key=lambda type: (type.is_float, type.size, type.kind == "u"))
    return [scalar(builder.convert(number.value, common)) for number in numbers]


def binary(caller: Caller, symbol: str, a: Operand, b: Operand) -> Operand:
    """Nothing is fused, so each operator rounds once, as the standard has it."""
    builder = caller.builder
    if is_number(a) and is_number(b):
        has_float = a.value.type.is_float or b.value.type.is_float
        if has_float and symbol not in ("+", "-", "*", "/", *COMPARISONS):
            raise CompileError(f"`{symbol}` takes integers, not {describe(a)} and {describe(b)}")
        if symbol in ("<<", ">>"):
            a = promoted(builder, a)
            b = converted(builder, b, a.type)
        else:
            a, b = in_common_type(builder, a, b)
    elif is_composite(a) and is_number(b):
        b = converted(builder, b, a.type._wp_scalar_type_)
    elif is_number(a) and is_composite(b):
        a = converted(builder, a, b.type._wp_scalar_type_)
    if not (isinstance(a, Typed) and isinstance(b, Typed)):
        raise CompileError(f"`{symbol}` cannot take {describe(a)} and {describe(b)}")
    if symbol in COMPARISONS:
        return scalar(operators.compare(builder, symbol, a, b))
    return caller.binary(symbol, a, b)
