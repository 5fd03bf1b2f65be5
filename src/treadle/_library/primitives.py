"""The builtins that are single IR operations. The rest of the library is written with them."""

from collections.abc import Callable
from typing import Any

from treadle._diagnostics import CompileError
from treadle._frontend import intrinsic, operators, storage
from treadle._frontend.calls import Caller
from treadle._frontend.values import (
    Operand,
    Quotient,
    ThreadId,
    Typed,
    constant_of,
    describe,
    flatten,
    is_composite,
    is_literal,
    is_scalar,
    machine_type,
    part_types,
    refill,
    scalar,
    typed,
    unify,
)
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.builder import FALSE, ZERO
from treadle._ir.nodes import Buffer, Const, Value
from treadle._ir.scalars import F64, I32
from treadle._types import SCALAR_TYPES, Float, Int, Vector, canonical_type, int32, type_name

_KINDS = {"f": "floats", "iu": "integers", "iuf": "numbers", "biuf": "numbers"}


def _each(caller: Caller, name: str, operation: op.Arithmetic, *operands: Operand) -> Any:
    """An operation on scalars, or on each component of vectors and matrices."""
    if all(map(is_literal, operands)):
        if "i" not in operation.kinds or any(isinstance(x, float) for x in operands):
            operands = tuple(map(float, operands))
        # Exact operations keep a literal's full precision.
        if operation in (op.ABS, op.MIN, op.MAX):
            exact: Any = operation.meaning(F64, *operands)
            if isinstance(exact, int) and any(isinstance(x, Quotient) for x in operands):
                return Quotient.of(int(exact), operation.meaning(F64, *map(float, operands)))
            return exact
    if not all(is_scalar(x) or is_composite(x) for x in operands):
        raise CompileError(f"`{name}` cannot take {', '.join(map(describe, operands))}")
    type, parts = operators.align(name, *operands)
    if machine_type(type).kind not in operation.kinds:
        raise CompileError(f"`{name}` takes {_KINDS[operation.kinds]}, not {type_name(type)}")
    return Typed(type, [caller.builder.apply(operation, *x) for x in zip(*parts, strict=True)])


@intrinsic
def tid(caller: Caller) -> Any:
    """This thread's position in the launch: one coordinate for each name that takes the result."""
    if not caller.in_kernel:
        raise CompileError(
            "`wp.tid()` can be called only in a kernel", hint="pass its result in as an argument"
        )
    return ThreadId(int32, [caller.builder.tid(0)])


@intrinsic
def abs(caller: Caller, x: Any) -> Any:
    """The absolute value of a scalar, or of each component."""
    return _each(caller, "abs", op.ABS, x)


def _extremum(caller: Caller, operation: op.Arithmetic, operands: tuple[Operand, ...]) -> Any:
    if len(operands) == 1 and is_composite(operands[0], Vector):
        # Backwards, so that of 0.0 and -0.0 it takes the first, as `argmin` does.
        operands = tuple(map(scalar, operands[0].parts[::-1]))
    elif len(operands) == 1:
        if not isinstance(operands[0], tuple) or not operands[0]:
            raise CompileError(f"`{operation.name}` takes a vector, or two or more values")
        operands = operands[0]
    best = operands[0]
    for operand in operands[1:]:
        best = _each(caller, operation.name, operation, best, operand)
    return best


@intrinsic
def min(caller: Caller, a: Any, b: Any = None, *others: Any) -> Any:
    """The lesser value, component by component, or one vector's least component. Ignores NaN."""
    return _extremum(caller, op.MIN, (a,) if b is None else (a, b, *others))


@intrinsic
def max(caller: Caller, a: Any, b: Any = None, *others: Any) -> Any:
    """The greater value, component by component, or one vector's greatest. Ignores NaN."""
    return _extremum(caller, op.MAX, (a,) if b is None else (a, b, *others))


@intrinsic
def sqrt(caller: Caller, x: Float) -> Float:
    """The square root, correctly rounded."""
    return _each(caller, "sqrt", op.SQRT, x)


@intrinsic
def floor(caller: Caller, x: Float) -> Float:
    """The greatest whole number that is not above `x`."""
    return _each(caller, "floor", op.FLOOR, x)


@intrinsic
def ceil(caller: Caller, x: Float) -> Float:
    """The least whole number that is not below `x`."""
    return _each(caller, "ceil", op.CEIL, x)


@intrinsic
def trunc(caller: Caller, x: Float) -> Float:
    """`x` without its fraction: rounded towards zero."""
    return _each(caller, "trunc", op.TRUNC, x)


@intrinsic
def rint(caller: Caller, x: Float) -> Float:
    """The nearest whole number; halves go to the even one."""
    return _each(caller, "rint", op.RINT, x)


@intrinsic
def copysign(caller: Caller, x: Float, y: Float) -> Float:
    """The magnitude of `x` with the sign of `y`."""
    return _each(caller, "copysign", op.COPYSIGN, x, y)


@intrinsic
def fma(caller: Caller, a: Float, b: Float, c: Float) -> Float:
    """`a * b + c`, rounded once. For float32 and float64 only."""
    return _each(caller, "fma", op.FMA, a, b, c)


@intrinsic
def bit_count(caller: Caller, x: Int) -> Int:
    """How many bits of an integer are set."""
    return _each(caller, "bit_count", op.POPCOUNT, x)


def _any_component(caller: Caller, name: str, x: Operand, test: Callable[[Value], Value]) -> Value:
    found: Value = FALSE
    for magnitude in typed(_each(caller, name, op.ABS, x)).parts:
        if magnitude.type.is_float:
            found = caller.builder.apply(op.OR, found, test(magnitude))
    return found


@intrinsic
def isnan(caller: Caller, a: Any) -> bool:
    """Whether a value, or any of its components, is NaN."""
    return scalar(_any_component(caller, "isnan", a, lambda x: caller.builder.apply(op.NE, x, x)))


@intrinsic
def isinf(caller: Caller, a: Any) -> bool:
    """Whether a value, or any of its components, is infinite."""

    def test(x: Value) -> Value:
        return caller.builder.apply(op.EQ, x, Const(x.type, float("inf")))

    return scalar(_any_component(caller, "isinf", a, test))


@intrinsic
def isfinite(caller: Caller, a: Any) -> bool:
    """Whether a value, and every one of its components, is neither infinite nor NaN."""
    builder = caller.builder

    def test(x: Value) -> Value:
        return builder.negate(builder.apply(op.LT, x, Const(x.type, float("inf"))))

    return scalar(builder.negate(_any_component(caller, "isfinite", a, test)))


@intrinsic
def where(caller: Caller, cond: Any, value_if_true: Any, value_if_false: Any) -> Any:
    """One of two values of the same type. Unlike `x if cond else y`, both are evaluated."""
    pair = unify(value_if_true, value_if_false)
    if pair is None:
        sides = f"{describe(value_if_true)} and {describe(value_if_false)}"
        raise CompileError(f"`where` needs two values of one type, not {sides}")
    condition = operators.truth(caller.builder, cond)
    choices = zip(*map(flatten, pair), strict=True)
    return refill(pair[0], (caller.builder.select(condition, *each) for each in choices))


@intrinsic
def cast(caller: Caller, a: Any, dtype: Any) -> Any:
    """The bytes of a value, read as another type of the same size."""
    source, target, builder = typed(a), canonical_type(dtype), caller.builder
    sizes = [getattr(type, "_size_", None) for type in (source.type, target)]
    if (
        sizes[0] != sizes[1]
        or None in sizes
        or any(isinstance(x, Buffer) for type in (source.type, target) for x in part_types(type))
    ):
        raise CompileError(
            f"`cast` needs two types of one size, not {describe(a)} and {type_name(dtype)}"
        )
    if source.type in SCALAR_TYPES and target in SCALAR_TYPES:
        kinds = (source.value.type.kind, machine_type(target).kind)
        conversion = op.CONVERT if "b" in kinds else op.BITCAST
        return scalar(builder.convert(source.value, machine_type(target), conversion))
    (memory,) = builder.emit(ops.ALLOCATE, (), [Buffer(target._size_, 1)], (1,))
    storage.store(builder, source, ops.Place(memory, ZERO, [ZERO]))
    return storage.load(builder, target, ops.Place(memory, ZERO, [ZERO]))


@intrinsic
def lane_min(caller: Caller, x: Any) -> Any:
    """The least of an int32 among the threads that run together. No result may depend on it."""
    return scalar(caller.builder.emit(ops.LANE_MIN, x.parts, (x.value.type,))[0])


@intrinsic
def prefetch(caller: Caller, array: Any, index: Any) -> Any:
    """Gives `index`, an int32. If that is used, its element starts on the way to the cache."""
    return scalar(caller.builder.emit(ops.PREFETCH, (array.value, index.value), (I32,))[0])


@intrinsic
def require(caller: Caller, condition: Any, message: str) -> None:
    """Refuse to compile unless a condition that is known at compile time holds."""
    if not constant_of(condition):
        raise CompileError(message)
