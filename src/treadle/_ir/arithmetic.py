"""The element-wise operations, one record each: operand types, meaning and LLVM form.

All are pure and total, so they may run in inactive lanes and ahead of their branch. What can
fail, such as an integer division, has a `check` before it.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Protocol

from treadle._ir.nodes import Effect, Op
from treadle._ir.scalars import BOOL, F16, F32, F64, U64, Number, Scalar


class Writer(Protocol):
    """Writes LLVM instructions at the width of the operation in hand: scalar or SIMD."""

    lanes: int

    def constant(self, type: Scalar, number: Number) -> str: ...
    def is_constant(self, operand: str) -> bool: ...
    def binary(self, opcode: str, type: Scalar, a: str, b: str) -> str: ...
    def unary(self, opcode: str, type: Scalar, a: str) -> str: ...
    def select(self, type: Scalar, condition: str, a: str, b: str) -> str: ...
    def cast(self, opcode: str, source: Scalar, a: str, target: Scalar) -> str: ...
    def intrinsic(self, name: str, type: Scalar, *operands: str, extra: str = "") -> str: ...


@dataclass(frozen=True, eq=False)
class Arithmetic(Op):
    """`meaning` and `llvm` take the type that the operation works in, then its operands.

    The result of `meaning` is cast to the result type, which does the rounding and wrapping.
    """

    arity: int
    kinds: str
    meaning: Callable[..., Number]
    llvm: Callable[..., str]
    compares: bool = False


@dataclass(frozen=True, eq=False)
class Conversion(Op):
    """`meaning` and `llvm` take the source type, the operand and the target type."""

    meaning: Callable[[Scalar, Number, Scalar], Number]
    llvm: Callable[[Writer, Scalar, str, Scalar], str]


def _op(name: str, arity: int, kinds: str, meaning: Any, llvm: Any, **more: bool) -> Arithmetic:
    return Arithmetic(name, Effect.PURE, arity, kinds, meaning, llvm, **more)


def _plain(function: Callable[..., Any]) -> Callable[..., Number]:
    return lambda type, *operands: function(*operands)


def _opcode(floating: str, signed: str, unsigned: str = "") -> Callable[..., str]:
    def write(w: Writer, type: Scalar, a: str, b: str) -> str:
        integer = signed if type.is_signed else unsigned or signed
        return w.binary(floating if type.is_float else integer, type, a, b)

    return write


def _intrinsic(name: str, extra: str = "") -> Callable[..., str]:
    return lambda w, type, *operands: w.intrinsic(name, type, *operands, extra=extra)


def _quotient(type: Scalar, a: Any, b: Any) -> Number:
    if type.is_float:
        return float(a / b if b else a * math.copysign(math.inf, b))
    return int(Fraction(a, b or 1))


def _write_quotient(w: Writer, type: Scalar, a: str, b: str) -> str:
    if type.is_float:
        return w.binary("fdiv", type, a, b)
    zero, one = w.constant(type, 0), w.constant(type, 1)
    trapping = w.binary("icmp eq", type, b, zero)
    if type.is_signed:
        negates = w.binary("icmp eq", type, b, w.constant(type, -1))
        trapping = w.binary("or", BOOL, trapping, negates)
        a = w.select(type, negates, w.binary("sub", type, zero, a), a)
    divisor = w.select(type, trapping, one, b)
    sign = "s" if type.is_signed else "u"
    if w.lanes == 1 or type.bits == 64 or w.is_constant(b):
        return w.binary(f"{sign}div", type, a, divisor)
    # No SIMD unit divides integers, and a float64 quotient of 32-bit ones truncates exactly.
    wide = [w.cast(f"{sign}itofp", type, operand, F64) for operand in (a, divisor)]
    return w.cast(f"fpto{sign}i", F64, w.binary("fdiv", F64, *wide), type)


def _write_remainder(w: Writer, type: Scalar, a: str, b: str) -> str:
    return w.binary("sub", type, a, w.binary("mul", type, _write_quotient(w, type, a, b), b))


def round_exact(type: Scalar, exact: Fraction) -> float:
    """The float of `type` nearest to a rational number, ties to even."""
    try:
        nearest = float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf
    return _rounded_once(type, nearest, (exact > nearest) - (exact < nearest))


def _rounded_once(type: Scalar, nearest: float, error: float) -> float:
    """For a number whose nearest float64 is `nearest`. Only the sign of `error` counts."""
    if type is not F64 and error and not F64.pack(nearest)[0] & 1:
        # Round to odd, which makes the second rounding harmless.
        nearest = math.nextafter(nearest, math.copysign(math.inf, error))
    return float(type.cast(nearest))


def _fused(type: Scalar, a: float, b: float, c: float) -> float:
    if not (a and b and math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if type is not F64 and math.isfinite(c):
        # The product is exact as a float64, and `fsum` gives what adding `c` to it loses.
        return _rounded_once(type, total := a * b + c, math.fsum((a * b, c, -total)))
    return round_exact(type, Fraction(a) * Fraction(b) + Fraction(c)) if math.isfinite(c) else c


def _extremum(name: str, wins: Callable[[Any, Any], bool], predicate: str) -> Arithmetic:
    """A NaN operand is ignored, and a tie goes to the second."""

    def write(w: Writer, type: Scalar, a: str, b: str) -> str:
        if not type.is_float:
            return w.intrinsic(("s" if type.is_signed else "u") + name, type, a, b)
        # In this shape the first select is one instruction, and a constant `b` drops the second.
        best = w.select(type, w.binary(f"fcmp {predicate}", type, a, b), a, b)
        return w.select(type, w.binary("fcmp uno", type, b, b), a, best)

    return _op(name, 2, "biuf", lambda type, a, b: a if wins(a, b) or b != b else b, write)


def _rounding(name: str, function: Callable[[float], int], intrinsic: str) -> Arithmetic:
    def meaning(type: Scalar, a: float) -> float:
        return math.copysign(function(a), a) if math.isfinite(a) else a

    return _op(name, 1, "f", meaning, _intrinsic(intrinsic))


def _shift(name: str, function: Callable[[int, int], int], *opcodes: str) -> Arithmetic:
    def write(w: Writer, type: Scalar, a: str, b: str) -> str:
        count = w.binary("and", type, b, w.constant(type, type.bits - 1))
        return _opcode("", *opcodes)(w, type, a, count)

    return _op(name, 2, "iu", lambda type, a, b: function(a, b & type.bits - 1), write)


def _comparison(name: str, floating: str, signed: str, unsigned: str) -> Arithmetic:
    write = _opcode(f"fcmp {floating}", f"icmp {signed}", f"icmp {unsigned}")
    return _op(name, 2, "biuf", _plain(getattr(operator, name)), write, compares=True)


def _write_negation(w: Writer, type: Scalar, a: str) -> str:
    if type.is_float:
        return w.unary("fneg", type, a)
    return w.binary("sub", type, w.constant(type, 0), a)


def _write_magnitude(w: Writer, type: Scalar, a: str) -> str:
    if type.is_float:
        return w.intrinsic("fabs", type, a)
    return w.intrinsic("abs", type, a, extra=", i1 false") if type.is_signed else a


def _bits(type: Scalar, a: int) -> int:
    return a & (1 << type.bits) - 1


ADD = _op("add", 2, "iuf", _plain(operator.add), _opcode("fadd", "add"))
SUB = _op("sub", 2, "iuf", _plain(operator.sub), _opcode("fsub", "sub"))
MUL = _op("mul", 2, "iuf", _plain(operator.mul), _opcode("fmul", "mul"))
DIV = _op("div", 2, "iuf", _quotient, _write_quotient)
REM = _op("rem", 2, "iu", lambda type, a, b: a - _quotient(type, a, b) * b, _write_remainder)
NEG = _op("neg", 1, "iuf", _plain(operator.neg), _write_negation)
ABS = _op("abs", 1, "iuf", _plain(abs), _write_magnitude)
MIN = _extremum("min", operator.lt, "olt")
MAX = _extremum("max", operator.gt, "ogt")

FMA = _op("fma", 3, "f", _fused, _intrinsic("fma"))
SQRT = _op("sqrt", 1, "f", lambda _, a: math.nan if a < 0 else math.sqrt(a), _intrinsic("sqrt"))
COPYSIGN = _op("copysign", 2, "f", _plain(math.copysign), _intrinsic("copysign"))
FLOOR = _rounding("floor", math.floor, "floor")
CEIL = _rounding("ceil", math.ceil, "ceil")
TRUNC = _rounding("trunc", math.trunc, "trunc")
RINT = _rounding("rint", round, "roundeven")

AND = _op("and", 2, "biu", _plain(operator.and_), _opcode("", "and"))
OR = _op("or", 2, "biu", _plain(operator.or_), _opcode("", "or"))
XOR = _op("xor", 2, "biu", _plain(operator.xor), _opcode("", "xor"))
SHL = _shift("shl", operator.lshift, "shl")
SHR = _shift("shr", operator.rshift, "ashr", "lshr")
POPCOUNT = _op("popcount", 1, "iu", lambda t, a: _bits(t, a).bit_count(), _intrinsic("ctpop"))
CLZ = _op(
    "clz", 1, "iu", lambda t, a: t.bits - _bits(t, a).bit_length(), _intrinsic("ctlz", ", i1 false")
)

LT = _comparison("lt", "olt", "slt", "ult")
LE = _comparison("le", "ole", "sle", "ule")
EQ = _comparison("eq", "oeq", "eq", "eq")
NE = _comparison("ne", "une", "ne", "ne")


def _write_conversion(w: Writer, source: Scalar, a: str, target: Scalar) -> str:
    if target is BOOL:
        return NE.llvm(w, source, a, w.constant(source, 0))
    if source.is_half and target.is_half:
        return w.cast("fptrunc", F32, w.cast("fpext", source, a, F32), target)
    if source is F64 and target is F16:
        # In one step, LLVM would call a run-time library.
        return w.cast("fptrunc", F32, odd_single(w, a, 29), F16)
    if source.is_float and target.is_float:
        return w.cast("fpext" if target.bits > source.bits else "fptrunc", source, a, target)
    if target.is_float:
        return w.cast("sitofp" if source.is_signed else "uitofp", source, a, target)
    if source.is_float:
        return _write_saturating(w, source, a, target)
    if source is BOOL or source.bits < target.bits:
        return w.cast("sext" if source.is_signed else "zext", source, a, target)
    return w.cast("trunc", source, a, target) if source.bits > target.bits else a


def rounded_to_odd(w: Writer, bits: str, count: int) -> str:
    """Clears the last `count` of 64 bits, and sets the next if any was set."""
    dropped = w.constant(U64, (1 << count) - 1)
    sticky = w.binary("add", U64, w.binary("and", U64, bits, dropped), dropped)
    return w.binary("and", U64, w.binary("or", U64, bits, sticky), w.constant(U64, -1 << count))


def odd_single(w: Writer, a: str, dropped: int) -> str:
    """The float64 `a` without its last bits, as a float32 that rounds to 16 bits as `a` does."""
    bits = rounded_to_odd(w, w.cast("bitcast", F64, a, U64), dropped)
    return w.cast("fptrunc", F64, w.cast("bitcast", U64, bits, F64), F32)


def _write_saturating(w: Writer, source: Scalar, a: str, target: Scalar) -> str:
    """Spelt out, since LLVM takes its own saturating casts apart lane by lane."""
    if source.bits == 16:
        source, a = F32, w.cast("fpext", source, a, F32)
    lowest = w.constant(source, target.lowest)
    raised = w.select(source, w.binary("fcmp ogt", source, a, lowest), a, lowest)
    result = w.cast("fptosi" if target.is_signed else "fptoui", source, raised, target)
    too_high = w.binary("fcmp oge", source, a, w.constant(source, target.highest + 1))
    result = w.select(target, too_high, w.constant(target, target.highest), result)
    return w.select(target, w.binary("fcmp uno", source, a, a), w.constant(target, 0), result)


CONVERT = Conversion("convert", Effect.PURE, lambda source, a, target: a, _write_conversion)
BITCAST = Conversion(
    "bitcast",
    Effect.PURE,
    lambda source, a, target: target.unpack(source.pack(a)),
    lambda w, source, a, target: w.cast("bitcast", source, a, target),
)
