"""Operators on scalars and, component by component, on vectors and matrices."""

import contextlib
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from treadle._diagnostics import CompileError
from treadle._frontend import hints
from treadle._frontend.values import (
    Operand,
    Quotient,
    Typed,
    coerce,
    default_type,
    describe,
    fits,
    is_array,
    is_composite,
    is_literal,
    is_scalar,
    machine_type,
    scalar,
    static_equal,
    typed,
)
from treadle._ir import arithmetic as op
from treadle._ir import limits
from treadle._ir.arithmetic import Arithmetic
from treadle._ir.builder import FALSE, TRUE, ZERO, Builder
from treadle._ir.nodes import Const, Value
from treadle._ir.ops import Failure
from treadle._ir.scalars import BOOL, F64, I64, U64, Scalar
from treadle._types import Matrix, Quaternion, Transformation
from treadle._types.factories import scalar_vector_or_matrix

_INSTRUCTIONS = {
    "+": op.ADD,
    "-": op.SUB,
    "*": op.MUL,
    "/": op.DIV,
    "//": op.DIV,
    "%": op.REM,
    "&": op.AND,
    "|": op.OR,
    "^": op.XOR,
    "<<": op.SHL,
    ">>": op.SHR,
}
_BY_ZERO = Failure("ZeroDivisionError", "integer division by zero")


def _truncated(a: Any, b: Any) -> Any:
    return a / b if float in (type(a), type(b)) else int(op.DIV.meaning(I64, a, b))


def _remainder(a: Any, b: Any) -> Any:
    return math.fmod(a, b) if float in (type(a), type(b)) else a - _truncated(a, b) * b


def _power(a: Any, b: Any) -> Any:
    if float in (type(a), type(b)):
        return math.pow(a, b)
    return a**b if 0 <= b <= 1024 else None


_ON_LITERALS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _truncated,
    "//": lambda a, b: a // b if isinstance(a + b, int) else float(math.floor(a / b)),
    "%": _remainder,
    "**": _power,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": lambda a, b: a << b if b < 128 else None,
    ">>": operator.rshift,
}


def fold(symbol: str, a: Operand, b: Operand) -> int | float | None:
    """An operator on two literals, at full precision; None where it is left to run time."""
    if not (is_literal(a) and is_literal(b)) or symbol not in _ON_LITERALS:
        return None
    a, b = literals_as_they_meet(a, b)
    result = _fold(symbol, a, b)
    may_be_truncated = symbol == "/" or Quotient in (type(a), type(b))
    if isinstance(result, float) or not may_be_truncated:
        return result
    true_value = _fold(symbol, a, b, as_floats=True)
    if result is None or true_value is None:
        return true_value if result is None else result
    if symbol == "/" and Quotient not in (type(a), type(b)) and result * b == a:
        return result
    return Quotient.of(result, true_value)


def literals_as_they_meet(a: int | float, b: int | float) -> tuple[int | float, int | float]:
    """A quotient that meets a float takes its true value."""
    if isinstance(a, Quotient) and isinstance(b, float):
        return float(a), b
    return (a, float(b)) if isinstance(a, float) and isinstance(b, Quotient) else (a, b)


def _fold(symbol: str, a: Any, b: Any, as_floats: bool = False) -> int | float | None:
    try:
        a, b = (float(a), float(b)) if as_floats else (a, b)
        result: int | float | None = _ON_LITERALS[symbol](a, b)
    except (ArithmeticError, TypeError, ValueError):
        return None
    if b == 0 and symbol in ("/", "//", "%"):
        return None
    if isinstance(result, int) and result.bit_length() > limits.LITERAL_BITS:
        raise CompileError(f"this constant has more than the limit of {limits.LITERAL_BITS:,} bits")
    return result


def mismatch(symbol: str, a: Operand, b: Operand) -> CompileError:
    problem = f"`{symbol}` cannot take {describe(a)} and {describe(b)}"
    error = CompileError(problem, hint=hints.for_operator(symbol, a, b))
    error._clashing = a, b
    return error


def align(symbol: str, *operands: Operand) -> tuple[Any, list[Sequence[Value]]]:
    """The type of a component-wise operation, and each operand's components, scalars repeated."""
    if len(operands) == 2:
        a, b = operands
        if isinstance(a, Typed) and isinstance(b, Typed) and a.type is b.type and is_scalar(a):
            return a.type, [a.parts, b.parts]
    values = [x for x in operands if not is_literal(x)]
    if not values:
        values = [typed(max(operands, key=lambda x: isinstance(x, float)))]
    if all(is_scalar(x) or is_composite(x) for x in values):
        type = max((x.type for x in values), key=lambda type: len(type._shape_))
        component = type._wp_scalar_type_
        floats = [x for x in operands if isinstance(x, float)]
        if all(x.type in (type, component) for x in values) and all(
            fits(x, component) for x in floats
        ):
            parts = [(coerce(x, component) if is_scalar(x) else x).parts for x in operands]
            return type, [each * (type._length_ // max(len(each), 1)) for each in parts]
    odd = next((x for x in operands[1:] if default_type(x) is not default_type(operands[0])), None)
    raise mismatch(symbol, operands[0], operands[-1] if odd is None else odd)


def is_componentwise(symbol: str, a: Operand, b: Operand) -> bool:
    if symbol in ("+", "-"):
        return is_composite(a) == is_composite(b)
    if symbol in ("*", "/", "//") and is_composite(a) and is_composite(b):
        return False
    return symbol in _INSTRUCTIONS


def componentwise(builder: Builder, symbol: str, a: Operand, b: Operand) -> Typed:
    type, (left, right) = align(symbol, a, b)
    if machine_type(type).kind not in _INSTRUCTIONS[symbol].kinds:
        raise mismatch(symbol, a, b)
    return Typed(type, [_apply(builder, symbol, *pair) for pair in zip(left, right, strict=True)])


def _apply(builder: Builder, symbol: str, a: Value, b: Value) -> Value:
    apply, type = builder.apply, a.type
    if symbol in ("/", "//", "%") and type.is_integer:
        builder.check(apply(op.NE, b, Const(type, 0)), _BY_ZERO)
    result = apply(_INSTRUCTIONS[symbol], a, b)
    if symbol != "//" or type.kind == "u":
        return result
    if type.is_float:
        return apply(op.FLOOR, result)
    inexact = apply(op.NE, apply(op.MUL, result, b), a)
    negative = apply(op.LT, apply(op.XOR, a, b), Const(type, 0))
    return apply(op.SUB, result, builder.convert(apply(op.AND, inexact, negative), type))


def can_fuse(a: Operand, b: Operand) -> bool:
    """Whether the product of two operands can be the first half of a fused multiply-add."""
    values = [x for x in (a, b) if not is_literal(x)]
    if not all(is_scalar(x) or is_composite(x) for x in values) or not is_componentwise("*", a, b):
        return False
    components = {x.type._wp_scalar_type_ for x in values}
    return len(components) == 1 and _fuses(machine_type(components.pop()))


def can_add(a: Operand, b: Operand, c: Operand) -> bool:
    """Whether `c` can be the second half, given that `a` and `b` can be the first."""
    product = a if is_composite(a) or is_literal(b) else b
    if is_literal(c):
        return is_scalar(product)
    return isinstance(c, Typed) and c.type is product.type


def _fuses(type: Scalar) -> bool:
    # Few processors fuse 16-bit floats, and emulating it would round twice.
    return type.is_float and not type.is_half


def multiply_add(builder: Builder, a: Value, b: Value, c: Value) -> Value:
    if _fuses(a.type):
        return builder.apply(op.FMA, a, b, c)
    return builder.apply(op.ADD, builder.apply(op.MUL, a, b), c)


def fused(builder: Builder, a: Operand, b: Operand, c: Operand) -> Typed:
    """`a * b + c`, rounded once."""
    type, factors = align("*", a, b)
    _, (_, addend) = align("+", Typed(type, factors[0]), c)
    return Typed(type, [multiply_add(builder, *x) for x in zip(*factors, addend, strict=True)])


def matrix_product(builder: Builder, a: Typed, b: Typed) -> Typed | None:
    """The product of a matrix with a matrix or a vector; None if the operands are not those."""
    families = {a.type._family_, b.type._family_}
    if Matrix not in families or families & {Quaternion, Transformation}:
        return None
    *rows, inner = a.type._shape_
    other_inner, *columns = b.type._shape_
    component = a.type._wp_scalar_type_
    if inner != other_inner or component is not b.type._wp_scalar_type_:
        return None
    if machine_type(component) is BOOL:
        return None
    width = columns[0] if columns else 1
    parts = []
    for start in range(0, len(a.parts), inner):
        for column in range(width):
            total = builder.apply(op.MUL, a.parts[start], b.parts[column])
            for k in range(1, inner):
                total = multiply_add(
                    builder, a.parts[start + k], b.parts[k * width + column], total
                )
            parts.append(total)
    shape = (*rows, *columns)
    return Typed(scalar_vector_or_matrix(shape, component), parts)


def unary(builder: Builder, symbol: str, operand: Operand) -> Operand:
    if isinstance(operand, Quotient) and symbol == "-":
        return Quotient.of(-operand, -float(operand))
    if is_literal(operand) and (symbol != "~" or isinstance(operand, int)):
        return ~int(operand) if symbol == "~" else -operand if symbol == "-" else operand
    if not is_literal(operand) and (is_scalar(operand) or is_composite(operand)):
        type = machine_type(operand.type)
        if symbol == "~" and not type.is_float:
            parts = [builder.apply(op.XOR, part, Const(type, -1)) for part in operand.parts]
            return Typed(operand.type, parts)
        if symbol != "~" and type is not BOOL:
            negated = (builder.apply(op.NEG, part) for part in operand.parts)
            return Typed(operand.type, list(negated) if symbol == "-" else operand.parts)
    raise CompileError(f"`{symbol}` cannot take {describe(operand)}")


def truth(builder: Builder, operand: Operand) -> Value:
    if is_array(operand):
        # An absent array has no extent.
        return builder.apply(op.NE, builder.shape(operand.value, 0), ZERO)
    if not isinstance(operand, Typed):
        with contextlib.suppress(TypeError, ValueError):  # As other libraries' arrays raise.
            return TRUE if operand else FALSE
    elif is_scalar(operand):
        return builder.convert(operand.value, BOOL)
    raise CompileError(f"{describe(operand)} is neither true nor false")


_COMPARISONS: dict[str, Arithmetic] = {"<": op.LT, "<=": op.LE, "==": op.EQ, "!=": op.NE}


def compare(builder: Builder, symbol: str, a: Operand, b: Operand) -> Value:
    if symbol in (">", ">=") and is_scalar(a) and is_scalar(b):
        symbol, a, b = symbol.replace(">", "<"), b, a
    if is_literal(a) and is_literal(b):
        return Const(BOOL, _COMPARISONS[symbol].meaning(F64, *literals_as_they_meet(a, b)))
    if is_scalar(a) and is_scalar(b):
        return _compare_scalars(builder, _COMPARISONS[symbol], a, b)
    if symbol == "!=":
        return builder.negate(compare(builder, "==", a, b))
    if symbol != "==":
        raise mismatch(symbol, a, b)
    if is_composite(a) and is_composite(b) and a.type is b.type:
        a, b = tuple(map(scalar, a.parts)), tuple(map(scalar, b.parts))
    if isinstance(a, tuple) and isinstance(b, tuple):
        equal: Value = Const(BOOL, len(a) == len(b))
        for x, y in zip(a, b, strict=False):
            equal = builder.apply(op.AND, equal, compare(builder, "==", x, y))
        return equal
    if (is_array(a) and b is None) or (a is None and is_array(b)):
        return builder.negate(truth(builder, a or b))
    if (default_type(a) or default_type(b)) and a is not None and b is not None:
        raise mismatch(symbol, a, b)
    return Const(BOOL, static_equal(a, b))


def _compare_scalars(builder: Builder, comparison: Arithmetic, a: Operand, b: Operand) -> Value:
    x, y = _comparand(a, b), _comparand(b, a)
    types = (x.type, y.type)
    if x.type is y.type:
        return builder.apply(comparison, x, y)
    if floats := [type for type in types if type.is_float]:
        common = max(floats, key=lambda type: type.bits)
    else:
        common = U64 if U64 in types else I64
    result = builder.apply(comparison, builder.convert(x, common), builder.convert(y, common))
    signed = x if x.type.is_signed else y
    if common is U64 and signed.type.is_signed:
        # A negative number is below every unsigned one, whatever its bits.
        verdict = comparison.meaning(I64, *((-1, 0) if signed is x else (0, -1)))
        negative = builder.apply(op.LT, signed, Const(signed.type, 0))
        return builder.select(negative, Const(BOOL, verdict), result)
    return result


def _comparand(operand: Operand, other: Operand) -> Value:
    if not is_literal(operand):
        return typed(operand).value
    if fits(operand, other.type):
        return coerce(operand, other.type).value
    exact = (type for type in (I64, U64) if type.lowest <= operand <= type.highest)
    return Const(next(exact, F64) if isinstance(operand, int) else F64, operand)
