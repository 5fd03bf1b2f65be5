"""bfloat16 in LLVM, where it is an `i16`. LLVM's own `bfloat` needs a run-time library on most
processors, and the others' instructions flush subnormals.

An operation is done in float32 and then rounded. With 24 bits against 8, that is one rounding.
"""

from treadle._ir.arithmetic import Writer, odd_single, rounded_to_odd
from treadle._ir.scalars import BF16, F32, F64, I64, U32, U64, Scalar


def widened(w: Writer, a: str) -> str:
    bits = w.binary("shl", U32, w.cast("zext", BF16, a, U32), w.constant(U32, 16))
    return w.cast("bitcast", U32, bits, F32)


def narrowed(w: Writer, a: str) -> str:
    def apply(opcode: str, x: str, number: int) -> str:
        return w.binary(opcode, U32, x, w.constant(U32, number))

    bits = w.cast("bitcast", F32, a, U32)
    upper = apply("lshr", bits, 16)
    # Just under half a step, and the last bit that is kept, round to nearest even.
    nearest = w.binary("add", U32, apply("add", bits, 0x7FFF), apply("and", upper, 1))
    is_nan = w.binary("fcmp uno", F32, a, a)
    chosen = w.select(U32, is_nan, apply("or", upper, 0x40), apply("lshr", nearest, 16))
    return w.cast("trunc", U32, chosen, BF16)


def _as_double(w: Writer, opcode: str, source: Scalar, a: str) -> str:
    """An integer, in a float64 that rounds to bfloat16 as it would."""
    if source.bits == I64.bits:
        size = w.intrinsic("abs", I64, a, extra=", i1 false") if source.is_signed else a
        is_exact = w.binary("icmp ult", U64, size, w.constant(U64, 1 << 53))
        a = w.select(source, is_exact, a, rounded_to_odd(w, a, 11))
    return w.cast(opcode, source, a, F64)


def converted(w: Writer, opcode: str, source: Scalar, a: str, target: Scalar) -> str:
    """A cast of a number, with bfloat16 on one side."""
    if source is BF16:
        return widened(w, a) if target is F32 else w.cast(opcode, F32, widened(w, a), target)
    if not source.is_float:
        source, a = F64, _as_double(w, opcode, source, a)
    if source is F64:
        # Eleven bits are enough, and a subnormal float32 holds so few without rounding again.
        a = odd_single(w, a, 42)
    return narrowed(w, a)
